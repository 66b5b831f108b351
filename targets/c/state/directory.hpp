// The end of an image, which says what it holds. The format is in docs/reference/exported_c.md.
#pragma once
#include <spool/core/tensor.hpp>

#include <map>
#include <string>
#include <vector>

namespace spool::detail::c {

inline constexpr uint32_t image_magic = 0x4C4F5053;
inline constexpr uint32_t image_version = 2;
inline constexpr int64_t image_header_bytes = 32;

class Directory {
 public:
  /// For the device: a member of the state.
  void add_part(uint64_t key, int64_t offset, bool is_learned);
  /// For the host.
  void add_tensor(const std::string& name, const Tensor& tensor, int64_t offset);
  /// As C expressions, an even number of them. `offset` is that of the first.
  std::vector<std::string> words(int64_t offset, const std::map<std::string, Tensor>& exported) const;

 private:
  std::vector<uint32_t> parts_;
  std::vector<uint32_t> tensors_;
  uint32_t tensor_count_ = 0;
};

}  // namespace spool::detail::c
