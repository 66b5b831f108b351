#include <spool/core/settings.hpp>
#include <spool/distributions.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include <cmath>
#include <numbers>

#include "core/internal/fail.hpp"
#include "core/internal/operand.hpp"
#include "ops/internal/checks.hpp"

namespace spool::distributions {

using namespace detail;

namespace {

Shape followed_by(Shape shape, const Shape& batch) {
  for (const int64_t size : batch) shape.push_back(size);
  return shape;
}

const Tensor& given_odds(const char* who, const Odds& odds) {
  if (odds.probs.defined() == odds.logits.defined()) fail(who, "needs either probs or logits");
  const Tensor& given = odds.probs.defined() ? odds.probs : odds.logits;
  require_floating(who, given.dtype());
  return given;
}

/// Kept from 0 and 1 by the dtype's epsilon, so that logarithms are finite.
Tensor inside_unit(const Tensor& probs) {
  const DType dtype = probs.dtype();
  const double eps = std::ldexp(1.0, dtype == DType::f64   ? -52
                                     : dtype == DType::f32 ? -23
                                     : dtype == DType::f16 ? -10
                                                           : -7);
  return clamp(probs, eps, 1 - eps);
}

/// 0 where the weight is, in the gradients too, whatever the logarithm.
Tensor weighted_log(const Tensor& weight, const Tensor& logarithm) {
  return weight * where(eq(weight, 0) & ~isfinite(logarithm), 0, logarithm);
}

/// One outcome's term of a divergence.
Tensor surprise(const Tensor& p, const Tensor& q, const Tensor& log_ratio) {
  return where(eq(p, 0), 0, where(eq(q, 0), HUGE_VAL, weighted_log(p, log_ratio)));
}

double log_root_two_pi() { return 0.5 * std::log(2 * std::numbers::pi); }

}  // namespace

Normal::Normal(const Tensor& loc, const Tensor& scale) {
  require_floating("Normal", loc.dtype());
  require_floating("Normal", scale.dtype());
  const Shape shape = broadcast_shapes("Normal", loc.shape(), scale.shape());
  refuse_any("Normal", "{} of the scales are not above 0", sum(scale <= 0));
  loc_ = expand(loc, shape);
  scale_ = expand(scale.dim() == 0 ? scale.to(loc.dtype()) : scale, shape);
}

Normal::Normal(const Tensor& loc, double scale) : Normal(loc, full({}, scale, loc.dtype(), loc.device())) {}

Tensor Normal::sample(const Shape& shape) const {
  const NoGrad no_grad;
  return rsample(shape);
}

Tensor Normal::rsample(const Shape& shape) const {
  return loc_ + scale_ * randn(followed_by(shape, loc_.shape()), loc_.dtype(), loc_.device());
}

Tensor Normal::log_prob(const Tensor& value) const {
  return -0.5 * square((value - loc_) / scale_) - log(scale_) - log_root_two_pi();
}

Tensor Normal::entropy() const { return log(scale_) + (0.5 + log_root_two_pi()); }

Tensor kl_divergence(const Normal& p, const Normal& q) {
  const Tensor ratio = p.scale() / q.scale();
  return 0.5 * (square(ratio) + square((p.loc() - q.loc()) / q.scale()) - 1) - log(ratio);
}

Categorical::Categorical(const Odds& odds) {
  const Tensor& given = given_odds("Categorical", odds);
  if (given.dim() == 0 || given.size(-1) == 0)
    fail("Categorical", "needs classes in its last dim, got shape {}", given.shape());
  if (odds.logits.defined()) {
    odds_ = {softmax(given, -1), log_softmax(given, -1)};
    return;
  }
  refuse_any("Categorical", "{} of the probabilities are negative", sum(given < 0));
  odds_.probs = given / sum(given, -1, true);
  odds_.logits = log(inside_unit(odds_.probs));
}

Tensor Categorical::sample(const Shape& shape) const {
  const Shape batch = probs().shape().erased(probs().dim() - 1);
  const Tensor draws = multinomial(reshape(probs().detach(), {-1, probs().size(-1)}), shape.numel(), true);
  return reshape(transpose(draws, 0, 1), followed_by(shape, batch));
}

Tensor Categorical::log_prob(const Tensor& classes) const {
  if (is_floating(classes.dtype())) fail("Categorical", "classes must be integers, got {}", classes.dtype());
  const Shape batch =
      broadcast_shapes("Categorical", classes.shape(), logits().shape().erased(logits().dim() - 1));
  const Tensor all = expand(logits(), followed_by(batch, {logits().size(-1)}));
  return squeeze(take_along_dim(all, unsqueeze(expand(classes, batch), -1), -1), -1);
}

Tensor Categorical::entropy() const { return -sum(weighted_log(probs(), logits()), -1); }

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  if (p.probs().size(-1) != q.probs().size(-1))
    fail("kl_divergence", "the distributions have {} and {} classes", p.probs().size(-1), q.probs().size(-1));
  return sum(surprise(p.probs(), q.probs(), p.logits() - q.logits()), -1);
}

Bernoulli::Bernoulli(const Odds& odds) {
  const Tensor& given = given_odds("Bernoulli", odds);
  if (odds.logits.defined()) {
    odds_ = {sigmoid(given), given};
    return;
  }
  refuse_any("Bernoulli", "{} of the probabilities are not between 0 and 1", sum((given < 0) | (given > 1)));
  const Tensor inside = inside_unit(given);
  odds_ = {given, log(inside) - log1p(-inside)};
}

Tensor Bernoulli::sample(const Shape& shape) const {
  return bernoulli(expand(probs(), followed_by(shape, probs().shape())));
}

Tensor Bernoulli::log_prob(const Tensor& value) const {
  const Tensor share = is_floating(value.dtype()) ? value : value.to(logits().dtype());
  return weighted_log(share, logsigmoid(logits())) + weighted_log(1 - share, logsigmoid(-logits()));
}

Tensor Bernoulli::entropy() const { return -log_prob(probs()); }

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  return surprise(p.probs(), q.probs(), logsigmoid(p.logits()) - logsigmoid(q.logits())) +
         surprise(1 - p.probs(), 1 - q.probs(), logsigmoid(-p.logits()) - logsigmoid(-q.logits()));
}

}  // namespace spool::distributions
