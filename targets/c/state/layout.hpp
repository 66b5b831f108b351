// The members of NAME_state, and the image that is made of them. In order: the image's header, the variables
// that are saved, the temporaries, whose room the image's directory borrows, and the other variables.
#pragma once
#include "targets/c/state/keys.hpp"
#include "targets/c/work.hpp"

namespace spool::detail::c {

class StateLayout {
 public:
  StateLayout(const std::vector<Function>& functions, const Tensors& tensors, const ExportOptions& options);

  int64_t image_bytes() const { return saved_end_ + 4 * std::ssize(directory_); }
  int64_t state_bytes(const WorkSizes& work) const;
  /// After the header.
  std::string members(const WorkSizes& work) const;
  /// Defines wanted_image(), which gives the image_plan of kernels/image.c.
  std::string image_plan(const WorkSizes& work) const;

 private:
  struct Member {
    DType dtype;
    std::string name;
    int64_t count;
    std::string comment = {};
    int64_t offset = 0;
  };
  std::vector<Member> all_members(const WorkSizes& work) const;

  const Tensors& tensors_;
  ImageKeys keys_;
  bool weights_only_;
  int64_t saved_end_ = 0;
  std::vector<std::string> directory_;
};

}  // namespace spool::detail::c
