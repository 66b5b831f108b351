// Arithmetic with kinks or steps: extremes, bounds, signs, rounding and remainders.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>

#include <cmath>

#include "ops/internal/arithmetic.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

using Vector = kernels::ArithmeticBlocks;
using Plain = kernels::PlainBlocks;

/// The gradient goes to the input that wins, and is split at a tie. `Lesser` wins when it is the lesser.
template <size_t Lesser>
void choice_backward(Backward& b) {
  const Tensor x[] = {b.input(0), b.input(1)};
  const Tensor share = where(eq(x[0], x[1]), b.grad() * 0.5, b.grad());
  if (b.wants(0)) b.set(0, where(x[Lesser] > x[1 - Lesser], 0, share));
  if (b.wants(1)) b.set(1, where(x[Lesser] < x[1 - Lesser], 0, share));
}

void clamp_backward(Backward& b) {
  const Tensor x = b.input(0);
  b.set(0, where(logical_and(x >= parameter(b, 0), x <= parameter(b, 1)), b.grad(), 0));
}

void abs_backward(Backward& b) { b.set(0, b.grad() * sign(b.input(0))); }

void step_backward(Backward& b) {
  for (size_t i = 0; i < b.input_count(); ++i) {
    if (b.wants(i)) b.set(i, zeros_like(b.grad()));
  }
}

void remainder_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad());
  if (b.wants(1)) b.set(1, -b.grad() * floor_divide(b.input(0), b.input(1)));
}

Parameters bounds(const char* who, Number low, Number high) {
  if (std::isnan(low.real()) || std::isnan(high.real())) {
    fail(who, "a bound is NaN: {} to {}", low.real(), high.real());
  }
  return {low.real(), high.real()};
}

Tensor clamp_floats(const char* who, const Tensor& x, Number low, Number high) {
  const DType dtype = floating(x.dtype());
  if (low.real() <= 0 && high.real() >= 0)
    return apply_keeping_zeros(dtype, clamp_op, x, bounds(who, low, high));
  return apply_as(dtype, clamp_op, x, bounds(who, low, high));
}

bool stays_integral(const char* who, const Tensor& x, Number bound) {
  return !is_floating(checked_dtype(who, x)) && bound.dtype() != DType::f64;
}

/// A bound that wrapped around would silently clamp to the wrong value.
Tensor integer_bound(const char* who, const Tensor& x, Number bound) {
  require_dense(who, x);
  const DType dtype = result_dtype(x, bound);
  if (!holds(dtype, bound.integer())) fail(who, "the bound {} does not fit dtype {}", bound.integer(), dtype);
  return operand_for(who, x, bound);
}

Tensor divide_whole(const Op& op, const Tensor& a, const Tensor& b) {
  const DType dtype = common_dtype(op.name, a, b);
  if (dtype == DType::boolean) fail(op.name, "takes no two booleans");
  return apply_as(dtype, op, a, b);
}

Tensor to_whole(const char* who, const Op& op, const Tensor& x) {
  const DType dtype = checked_dtype(who, x);
  return is_floating(dtype) ? apply_keeping_zeros(dtype, op, x) : x.clone();
}

}  // namespace

constexpr Op maximum_op =
    with_rule("maximum", vector_or_plain<&Vector::maximum, &Plain::maximum>, choice_backward<1>, bits(0, 1));
constexpr Op minimum_op =
    with_rule("minimum", vector_or_plain<&Vector::minimum, &Plain::minimum>, choice_backward<0>, bits(0, 1));
constexpr Op clamp_op = with_rule("clamp", arithmetic_block<&Vector::clamp>, clamp_backward, bits(0));
constexpr Op abs_op = with_rule("abs", arithmetic_block<&Vector::abs>, abs_backward, bits(0));
constexpr Op sign_op = with_rule("sign", arithmetic_block<&Vector::sign>, step_backward);
constexpr Op floor_op = with_rule("floor", arithmetic_block<&Vector::floor>, step_backward);
constexpr Op round_op = with_rule("round", arithmetic_block<&Vector::round>, step_backward);
constexpr Op floor_divide_op = with_rule("floor_divide", plain_block<&Plain::floor_divide>, step_backward);
constexpr Op remainder_op =
    with_rule("remainder", plain_block<&Plain::remainder>, remainder_backward, bits(0, 1));

