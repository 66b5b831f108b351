// The four basic operations, with tensors and numbers, and in place.
#include "ops/internal/arithmetic.hpp"

#include <spool/ops/arithmetic.hpp>

#include <cmath>

#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

using Vector = kernels::ArithmeticBlocks;
using Plain = kernels::PlainBlocks;

void add_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad());
  if (b.wants(1)) b.set(1, b.grad());
}

void sub_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad());
  if (b.wants(1)) b.set(1, -b.grad());
}

void mul_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad() * b.input(1));
  if (b.wants(1)) b.set(1, b.grad() * b.input(0));
}

void div_backward(Backward& b) {
  const Tensor divisor = b.input(1);
  const Tensor quotient = b.grad() / divisor;
  if (b.wants(0)) b.set(0, quotient);
  if (b.wants(1)) b.set(1, -quotient * (b.input(0) / divisor));
}

void affine_backward(Backward& b) { b.set(0, parameter(b, 0) == 1 ? b.grad() : b.grad() * parameter(b, 0)); }

void div_number_backward(Backward& b) { b.set(0, b.grad() / parameter(b, 0)); }

void reciprocal_backward(Backward& b) {
  const Tensor x = b.input(0);
  b.set(0, b.grad() * (-parameter(b, 0) / x / x));
}

/// Adding -0.0 changes nothing, not even the sign of a zero.
Parameters times(double factor) { return {factor, -0.0}; }
Parameters plus(double shift) { return {1, shift}; }

/// Whether multiplying by the inverse gives the bits of a division, in f32 too.
bool has_exact_inverse(double divisor) {
  int exponent = 0;
  return std::abs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 126;
}

/// The dtype of an op on a dense tensor and a number.
DType dtype_with(const char* who, const Tensor& x, Number number) {
  require_dense(who, x);
  return is_floating(x.dtype()) ? x.dtype() : result_dtype(x, number);
}

/// `alpha * b`, in the dtype that it will have beside `a`: in its own it might wrap around or lose digits.
Tensor scaled(const char* who, const Tensor& a, const Tensor& b, Number alpha) {
  require_defined(who, b);
  if (alpha.real() == 1) return b;
  const DType dtype = common_dtype(who, a, b);
  if (!is_floating(dtype) && is_floating(alpha.dtype()))
    fail(who, "{} tensors need an integer alpha, got {}", dtype, alpha.real());
  return b.to(dtype) * alpha;
}

/// Whether the op can write straight into `a`.
bool alike(const char* who, const Tensor& a, const Tensor& b) {
  return checked_dtype(who, a) == checked_dtype(who, b) && a.dtype() != DType::boolean && !a.is_sparse() &&
         !b.is_sparse();
}

Tensor add_in_place(const char* who, const Tensor& a, const Tensor& b) {
  if (alike(who, a, b)) return update(who, add_op, {a, b});
  if (a.is_sparse()) return sparse::add_within_pattern(who, a, b);
  if (b.is_sparse() && a.dtype() == b.dtype() && a.shape() == b.shape() && !check_writable(who, a, {b})) {
    sparse::add_into(a, b);
    return a;
  }
  return update_by(who, a, {b}, [&](const Tensor& old) { return old + b; });
}

Tensor scale_sparse(const char* who, const Tensor& a, const Tensor& factor) {
  require_floating(who, a.dtype());
  if (check_writable(who, a, {factor})) fail(who, "cannot write into a sparse tensor that needs a gradient");
  mul_(impl(a).parts.values, factor.to(a.dtype()));
  return a;
}

}  // namespace

constexpr Op add_op = with_rule("add", vector_or_plain<&Vector::add, &Plain::add>, add_backward);
constexpr Op sub_op = with_rule("sub", vector_or_plain<&Vector::sub, &Plain::sub>, sub_backward);
constexpr Op mul_op = with_rule("mul", vector_or_plain<&Vector::mul, &Plain::mul>, mul_backward, bits(0, 1));
constexpr Op div_op = with_rule("div", arithmetic_block<&Vector::div>, div_backward, bits(0, 1));
constexpr Op affine_op = with_rule("affine", arithmetic_block<&Vector::affine>, affine_backward);
constexpr Op div_number_op =
    with_rule("div_number", arithmetic_block<&Vector::div_number>, div_number_backward);
constexpr Op reciprocal_op =
    with_rule("reciprocal", arithmetic_block<&Vector::reciprocal>, reciprocal_backward, bits(0));

