#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "ops/internal/arithmetic.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

using Vector = kernels::ArithmeticBlocks;
using Plain = kernels::PlainBlocks;

void check_comparison(const Call& call, ResultTypes& results) {
  results.add(broadcast_inputs(call), DType::boolean);
}

constexpr Op comparison_op(const char* name, BlockFn (*block)(const Call&)) {
  return elementwise_op({.name = name, .check = check_comparison, .block = block});
}

void where_backward(Backward& b) {
  const Tensor condition = b.input(0);
  if (b.wants(1)) b.set(1, where(condition, b.grad(), 0));
  if (b.wants(2)) b.set(2, where(condition, 0, b.grad()));
}

/// Refuses, in the name of `who`, what the op behind it would refuse in its own.
void check_comparable(const char* who, const Tensor& a, const Tensor& b) {
  require_dense(who, a);
  require_dense(who, b);
  // Not through shape(), which would tie a plan to the present count of a sparse tensor's entries.
  broadcast_shapes(who, impl(a).type.shape, impl(b).type.shape);
}

Tensor compare(const Op& op, const Tensor& a, const Tensor& b) {
  return apply_as(common_dtype(op.name, a, b), op, a, b);
}

/// An integer that x's dtype lacks is compared as it is, and not wrapped around.
Tensor compare(const char* who, Tensor (*relation)(const Tensor&, const Tensor&), const Tensor& x,
               Number number) {
  require_dense(who, x);
  const DType dtype = result_dtype(x, number);
  const Tensor wide = is_floating(dtype) || holds(dtype, number.integer()) ? x : x.to(DType::i64);
  return relation(wide, operand_for(who, wide, number));
}

Tensor truth_of(const Tensor& x) { return x.dtype() == DType::boolean ? x : ne(x, 0); }

Tensor logical(const char* who, Tensor (*combine)(const Tensor&, const Tensor&), const Tensor& a,
               const Tensor& b) {
  check_comparable(who, a, b);
  return combine(truth_of(a), truth_of(b));
}

void require_boolean(const char* who, const char* role, const Tensor& x) {
  if (checked_dtype(who, x) != DType::boolean) fail(who, "the {} must be boolean, got {}", role, x.dtype());
}

Tensor boolean_operand(const char* who, const Tensor& x) {
  require_boolean(who, "operand", x);
  return x;
}

Tensor filler(const char* who, const Tensor& x, const Tensor& mask, Number value) {
  check_comparable(who, x, mask);
  require_boolean(who, "mask", mask);
  const double real = value.real();
  if (!is_floating(x.dtype()) && x.dtype() != DType::boolean) {
    const bool is_integer = value.dtype() != DType::f64;
    const bool fits = is_integer ? holds(x.dtype(), value.integer())
                                 : std::abs(real) < 0x1p63 && holds(x.dtype(), static_cast<int64_t>(real));
    if (!fits) fail(who, "the value {} does not fit dtype {}", real, x.dtype());
  }
  return scalar_like(x, value);
}

/// Keeps the elements for which `keeps(column, row + diagonal)`.
Tensor triangle(const char* who, Tensor (*keeps)(const Tensor&, const Tensor&), const Tensor& x,
                int64_t diagonal) {
  require_dense(who, x);
  if (x.dim() < 2) fail(who, "needs at least 2 dims, got shape {}", x.shape());
  const int64_t rows = x.size(-2);
  const int64_t columns = x.size(-1);
  const int64_t first = std::clamp(diagonal, -rows, columns);
  const Tensor limits = unsqueeze(arange(first, first + rows).to(x.device()), 1);
  return where(keeps(arange(columns).to(x.device()), limits), x, scalar_like(x, 0));
}

}  // namespace

constexpr Op lt_op = comparison_op("lt", vector_or_plain<&Vector::lt, &Plain::lt>);
constexpr Op le_op = comparison_op("le", vector_or_plain<&Vector::le, &Plain::le>);
constexpr Op eq_op = comparison_op("eq", vector_or_plain<&Vector::eq, &Plain::eq>);
constexpr Op ne_op = comparison_op("ne", vector_or_plain<&Vector::ne, &Plain::ne>);
constexpr Op where_op =
    with_rule("where", vector_or_plain<&Vector::where, &Plain::where>, where_backward, bits(0));

