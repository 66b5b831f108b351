// Random tensors. After manual_seed() they repeat, at any thread count, eagerly and in a compiled step.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu);
/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu);
/// Uniform in [low, high).
Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype = DType::i64,
               Device device = Device::cpu);

/// Dense, with the shape, dtype and device of `like`.
Tensor rand_like(const Tensor& like);
/// randn(), with the shape, dtype and device of `x`.
Tensor randn_like(const Tensor& like);
/// randint(), with the shape and device of `x`.
Tensor randint_like(const Tensor& like, int64_t low, int64_t high);

/// These overwrite `x` and return it.
Tensor uniform_(const Tensor& x, double low = 0, double high = 1);
/// Fills `x` from a normal distribution.
Tensor normal_(const Tensor& x, double mean = 0, double std = 1);

/// 1 with the given probabilities and otherwise 0, in their dtype.
Tensor bernoulli(const Tensor& probabilities);
/// While training, zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

/// The i64 numbers from 0 to `n - 1` in random order.
Tensor randperm(int64_t n, Device device = Device::cpu);
/// i64 indices drawn from `weights`, a vector or one in each row, which need not sum to 1.
Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement = false);

}  // namespace spool
