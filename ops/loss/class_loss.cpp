// The losses over classes: what they accept, and how each form reaches a kernel.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/loss.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

/// Checks what all forms share, and gives the dim of the classes.
int64_t class_dim_of(const char* who, const Tensor& scores, const Tensor& target,
                     const CrossEntropyOptions& options) {
  require_defined(who, scores);
  require_defined(who, target);
  require_floating(who, scores.dtype());
  check_reduction(who, options.reduction);
  const int64_t dim = scores.dim() > 1 ? 1 : 0;
  if (scores.dim() == 0 || scores.size(dim) == 0) {
    fail(who, "needs [classes] or [batch, classes, ...] with at least one class, got {}", scores.shape());
  }
  if (options.weight.defined() && options.weight.shape() != Shape{scores.size(dim)}) {
    fail(who, "needs one weight for each of {} classes, got {}", scores.size(dim), options.weight.shape());
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail(who, "label_smoothing must be between 0 and 1, got {}", options.label_smoothing);
  }
  return dim;
}

Tensor with_classes_last(const Tensor& scores) {
  if (scores.dim() <= 2) return scores;
  Shape order{0};
  for (int64_t dim = 2; dim < scores.dim(); ++dim) order.push_back(dim);
  order.push_back(1);
  return permute(scores, order);
}

Tensor loss_of_labels(const Op& op, const Tensor& scores, const Tensor& labels,
                      const CrossEntropyOptions& options) {
  const int64_t dim = class_dim_of(op.name, scores, labels, options);
  const Shape shape = scores.shape();
  if (labels.shape() != shape.erased(dim)) {
    fail(op.name, "scores of shape {} need labels of shape {}, got {}", shape, shape.erased(dim),
         labels.shape());
  }
  const Tensor weight = options.weight.defined() ? options.weight.to(scores.dtype()) : Tensor();
  if (weight.defined() && needs_history({weight})) {
    fail(op.name, "class weights have no gradient beside labels: detach them, or give probabilities");
  }
  if (label_divisor != nullptr && options.reduction == Reduction::mean) {
    const Tensor total = loss_of_labels(
        op, widened(scores), labels, {weight, options.ignore_index, Reduction::sum, options.label_smoothing});
    return (total / (*label_divisor)(labels, {weight, options.ignore_index})).to(scores.dtype());
  }
  check_labels(op.name, labels, shape[dim], options.ignore_index);
  const LabelLossAttrs attrs{options.ignore_index, options.label_smoothing,
                             static_cast<int64_t>(options.reduction), needs_history({scores}) ? 1 : 0};
  return apply_op(op, {with_classes_last(scores), labels, weight}, attrs);
}

Tensor loss_of_probabilities(const Tensor& logits, const Tensor& probabilities,
                             const CrossEntropyOptions& options) {
  const char* who = "cross_entropy";
  const int64_t dim = class_dim_of(who, logits, probabilities, options);
  if (probabilities.shape() != logits.shape()) {
    fail(
        who,
        "a floating target holds probabilities, so needs the logits' shape {}, got {}; labels are i32 or i64",
        logits.shape(), probabilities.shape());
  }
  if (options.ignore_index >= 0) {
    fail(who, "ignore_index {} needs labels, got probabilities", options.ignore_index);
  }
  Tensor targets = widened(probabilities);
  if (const double smoothing = options.label_smoothing; smoothing != 0) {
    targets = targets * (1 - smoothing) + smoothing / static_cast<double>(logits.size(dim));
  }
  if (options.weight.defined()) {
    Shape along_classes{-1};
    for (int64_t later = dim + 1; later < logits.dim(); ++later) along_classes.push_back(1);
    targets = targets * reshape(options.weight, along_classes);
  }
  const Tensor losses = -sum(log_softmax(widened(logits), dim) * targets, dim);
  return reduce_losses(who, losses, options.reduction).to(promote(logits.dtype(), probabilities.dtype()));
}

}  // namespace
}  // namespace spool::detail

namespace spool {

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  if (target.defined() && is_floating(target.dtype())) {
    return detail::loss_of_probabilities(logits, target, options);
  }
  return detail::loss_of_labels(detail::cross_entropy_op, logits, target, options);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const NllLossOptions& options) {
  return detail::loss_of_labels(detail::nll_loss_op, log_probabilities, labels,
                                {options.weight, options.ignore_index, options.reduction});
}

Tensor one_hot(const Tensor& labels, int64_t num_classes) {
  detail::require_defined("one_hot", labels);
  if (num_classes < -1) detail::fail("one_hot", "num_classes must be -1 or more, got {}", num_classes);
  if (num_classes == -1) {
    if (detail::recording()) detail::values_of("one_hot", labels, "give num_classes");
    if (labels.numel() == 0)
      detail::fail("one_hot", "cannot count the classes of no labels: give num_classes");
    num_classes = std::max<int64_t>(max(labels).item<int64_t>(), 0) + 1;
  }
  detail::check_labels("one_hot", labels, num_classes);
  return eq(unsqueeze(labels, -1), arange(num_classes).to(labels.device())).to(DType::i64);
}

}  // namespace spool