const OpRegistration arithmetic_ops{&add_op,    &sub_op,        &mul_op,       &div_op,
                                    &affine_op, &div_number_op, &reciprocal_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor operator-(const Tensor& x) {
  if (checked_dtype("neg", x) == DType::boolean) fail("neg", "takes no booleans; use logical_not");
  return x * -1;
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  const DType dtype = common_dtype("add", a, b);
  if (a.is_sparse() || b.is_sparse()) return sparse::add(a, b);
  return apply_as(dtype, dtype == DType::boolean ? maximum_op : add_op, a, b);
}

Tensor operator+(const Tensor& a, Number b) {
  const DType dtype = dtype_with("add", a, b);
  return is_floating(dtype) ? apply_as(dtype, affine_op, a, plus(b.real())) : a + operand_for("add", a, b);
}

Tensor operator+(Number a, const Tensor& b) { return b + a; }

Tensor operator-(const Tensor& a, const Tensor& b) {
  const DType dtype = common_dtype("sub", a, b);
  if (dtype == DType::boolean) fail("sub", "takes no two booleans; use logical_xor");
  if (a.is_sparse() || b.is_sparse()) return sparse::sub(a, b);
  return apply_as(dtype, sub_op, a, b);
}

Tensor operator-(const Tensor& a, Number b) {
  const DType dtype = dtype_with("sub", a, b);
  return is_floating(dtype) ? apply_as(dtype, affine_op, a, plus(-b.real())) : a - operand_for("sub", a, b);
}

Tensor operator-(Number a, const Tensor& b) {
  const DType dtype = dtype_with("sub", b, a);
  if (is_floating(dtype)) return apply_as(dtype, affine_op, b, Parameters{-1, a.real()});
  return operand_for("sub", b, a) - b;
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  const DType dtype = common_dtype("mul", a, b);
  if (a.is_sparse() || b.is_sparse()) return sparse::mul(a, b);
  return apply_as(dtype, mul_op, a, b);
}

Tensor operator*(const Tensor& a, Number b) {
  require_defined("mul", a);
  if (a.is_sparse()) return sparse::scale(a, b);
  const DType dtype = dtype_with("mul", a, b);
  return is_floating(dtype) ? apply_as(dtype, affine_op, a, times(b.real())) : a * operand_for("mul", a, b);
}

Tensor operator*(Number a, const Tensor& b) { return b * a; }

Tensor operator/(const Tensor& a, const Tensor& b) {
  const DType dtype = floating(common_dtype("div", a, b));
  if (a.is_sparse() && !b.is_sparse()) return sparse::div(a, b);
  return apply_as(dtype, div_op, a, b);
}

Tensor operator/(const Tensor& a, Number b) {
  const DType dtype = floating(checked_dtype("div", a));
  if (has_exact_inverse(b.real())) return apply_keeping_zeros(dtype, affine_op, a, times(1 / b.real()));
  return apply_keeping_zeros(dtype, div_number_op, a, Parameters{b.real()});
}

Tensor operator/(Number a, const Tensor& b) {
  return apply_as(floating(checked_dtype("div", b)), reciprocal_op, b, Parameters{a.real()});
}

Tensor neg(const Tensor& x) { return -x; }
Tensor add(const Tensor& a, const Tensor& b, Number alpha) { return a + scaled("add", a, b, alpha); }
Tensor add(const Tensor& a, Number b) { return a + b; }
Tensor sub(const Tensor& a, const Tensor& b, Number alpha) { return a - scaled("sub", a, b, alpha); }
Tensor sub(const Tensor& a, Number b) { return a - b; }
Tensor mul(const Tensor& a, const Tensor& b) { return a * b; }
Tensor mul(const Tensor& a, Number b) { return a * b; }
Tensor div(const Tensor& a, const Tensor& b) { return a / b; }
Tensor div(const Tensor& a, Number b) { return a / b; }
Tensor reciprocal(const Tensor& x) { return 1 / x; }

Tensor add_(const Tensor& a, const Tensor& b, Number alpha) {
  return add_in_place("add_", a, scaled("add_", a, b, alpha));
}

Tensor add_(const Tensor& a, Number b) {
  if (is_floating(checked_dtype("add_", a))) return update("add_", affine_op, {a}, plus(b.real()));
  return add_(a, operand_for("add_", a, b));
}

Tensor sub_(const Tensor& a, const Tensor& b, Number alpha) {
  const Tensor term = scaled("sub_", a, b, alpha);
  if (alike("sub_", a, term)) return update("sub_", sub_op, {a, term});
  if (a.is_sparse() || term.is_sparse()) return add_in_place("sub_", a, -term);
  return update_by("sub_", a, {term}, [&](const Tensor& old) { return old - term; });
}

Tensor sub_(const Tensor& a, Number b) {
  if (is_floating(checked_dtype("sub_", a))) return update("sub_", affine_op, {a}, plus(-b.real()));
  return sub_(a, operand_for("sub_", a, b));
}

Tensor mul_(const Tensor& a, const Tensor& b) {
  const bool direct = alike("mul_", a, b);
  if (a.is_sparse() && b.dim() == 0) return scale_sparse("mul_", a, b);
  if (direct) return update("mul_", mul_op, {a, b});
  require_dense("mul_", b);
  return update_by("mul_", a, {b}, [&](const Tensor& old) { return old * b; });
}

Tensor mul_(const Tensor& a, Number b) {
  if (!is_floating(checked_dtype("mul_", a)) || a.is_sparse()) return mul_(a, operand_for("mul_", a, b));
  return update("mul_", affine_op, {a}, times(b.real()));
}

Tensor div_(const Tensor& a, const Tensor& b) {
  const bool direct = alike("div_", a, b);
  require_floating("div_", a.dtype());
  if (a.is_sparse() && b.dim() == 0) return scale_sparse("div_", a, 1 / b);
  if (direct) return update("div_", div_op, {a, b});
  return update_by("div_", a, {b}, [&](const Tensor& old) { return old / b; });
}

Tensor div_(const Tensor& a, Number b) {
  floating_dtype("div_", a);
  if (a.is_sparse()) return scale_sparse("div_", a, scalar_like(a, 1 / b.real()));
  return update("div_", div_number_op, {a}, Parameters{b.real()});
}

}  // namespace spool