const OpRegistration compare_ops{&lt_op, &le_op, &eq_op, &ne_op, &where_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor operator<(const Tensor& a, const Tensor& b) { return compare(lt_op, a, b); }
Tensor operator<=(const Tensor& a, const Tensor& b) { return compare(le_op, a, b); }
Tensor eq(const Tensor& a, const Tensor& b) { return compare(eq_op, a, b); }
Tensor ne(const Tensor& a, const Tensor& b) { return compare(ne_op, a, b); }

Tensor operator>(const Tensor& a, const Tensor& b) {
  check_comparable("gt", a, b);
  return b < a;
}

Tensor operator>=(const Tensor& a, const Tensor& b) {
  check_comparable("ge", a, b);
  return b <= a;
}

Tensor operator<(const Tensor& a, Number b) { return compare("lt", (operator<), a, b); }
Tensor operator<=(const Tensor& a, Number b) { return compare("le", (operator<=), a, b); }
Tensor operator>(const Tensor& a, Number b) { return compare("gt", (operator>), a, b); }
Tensor operator>=(const Tensor& a, Number b) { return compare("ge", (operator>=), a, b); }
Tensor eq(const Tensor& a, Number b) { return compare("eq", eq, a, b); }
Tensor ne(const Tensor& a, Number b) { return compare("ne", ne, a, b); }

Tensor operator<(Number a, const Tensor& b) { return b > a; }
Tensor operator<=(Number a, const Tensor& b) { return b >= a; }
Tensor operator>(Number a, const Tensor& b) { return b < a; }
Tensor operator>=(Number a, const Tensor& b) { return b <= a; }

Tensor logical_and(const Tensor& a, const Tensor& b) { return logical("logical_and", minimum, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return logical("logical_or", maximum, a, b); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return logical("logical_xor", ne, a, b); }
Tensor logical_not(const Tensor& x) { return compare("logical_not", eq, x, false); }

Tensor operator&(const Tensor& a, const Tensor& b) {
  return logical_and(boolean_operand("&", a), boolean_operand("&", b));
}
Tensor operator|(const Tensor& a, const Tensor& b) {
  return logical_or(boolean_operand("|", a), boolean_operand("|", b));
}
Tensor operator^(const Tensor& a, const Tensor& b) {
  return logical_xor(boolean_operand("^", a), boolean_operand("^", b));
}
Tensor operator~(const Tensor& x) { return logical_not(boolean_operand("~", x)); }

Tensor isnan(const Tensor& x) {
  require_dense("isnan", x);
  return ne(x, x);
}

Tensor isinf(const Tensor& x) {
  require_dense("isinf", x);
  return eq(abs(x.detach()), HUGE_VAL);
}

Tensor isfinite(const Tensor& x) {
  require_dense("isfinite", x);
  return abs(x.detach()) < HUGE_VAL;
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_boolean("where", "condition", condition);
  const DType dtype = common_dtype("where", a, b);
  if (a.dtype() == b.dtype()) return apply_op(where_op, {condition, a, b});
  return apply_op(where_op, {condition, a.to(dtype), b.to(dtype)});
}

Tensor where(const Tensor& condition, const Tensor& a, Number b) {
  return where(condition, a, operand_for("where", a, b));
}

Tensor where(const Tensor& condition, Number a, const Tensor& b) {
  return where(condition, operand_for("where", b, a), b);
}

Tensor where(const Tensor& condition, Number a, Number b) {
  require_boolean("where", "condition", condition);
  const DType widest = promote(a.dtype(), b.dtype());
  return where(condition, full({}, a, is_floating(widest) ? DType::f32 : widest, condition.device()), b);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value) {
  return where(mask, filler("masked_fill", x, mask, value), x);
}

Tensor masked_fill_(const Tensor& x, const Tensor& mask, Number value) {
  const Tensor fill = filler("masked_fill_", x, mask, value);
  return update_by("masked_fill_", x, {x}, [&](const Tensor& old) { return where(mask, fill, old); });
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", (operator<=), x, diagonal); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", (operator>=), x, diagonal); }

}  // namespace spool
