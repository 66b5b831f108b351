#pragma once
#include <spool/ops/norm.hpp>

namespace spool::detail {

/// batch_norm() in training, with the statistics of the rows of all ranks.
Tensor batch_norm_over_ranks(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                             const Tensor& weight, const Tensor& bias, BatchNormOptions options);

}  // namespace spool::detail
