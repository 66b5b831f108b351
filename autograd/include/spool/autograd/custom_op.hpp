// An op of your own. See docs/guide/custom_ops.md.
//
//   const CustomOp cube("cube", [](const auto& in) { return in[0] * in[0] * in[0]; },
//                       [](const auto& in, const Tensor& out, const Tensor& grad) {
//                         return std::vector{3 * in[0] * in[0] * grad};
//                       });
//   Tensor y = cube(x);
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace spool {

namespace detail {
struct CustomOpDefinition;
}

/// The options of CustomOp.
struct CustomOpOptions {
  /// Gives a tensor with the result's shape and dtype, without reading a value. If it is not given, a
  /// recording learns them from one call of a value-reading `forward` on ones (zeros for integer inputs).
  std::function<Tensor(const std::vector<Tensor>& inputs)> result_like = {};
};

/// Both functions get contiguous tensors, and must leave them unchanged. They may call ops, or read and write
/// values through data<T>(); compile() replays either kind. Copies share the functions, and so do histories
/// and plans, which may outlive the op.
class CustomOp {
 public:
  /// From the inputs to the result.
  using Forward = std::function<Tensor(const std::vector<Tensor>& inputs)>;
  /// Turns the result's gradient into one for each input; an undefined one counts as zero.
  using Backward = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const Tensor& result,
                                                     const Tensor& grad)>;

  /// `name` appears in errors and reports.
  CustomOp(const std::string& name, Forward forward, Backward backward, CustomOpOptions options = {});

  /// Applies the op, and records it for backward().
  Tensor operator()(const std::vector<Tensor>& inputs) const;
  template <class... More>
  Tensor operator()(const Tensor& first, const More&... more) const {
    return (*this)(std::vector<Tensor>{first, more...});
  }

 private:
  std::shared_ptr<const detail::CustomOpDefinition> definition_;
};

}  // namespace spool
