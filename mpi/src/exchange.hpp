// The ops that combine tensors over all ranks. Each can fail, so a compiled step runs them before it changes
// any state.
#pragma once
#include <spool/ops/norm.hpp>

#include "core/internal/op.hpp"

namespace spool::detail {

enum class Combine : int64_t {
  sum,
  sum_of_sharers,  ///< Leaves out the ranks whose share is 0.
  mean,            ///< Weighted by the shares.
};

/// Ranks must agree on `purpose`, beside shape and dtype. Only the mean has a gradient.
Tensor combine_over_ranks(const char* who, const Tensor& x, Combine how, uint64_t purpose = 0);
/// The mean of sliced tensors, which has the slices that any of them has.
Tensor mean_of_slices(const Tensor& x, uint64_t purpose);
/// batch_norm() in training, with the statistics of the rows of all ranks.
Tensor batch_norm_over_ranks(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                             const Tensor& weight, const Tensor& bias, BatchNormOptions options);

}  // namespace spool::detail
