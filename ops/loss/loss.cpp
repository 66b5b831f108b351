// The losses that compare element with element. All are composed of other ops.
#include "ops/internal/loss.hpp"

#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/reduce.hpp>

#include "core/internal/warn.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {

void check_reduction(const char* who, Reduction reduction) {
  if (reduction == Reduction::batchmean) fail(who, "reduction must be mean, sum or none, got batchmean");
}

Tensor reduce_losses(const char* who, const Tensor& losses, Reduction reduction) {
  check_reduction(who, reduction);
  return reduction == Reduction::mean ? mean(losses) : reduction == Reduction::sum ? sum(losses) : losses;
}

namespace {

/// Checks the two, and gives the dtype of their loss.
DType check_pair(const char* who, const Tensor& input, const Tensor& target) {
  require_dense(who, input);
  require_dense(who, target);
  const Shape both = broadcast_shapes(who, input.shape(), target.shape());
  // One value may stand for a whole target, and dims of size 1 alone pair nothing wrongly.
  if (target.dim() > 0 && (both.numel() != input.numel() || both.numel() != target.numel())) {
    warn(who,
         "the input has shape {} and the target {}, so they are broadcast to {}; reshape() or expand() them "
         "to one shape",
         input.shape(), target.shape(), both);
  }
  const DType dtype = result_dtype({input, target});
  require_floating(who, dtype);
  return dtype;
}

/// Reduces `of_difference(input - target)`.
template <class Formula>
Tensor distance_loss(const char* who, const Tensor& input, const Tensor& target, Reduction reduction,
                     const Formula& of_difference) {
  const DType dtype = check_pair(who, input, target);
  return reduce_losses(who, of_difference(widened(input) - widened(target)), reduction).to(dtype);
}

/// Huber's function has a rule of its own, since its slope is a single clamp.
TensorList compose_huber(Inputs inputs, const Attrs& attrs) {
  const double delta = attrs.as<double>();
  const Tensor slope = clamp(inputs[0], -delta, delta);
  return {slope * sub(inputs[0], slope, 0.5)};
}
void huber_backward(Backward& b) {
  const double delta = b.attrs().as<double>();
  b.set(0, b.grad() * clamp(b.input(0), -delta, delta));
}
constexpr Op huber_op{
    .name = "huber_loss", .decompose = compose_huber, .backward = huber_backward, .saves_inputs = bits(0)};

/// The rule is not that of the clamped logarithms, which would leave a wrong 0 or 1 without a gradient.
TensorList compose_bce(Inputs in, const Attrs& /*attrs*/) {
  return {(in[1] - 1) * clamp_min(log1p(-in[0]), -100) - in[1] * clamp_min(log(in[0]), -100)};
}
void bce_backward(Backward& b) {
  const Tensor p = b.input(0);
  if (b.wants(0)) b.set(0, b.grad() * (p - b.input(1)) / clamp_min((1 - p) * p, 1e-12F));
  if (b.wants(1)) b.set(1, b.grad() * (log1p(-p) - log(p)));
}
constexpr Op bce_op{.name = "binary_cross_entropy",
                    .decompose = compose_bce,
                    .backward = bce_backward,
                    .saves_inputs = bits(0, 1)};

const OpRegistration loss_ops{&huber_op, &bce_op};

void check_scales(const char* who, const char* role, const Tensor& scales, const Shape& shape) {
  if (scales.defined() && broadcast_shapes(who, scales.shape(), shape) != shape) {
    fail(who, "{} of shape {} does not broadcast to {}", role, scales.shape(), shape);
  }
}

}  // namespace
}  // namespace spool::detail

namespace spool {

Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options) {
  return detail::distance_loss("mse_loss", input, target, options.reduction, square);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options) {
  return detail::distance_loss("l1_loss", input, target, options.reduction,
                               [](const Tensor& difference) { return abs(difference); });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, HuberLossOptions options) {
  if (!(options.delta > 0)) detail::fail("huber_loss", "delta must be positive, got {}", options.delta);
  return detail::distance_loss("huber_loss", input, target, options.reduction, [&](const Tensor& difference) {
    return detail::apply_op(detail::huber_op, {difference}, options.delta);
  });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options) {
  const char* who = "smooth_l1_loss";
  if (!(options.beta >= 0)) detail::fail(who, "beta must not be negative, got {}", options.beta);
  return detail::distance_loss(who, input, target, options.reduction, [&](const Tensor& difference) {
    if (options.beta == 0) return abs(difference);
    const Tensor losses = detail::apply_op(detail::huber_op, {difference}, options.beta);
    return options.beta == 1 ? losses : losses / options.beta;
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options) {
  const char* who = "binary_cross_entropy_with_logits";
  detail::require_dense(who, logits);
  detail::require_dense(who, targets);
  if (logits.shape() != targets.shape()) {
    detail::fail(who, "logits and targets differ in shape: {} and {}", logits.shape(), targets.shape());
  }
  const DType dtype = detail::check_pair(who, logits, targets);
  detail::check_scales(who, "weight", options.weight, logits.shape());
  detail::check_scales(who, "pos_weight", options.pos_weight, logits.shape());
  const Tensor x = detail::widened(logits.to(dtype));
  const Tensor t = targets.to(x.dtype());
  Tensor log_positive = logsigmoid(x);
  if (options.pos_weight.defined()) {
    log_positive = log_positive * ((options.pos_weight.to(x.dtype()) - 1) * t + 1);
  }
  Tensor losses = (1 - t) * x - log_positive;
  if (options.weight.defined()) losses = losses * options.weight.to(x.dtype());
  return detail::reduce_losses(who, losses, options.reduction).to(dtype);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            const BceLossOptions& options) {
  const char* who = "binary_cross_entropy";
  detail::require_dense(who, probabilities);
  detail::require_dense(who, targets);
  if (probabilities.shape() != targets.shape()) {
    detail::fail(who, "probabilities and targets differ in shape: {} and {}", probabilities.shape(),
                 targets.shape());
  }
  const DType dtype = detail::check_pair(who, probabilities, targets);
  detail::check_scales(who, "weight", options.weight, targets.shape());
  const Tensor p = detail::widened(probabilities.to(dtype));
  const Tensor t = targets.to(p.dtype());
  detail::check_probabilities(who, "{} of the probabilities are not between 0 and 1", p);
  detail::check_probabilities(who, "{} of the targets are not between 0 and 1", t);
  Tensor losses = detail::apply_op(detail::bce_op, {p, t});
  if (options.weight.defined()) losses = losses * options.weight.to(p.dtype());
  return detail::reduce_losses(who, losses, options.reduction).to(dtype);
}

Tensor kl_div(const Tensor& input, const Tensor& target, KlDivOptions options) {
  const DType dtype = detail::check_pair("kl_div", input, target);
  const Tensor x = detail::widened(input);
  const Tensor t = detail::widened(target.to(dtype));
  // A target of 0 adds nothing: 0 log 0 is 0.
  const Tensor losses = options.log_target ? exp(t) * (t - x) : t * (log(masked_fill(t, eq(t, 0), 1)) - x);
  if (options.reduction == Reduction::batchmean) {
    return (sum(losses) / (input.dim() > 0 ? input.size(0) : 1)).to(dtype);
  }
  return detail::reduce_losses("kl_div", losses, options.reduction).to(dtype);
}

}  // namespace spool
