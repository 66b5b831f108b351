// Notices that a program has let go of a tensor that a recording found in the closure, as after
// `state = zeros(...)`. The variable then holds another tensor, and a replay would use the wrong one.
#pragma once
#include <memory>

#include "core/src/tensor_impl.hpp"

namespace spool::detail {

/// Goes beside each handle that a recording keeps, so that the watches count those handles.
class ClosureWatch {
 public:
  ClosureWatch() = default;
  explicit ClosureWatch(const Tensor& tensor);

  /// Whether recordings alone still hold the tensor.
  bool abandoned() const noexcept {
    return watched_ && __atomic_load_n(&watched_->references, __ATOMIC_RELAXED) == watched_.use_count();
  }

 private:
  std::shared_ptr<const TensorImpl> watched_;  ///< Shared among all watches of a tensor; it owns nothing.
};

}  // namespace spool::detail
