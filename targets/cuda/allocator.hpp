// A cache of device memory. With one stream, a freed block may serve again at once: whatever still uses it
// was started earlier. Callers hold a DeviceScope.
#pragma once
#include <spool/cuda.hpp>

#include <cstddef>
#include <unordered_map>
#include <vector>

namespace spool::detail::gpu {

class Allocator {
 public:
  Allocator();
  std::byte* allocate(int64_t bytes);
  void release(std::byte* block, int64_t bytes) noexcept;
  void empty_cache() noexcept;
  cuda::MemoryUse use() const { return use_; }

 private:
  int64_t block_bytes(int64_t asked) const;

  std::unordered_map<int64_t, std::vector<std::byte*>> cached_;  ///< By size.
  cuda::MemoryUse use_;
  bool caches_ = true;  ///< SPOOL_CUDA_CACHE=0 shows compute-sanitizer the exact bounds of each tensor.
};

}  // namespace spool::detail::gpu
