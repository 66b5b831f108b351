// Probability distributions, made of ops, so that they have gradients and compile. See
// docs/reference/modules.md.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool::distributions {

/// For all three: a sample has the shape that is asked for, followed by that of the batch, and no history.
class Normal {
 public:
  /// The two are broadcast. Refuses a scale that is not above 0.
  Normal(const Tensor& loc, const Tensor& scale);
  Normal(const Tensor& loc, double scale);

  /// Draws values that have no gradient.
  Tensor sample(const Shape& shape = {}) const;
  /// A sample with gradients for `loc` and `scale`.
  Tensor rsample(const Shape& shape = {}) const;
  /// The logarithm of the value's probability or density.
  Tensor log_prob(const Tensor& value) const;
  /// In nats.
  Tensor entropy() const;
  /// The mean.
  const Tensor& loc() const { return loc_; }
  /// The standard deviation.
  const Tensor& scale() const { return scale_; }

 private:
  Tensor loc_, scale_;
};

/// Give one of the two.
struct Odds {
  Tensor probs = {};   ///< The probabilities.
  Tensor logits = {};  ///< The same as log-odds, or for classes as logarithms.
};

/// Over the last dim. Neither form need be normalized, and a logit of -inf rules its class out.
class Categorical {
 public:
  explicit Categorical(const Odds& odds);

  /// i64 classes.
  Tensor sample(const Shape& shape = {}) const;
  /// The logarithm of the value's probability or density.
  Tensor log_prob(const Tensor& classes) const;
  /// In nats.
  Tensor entropy() const;
  /// The probabilities.
  const Tensor& probs() const { return odds_.probs; }
  /// The same as log-odds, or for classes as logarithms.
  const Tensor& logits() const { return odds_.logits; }

 private:
  Odds odds_;
};

/// Gives 1 or 0 for each element.
class Bernoulli {
 public:
  explicit Bernoulli(const Odds& odds);

  /// 0 or 1, in the dtype of the odds.
  Tensor sample(const Shape& shape = {}) const;
  /// Takes values between 0 and 1 too.
  Tensor log_prob(const Tensor& value) const;
  /// In nats.
  Tensor entropy() const;
  /// The probabilities.
  const Tensor& probs() const { return odds_.probs; }
  /// The same as log-odds, or for classes as logarithms.
  const Tensor& logits() const { return odds_.logits; }

 private:
  Odds odds_;
};

/// KL(p || q) for each member of the batch.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);

}  // namespace spool::distributions
