// The losses over class labels, which are the ones with kernels.
#pragma once
#include <spool/ops/loss.hpp>

#include <functional>

#include "core/internal/op.hpp"

namespace spool::detail {

struct LabelLossAttrs {
  int64_t ignore_index;
  double smoothing;
  int64_t reduction;      ///< A Reduction: mean, sum or none.
  int64_t with_gradient;  ///< Whether there is a second result.
};

/// Inputs: log-probabilities [..., classes]; checked i32 or i64 labels [...]; optional weights [classes].
///
/// A row with label y has the targets t[c] = weight[c] * ((1 - smoothing) * (c == y) + smoothing / classes),
/// and the loss -sum(t * log-probabilities). A mean divides the rows' total by the sum of their weight[y].
/// Rows with the ignored label count as 0 everywhere.
///
/// Results: the loss, 0-d or one per row; and optionally the gradient of its sum by the first input, which
/// the backward rule has only to scale.
extern const Op nll_loss_op;
/// The same on the log_softmax of the first input.
extern const Op cross_entropy_op;

/// While one is set, it gives the divisor of each mean over labels on this thread. So fit() learns what a
/// batch weighs, and can take the mean over several processes.
using LabelDivisor = std::function<Tensor(const Tensor& labels, const CrossEntropyOptions& options)>;
inline constinit thread_local const LabelDivisor* label_divisor = nullptr;

/// Refuses `batchmean`.
void check_reduction(const char* who, Reduction reduction);
/// The mean, the sum, or `losses` itself.
Tensor reduce_losses(const char* who, const Tensor& losses, Reduction reduction);

}  // namespace spool::detail
