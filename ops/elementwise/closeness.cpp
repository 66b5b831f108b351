// Comparisons within a tolerance, and the nearest finite values.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/reduce.hpp>

#include <cfloat>
#include <cmath>

#include "ops/internal/promotion.hpp"

namespace spool {

using namespace detail;

namespace {

Tensor close_elements(const char* who, const Tensor& a, const Tensor& b, double rtol, double atol,
                      bool equal_nan) {
  require_dense(who, a);
  require_dense(who, b);
  broadcast_shapes(who, a.shape(), b.shape());
  if (!(rtol >= 0 && atol >= 0)) fail(who, "rtol and atol must not be negative, got {} and {}", rtol, atol);
  const DType common = common_dtype(who, a, b);
  const DType dtype = is_half(common) || common == DType::f32 ? DType::f32 : DType::f64;
  const Tensor x = a.detach().to(dtype), y = b.detach().to(dtype);
  const Tensor distance = abs(x - y);
  const Tensor close = eq(x, y) | (isfinite(distance) & (distance <= abs(y) * rtol + atol));
  return equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

}  // namespace

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  return close_elements("isclose", a, b, rtol, atol, equal_nan);
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  return all(close_elements("allclose", a, b, rtol, atol, equal_nan)).item<bool>();
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf, std::optional<double> neginf) {
  require_dense("nan_to_num", x);
  if (!is_floating(x.dtype())) return x.clone();
  constexpr double largest_of[] = {FLT_MAX, DBL_MAX, 65504, 0x1.FEp127};  // in the order of DType
  const double largest = largest_of[static_cast<size_t>(x.dtype())];
  const Tensor bounded = masked_fill(masked_fill(x, eq(x, HUGE_VAL), posinf.value_or(largest)),
                                     eq(x, -HUGE_VAL), neginf.value_or(-largest));
  return masked_fill(bounded, isnan(x), nan);
}

}  // namespace spool
