// Scores to probabilities along one dim, without overflow.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// `exp(x)` over its sum along `dim`.
Tensor softmax(const Tensor& x, int64_t dim);
/// The logarithm of that, without overflow.
Tensor log_softmax(const Tensor& x, int64_t dim);

}  // namespace spool
