// Elementwise functions of real numbers. Integer and boolean tensors give f32.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// e to the power of each element.
Tensor exp(const Tensor& x);
/// `exp(x) - 1` and `log(1 + x)`, accurate near zero.
Tensor expm1(const Tensor& x);
/// `log(1 + x)`, accurate near 0.
Tensor log1p(const Tensor& x);
/// The natural logarithm.
Tensor log(const Tensor& x);
/// The square root.
Tensor sqrt(const Tensor& x);
/// `1 / sqrt(x)`.
Tensor rsqrt(const Tensor& x);
/// The hyperbolic tangent.
Tensor tanh(const Tensor& x);
/// `1 / (1 + exp(-x))`.
Tensor sigmoid(const Tensor& x);
/// The sine, of radians.
Tensor sin(const Tensor& x);
/// The cosine, of radians.
Tensor cos(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);

/// The tangent, of radians.
Tensor tan(const Tensor& x);
/// The inverse of sin().
Tensor asin(const Tensor& x);
/// The inverse of cos().
Tensor acos(const Tensor& x);
/// The inverse of tan().
Tensor atan(const Tensor& x);
/// The hyperbolic sine.
Tensor sinh(const Tensor& x);
/// The hyperbolic cosine.
Tensor cosh(const Tensor& x);
/// The inverse of sinh().
Tensor asinh(const Tensor& x);
/// The inverse of cosh().
Tensor acosh(const Tensor& x);
/// The inverse of tanh().
Tensor atanh(const Tensor& x);
/// `log(|gamma(x)|)`.
Tensor lgamma(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi. Its gradient at the origin is 0.
Tensor atan2(const Tensor& y, const Tensor& x);

}  // namespace spool
