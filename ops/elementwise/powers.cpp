// Powers and linear interpolation.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>

#include "ops/internal/arithmetic.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

/// Where the formulas give 0 * inf, PyTorch defines the gradient as 0. Replacing an operand there, and not
/// the product, keeps NaN out of the next derivative too.
void pow_backward(Backward& b) {
  const Tensor base = b.input(0);
  const Tensor exponent = b.input(1);
  if (b.wants(0)) {
    const Tensor flat = logical_and(eq(exponent, 0), logical_not(isfinite(1 / base.detach())));
    b.set(0, b.grad() * (exponent * pow(where(flat, 1, base), exponent - 1)));
  }
  if (b.wants(1)) {
    const Tensor safe_base = where(logical_and(eq(base, 0), exponent >= 0), 1, base);
    b.set(1, b.grad() * (pow(safe_base, exponent) * log(safe_base)));
  }
}

void lerp_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad() * (1 - b.input(2)));
  if (b.wants(1)) b.set(1, b.grad() * b.input(2));
  if (b.wants(2)) b.set(2, b.grad() * (b.input(1) - b.input(0)));
}

/// The common exponents have faster forms.
Tensor floating_power(const Tensor& base, double exponent) {
  if (exponent == 1) return base.clone();
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 0.5) return sqrt(base);
  if (exponent == -0.5) return rsqrt(base);
  if (exponent == -1) return 1 / base;
  if (exponent == -2) return square(1 / base);  // The gradient of 1 / (x * x) overflows too early.
  return apply_op(pow_op, {base, scalar_like(base, exponent)});
}

}  // namespace

constexpr Op pow_op = with_rule("pow", plain_block<&kernels::PlainBlocks::pow>, pow_backward, bits(0, 1));
constexpr Op lerp_op =
    with_rule("lerp", arithmetic_block<&kernels::ArithmeticBlocks::lerp>, lerp_backward, bits(0, 1, 2));

const OpRegistration powers_ops{&pow_op, &lerp_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor pow(const Tensor& base, const Tensor& exponent) {
  const DType dtype = common_dtype("pow", base, exponent);
  if (dtype == DType::boolean) fail("pow", "takes no two booleans");
  return apply_as(dtype, pow_op, base, exponent);
}

Tensor pow(const Tensor& base, Number exponent) {
  require_defined("pow", base);
  if (base.is_sparse() && exponent.real() > 0)
    return sparse::with_values(base, pow(sparse::values(base), exponent));
  require_dense("pow", base);
  const DType dtype = result_dtype(base, exponent);
  if (is_half(dtype)) return floating_power(base.to(DType::f32), exponent.real()).to(dtype);
  if (is_floating(dtype)) return floating_power(base.to(dtype), exponent.real());
  if (exponent.integer() < 0) fail("pow", "integers have no negative powers, got {}", exponent.integer());
  return pow(base, operand_for("pow", base, exponent));
}

Tensor pow(Number base, const Tensor& exponent) {
  const DType dtype = checked_dtype("pow", exponent);
  if (is_half(dtype)) return pow(base, exponent.to(DType::f32)).to(dtype);
  return pow(operand_for("pow", exponent, base), exponent);
}

Tensor square(const Tensor& x) {
  const DType dtype = checked_dtype("square", x);
  return is_floating(dtype) && !x.is_sparse() ? x * x : pow(x, 2);
}

Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight) {
  for (const Tensor* operand : {&start, &end, &weight}) require_defined("lerp", *operand);
  const DType dtype = result_dtype({start, end, weight});
  require_floating("lerp", dtype);
  return apply_op(lerp_op, {start.to(dtype), end.to(dtype), weight.to(dtype)});
}

Tensor lerp(const Tensor& start, const Tensor& end, Number weight) {
  const DType dtype = common_dtype("lerp", start, end);
  require_floating("lerp", dtype);
  const Tensor wide = start.to(is_half(dtype) ? DType::f32 : dtype);  // so that the weight keeps its digits
  return lerp(wide, end.to(wide.dtype()), scalar_like(wide, weight)).to(dtype);
}

Tensor lerp_(const Tensor& start, const Tensor& end, const Tensor& weight) {
  const DType dtype = checked_dtype("lerp_", start);
  require_floating("lerp_", dtype);
  for (const Tensor* operand : {&end, &weight}) require_defined("lerp_", *operand);
  return update("lerp_", lerp_op, {start, end.to(dtype), weight.to(dtype)});
}

Tensor lerp_(const Tensor& start, const Tensor& end, Number weight) {
  if (!is_half(checked_dtype("lerp_", start))) return lerp_(start, end, scalar_like(start, weight));
  require_defined("lerp_", end);
  return update_by("lerp_", start, {end}, [&](const Tensor& old) { return lerp(old, end, weight); });
}

}  // namespace spool
