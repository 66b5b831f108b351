// Scores to probabilities along one dim, without overflow.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

}  // namespace spool