const OpRegistration piecewise_ops{&maximum_op, &minimum_op, &clamp_op,        &abs_op,      &sign_op,
                                   &floor_op,   &round_op,   &floor_divide_op, &remainder_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor maximum(const Tensor& a, const Tensor& b) {
  return apply_as(common_dtype("maximum", a, b), maximum_op, a, b);
}
Tensor minimum(const Tensor& a, const Tensor& b) {
  return apply_as(common_dtype("minimum", a, b), minimum_op, a, b);
}
Tensor maximum(const Tensor& a, Number b) { return maximum(a, operand_for("maximum", a, b)); }
Tensor minimum(const Tensor& a, Number b) { return minimum(a, operand_for("minimum", a, b)); }

Tensor clamp(const Tensor& x, Number low, Number high) {
  if (!stays_integral("clamp", x, low) || !stays_integral("clamp", x, high)) {
    return clamp_floats("clamp", x, low, high);
  }
  return minimum(maximum(x, integer_bound("clamp", x, low)), integer_bound("clamp", x, high));
}

Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  for (const Tensor* operand : {&x, &low, &high}) require_dense("clamp", *operand);
  broadcast_shapes("clamp", broadcast_shapes("clamp", x.shape(), low.shape()), high.shape());
  // Not maximum and minimum, which would halve x's gradient at a bound.
  const Tensor raised = where(logical_or(x < low, isnan(low)), low, x);
  return where(logical_or(raised > high, isnan(high)), high, raised);
}

Tensor clamp_min(const Tensor& x, Number low) {
  if (stays_integral("clamp_min", x, low)) return maximum(x, integer_bound("clamp_min", x, low));
  return clamp_floats("clamp_min", x, low, HUGE_VAL);
}

Tensor clamp_max(const Tensor& x, Number high) {
  if (stays_integral("clamp_max", x, high)) return minimum(x, integer_bound("clamp_max", x, high));
  return clamp_floats("clamp_max", x, -HUGE_VAL, high);
}

Tensor clamp_(const Tensor& x, Number low, Number high) {
  if (is_floating(checked_dtype("clamp_", x)))
    return update("clamp_", clamp_op, {x}, bounds("clamp_", low, high));
  return update_by("clamp_", x, {x}, [&](const Tensor& old) { return clamp(old, low, high); });
}

Tensor abs(const Tensor& x) {
  const DType dtype = checked_dtype("abs", x);
  if (is_floating(dtype)) return apply_keeping_zeros(dtype, abs_op, x);
  if (x.is_sparse()) return sparse::with_values(x, abs(sparse::values(x)));
  return dtype == DType::u8 || dtype == DType::boolean ? x.clone() : maximum(x, -x);
}

Tensor sign(const Tensor& x) {
  const DType dtype = checked_dtype("sign", x);
  return apply_keeping_zeros(floating(dtype), sign_op, x).to(dtype);
}

Tensor floor(const Tensor& x) { return to_whole("floor", floor_op, x); }
Tensor ceil(const Tensor& x) { return is_floating(checked_dtype("ceil", x)) ? -floor(-x) : x.clone(); }
Tensor round(const Tensor& x) { return to_whole("round", round_op, x); }

Tensor floor_divide(const Tensor& a, const Tensor& b) { return divide_whole(floor_divide_op, a, b); }
Tensor floor_divide(const Tensor& a, Number b) { return floor_divide(a, operand_for("floor_divide", a, b)); }
Tensor remainder(const Tensor& a, const Tensor& b) { return divide_whole(remainder_op, a, b); }
Tensor remainder(const Tensor& a, Number b) { return remainder(a, operand_for("remainder", a, b)); }

}  // namespace spool
