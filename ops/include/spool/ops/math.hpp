// Elementwise functions of real numbers. Integer and boolean tensors give f32.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

Tensor exp(const Tensor& x);
/// `exp(x) - 1` and `log(1 + x)`, accurate near zero.
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
/// `1 / sqrt(x)`.
Tensor rsqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor erf(const Tensor& x);

}  // namespace spool
