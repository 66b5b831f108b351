// Probability distributions, made of ops, so that they have gradients and compile. See docs/training.md.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool::distributions {

/// For all three: a sample has the shape that is asked for, followed by that of the batch, and no history.
class Normal {
 public:
  /// The two are broadcast. Refuses a scale that is not above 0.
  Normal(const Tensor& loc, const Tensor& scale);
  Normal(const Tensor& loc, double scale);

  Tensor sample(const Shape& shape = {}) const;
  /// A sample with gradients for `loc` and `scale`.
  Tensor rsample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& loc() const { return loc_; }
  const Tensor& scale() const { return scale_; }

 private:
  Tensor loc_, scale_;
};

/// Give one of the two.
struct Odds {
  Tensor probs = {};
  Tensor logits = {};
};

/// Over the last dim. Neither form need be normalized, and a logit of -inf rules its class out.
class Categorical {
 public:
  explicit Categorical(const Odds& odds);

  /// i64 classes.
  Tensor sample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& classes) const;
  Tensor entropy() const;
  const Tensor& probs() const { return odds_.probs; }
  const Tensor& logits() const { return odds_.logits; }

 private:
  Odds odds_;
};

class Bernoulli {
 public:
  explicit Bernoulli(const Odds& odds);

  /// 0 or 1, in the dtype of the odds.
  Tensor sample(const Shape& shape = {}) const;
  /// Takes values between 0 and 1 too.
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& probs() const { return odds_.probs; }
  const Tensor& logits() const { return odds_.logits; }

 private:
  Odds odds_;
};

/// KL(p || q) for each member of the batch.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);

}  // namespace spool::distributions
