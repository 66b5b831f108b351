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

Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
/// `log(|gamma(x)|)`.
Tensor lgamma(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi. Its gradient at the origin is 0.
Tensor atan2(const Tensor& y, const Tensor& x);

}  // namespace spool
