#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/dtypes.hpp"
#include "mpi/src/exchange.hpp"

namespace spool::detail {

Tensor batch_norm_over_ranks(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                             const Tensor& weight, const Tensor& bias, BatchNormOptions options) {
  const char* who = "batch_norm";
  if (x.numel() == 0) fail(who, "each rank needs a row, got {}; mpi::shard() sees to that", x.shape());
  const Tensor planes = reshape(is_half(x.dtype()) ? x.to(DType::f32) : x, {x.size(0), x.size(1), -1});
  const auto channel_means = [&](const Tensor& values) {
    return combine_over_ranks(who, mean(values, {0, 2}), Combine::mean);
  };
  const Tensor means = channel_means(planes);
  const Tensor centred = planes - unsqueeze(means, 1);
  const Tensor variances = channel_means(square(centred));
  Tensor gain = rsqrt(variances + options.eps);
  if (weight.defined()) gain = gain * weight;
  Tensor y = centred * unsqueeze(gain, 1);
  if (bias.defined()) y = y + unsqueeze(bias, 1);
  if (running_mean.defined()) {
    const NoGrad no_grad;
    const Tensor count =
        combine_over_ranks(who, full({}, x.numel() / x.size(1), planes.dtype()), Combine::sum_of_sharers);
    const Tensor unbiased = variances * (count / clamp_min(count - 1, 1));
    lerp_(running_mean, means.to(running_mean.dtype()), options.momentum);
    lerp_(running_var, unbiased.to(running_var.dtype()), options.momentum);
  }
  return reshape(y, x.shape()).to(x.dtype());
}

}  // namespace spool::detail
