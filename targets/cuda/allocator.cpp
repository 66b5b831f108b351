#include "targets/cuda/allocator.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/internal/fail.hpp"
#include "targets/cuda/driver.hpp"

namespace spool::detail::gpu {

Allocator::Allocator() {
  const char* setting = std::getenv("SPOOL_CUDA_CACHE");
  caches_ = setting == nullptr || std::string_view(setting) != "0";
}

/// Eight sizes per doubling, so that shapes which vary a little share their blocks.
int64_t Allocator::block_bytes(int64_t asked) const {
  asked = std::max<int64_t>(asked, 1);
  if (!caches_) return asked;
  const auto step =
      std::max<int64_t>(512, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(asked)) / 8));
  return (asked + step - 1) / step * step;
}

std::byte* Allocator::allocate(int64_t bytes) {
  const int64_t size = block_bytes(bytes);
  std::byte* block = nullptr;
  if (const auto found = cached_.find(size); found != cached_.end() && !found->second.empty()) {
    block = found->second.back();
    found->second.pop_back();
    use_.cached_bytes -= size;
  } else {
    block = driver::allocate(size);
  }
  if (block == nullptr) {
    empty_cache();
    block = driver::allocate(size);
  }
  if (block == nullptr)
    fail("cuda", "out of memory: {} bytes are not to be had, with {} in use", bytes, use_.in_use_bytes);
  use_.in_use_bytes += size;
  return block;
}

void Allocator::release(std::byte* block, int64_t bytes) noexcept {
  const int64_t size = block_bytes(bytes);
  use_.in_use_bytes -= size;
  if (!caches_) return driver::release(block);
  try {
    cached_[size].push_back(block);
    use_.cached_bytes += size;
  } catch (const std::bad_alloc&) {
    driver::release(block);
  }
}

void Allocator::empty_cache() noexcept {
  for (const auto& entry : cached_) std::ranges::for_each(entry.second, driver::release);
  cached_.clear();
  use_.cached_bytes = 0;
}

}  // namespace spool::detail::gpu
