// Elementwise arithmetic, with PyTorch's broadcasting and type promotion. Integers wrap around.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// The same as neg() or sub().
Tensor operator-(const Tensor& x);
/// The same as add().
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, Number b);
Tensor operator+(Number a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, Number b);
Tensor operator-(Number a, const Tensor& b);
/// The same as mul(). For the product of matrices, see matmul().
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, Number b);
Tensor operator*(Number a, const Tensor& b);
/// True division: integers give f32.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, Number b);
Tensor operator/(Number a, const Tensor& b);

/// `-x`.
Tensor neg(const Tensor& x);
/// `a + alpha * b` and `a - alpha * b`.
Tensor add(const Tensor& a, const Tensor& b, Number alpha = 1);
Tensor add(const Tensor& a, Number b);
/// `a - alpha * b`.
Tensor sub(const Tensor& a, const Tensor& b, Number alpha = 1);
Tensor sub(const Tensor& a, Number b);
/// The product of each pair of elements.
Tensor mul(const Tensor& a, const Tensor& b);
Tensor mul(const Tensor& a, Number b);
/// The true quotient, also of integers.
Tensor div(const Tensor& a, const Tensor& b);
Tensor div(const Tensor& a, Number b);

/// These write into `a` and return it. The result must have a's shape, and a dtype of a's kind.
Tensor add_(const Tensor& a, const Tensor& b, Number alpha = 1);
Tensor add_(const Tensor& a, Number b);
/// sub(), in place.
Tensor sub_(const Tensor& a, const Tensor& b, Number alpha = 1);
Tensor sub_(const Tensor& a, Number b);
/// mul(), in place.
Tensor mul_(const Tensor& a, const Tensor& b);
Tensor mul_(const Tensor& a, Number b);
/// div(), in place.
Tensor div_(const Tensor& a, const Tensor& b);
Tensor div_(const Tensor& a, Number b);
/// The same as add_().
inline Tensor operator+=(const Tensor& a, const Tensor& b) { return add_(a, b); }
inline Tensor operator+=(const Tensor& a, Number b) { return add_(a, b); }
/// The same as sub_().
inline Tensor operator-=(const Tensor& a, const Tensor& b) { return sub_(a, b); }
inline Tensor operator-=(const Tensor& a, Number b) { return sub_(a, b); }
/// The same as mul_().
inline Tensor operator*=(const Tensor& a, const Tensor& b) { return mul_(a, b); }
inline Tensor operator*=(const Tensor& a, Number b) { return mul_(a, b); }
/// The same as div_().
inline Tensor operator/=(const Tensor& a, const Tensor& b) { return div_(a, b); }
inline Tensor operator/=(const Tensor& a, Number b) { return div_(a, b); }

/// As Python's `//` and `%`, except that an integer divided by zero gives 0 in both.
Tensor floor_divide(const Tensor& a, const Tensor& b);
Tensor floor_divide(const Tensor& a, Number b);
/// Python's `%`, with the sign of the divisor.
Tensor remainder(const Tensor& a, const Tensor& b);
Tensor remainder(const Tensor& a, Number b);

/// `start + weight * (end - start)`, exact at weights 0 and 1.
Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight);
Tensor lerp(const Tensor& start, const Tensor& end, Number weight);
/// lerp(), in place.
Tensor lerp_(const Tensor& start, const Tensor& end, const Tensor& weight);
Tensor lerp_(const Tensor& start, const Tensor& end, Number weight);

/// NaN on either side gives NaN. At a tie each side gets half of the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, Number b);
/// The lesser of each pair of elements.
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, Number b);

/// `min(max(x, low), high)`; NaN stays NaN. The gradient passes at both bounds, unlike that of relu6.
Tensor clamp(const Tensor& x, Number low, Number high);
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high);
/// Raises what is below the bound.
Tensor clamp_min(const Tensor& x, Number low);
/// Lowers what is above the bound.
Tensor clamp_max(const Tensor& x, Number high);
/// clamp(), in place.
Tensor clamp_(const Tensor& x, Number low, Number high);

/// Raises each element to a power.
Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor pow(const Tensor& base, Number exponent);
Tensor pow(Number base, const Tensor& exponent);
/// `x * x`.
Tensor square(const Tensor& x);
/// `1 / x`.
Tensor reciprocal(const Tensor& x);

/// The size of each element.
Tensor abs(const Tensor& x);
/// -1, 0 or 1; NaN gives 0.
Tensor sign(const Tensor& x);
/// Rounds down.
Tensor floor(const Tensor& x);
/// Rounds up.
Tensor ceil(const Tensor& x);
/// Ties go to the even neighbour.
Tensor round(const Tensor& x);

}  // namespace spool
