#include <spool/ops/arithmetic.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "ops/internal/norm.hpp"

namespace spool::detail {
namespace {

struct GroupNormAttrs {
  int64_t groups;
  double eps;
};

TensorList decompose_group_norm(Inputs in, const Attrs& attrs) {
  const auto [groups, eps] = attrs.as<GroupNormAttrs>();
  const int64_t batch = in[0].size(0), channels = in[0].size(1), size = in[0].shape().erased(0).numel();
  Tensor y = layer_norm(reshape(in[0], {batch, groups, size / groups}), {size / groups}, {}, {}, {eps});
  y = reshape(y, {batch, channels, size / channels});
  if (in[1].defined()) y = y * unsqueeze(in[1], 1);
  if (in[2].defined()) y = y + unsqueeze(in[2], 1);
  return {reshape(y, in[0].shape())};
}

constexpr Op group_norm_op{.name = "group_norm", .decompose = decompose_group_norm};
const OpRegistration group_norm_ops{&group_norm_op};

}  // namespace
}  // namespace spool::detail

spool::Tensor spool::group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                                GroupNormOptions options) {
  using namespace detail;
  const char* who = group_norm_op.name;
  check_norm_input(who, x, options.eps);
  if (x.dim() < 2 || groups < 1 || x.size(1) < groups || x.size(1) % groups != 0)
    fail(who, "needs [batch, channels, ...] with channels a multiple of the {} groups, got {}", groups,
         x.shape());
  return apply_op(group_norm_op,
                  {x, norm_parameter(who, "weight", weight, {x.size(1)}, x.dtype()),
                   norm_parameter(who, "bias", bias, {x.size(1)}, x.dtype())},
                  GroupNormAttrs{groups, options.eps});
}
