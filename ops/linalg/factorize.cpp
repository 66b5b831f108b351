// Factorizations, and least squares by way of one.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/reduce.hpp>

#include <algorithm>
#include <cfloat>

#include "ops/linalg/matrices.hpp"
#include "ops/linalg/routines.hpp"

namespace spool::detail {
namespace {

/// `a^T b` and `a b^T`.
Tensor column_products(const Tensor& a, const Tensor& b) { return matmul(transposed_matrices(a), b); }
Tensor row_products(const Tensor& a, const Tensor& b) { return matmul(a, transposed_matrices(b)); }
Tensor minus_its_transpose(const Tensor& x) { return x - transposed_matrices(x); }
/// The lower triangle on both sides of the diagonal.
Tensor mirrored_lower(const Tensor& x) { return tril(x) + transposed_matrices(tril(x, -1)); }
/// `x l^-1` for a lower triangle `l`.
Tensor over_lower(const Tensor& x, const Tensor& l) {
  return linalg::solve_triangular(l, x, {.upper = false, .left = false});
}
/// `values[j] - values[i]`, and 1 on the diagonal.
Tensor gaps_between(const Tensor& values) {
  return unsqueeze(values, -2) - unsqueeze(values, -1) + identity_for(values);
}

void check_cholesky(const Call& call, ResultTypes& results) {
  results.add(call.in(0).shape, call.in(0).dtype);
}

void cholesky_backward(Backward& b) {
  const Tensor l = b.result();
  const Tensor middle = mirrored_lower(column_products(l, b.grad())) * 0.5;
  b.set(0, over_lower(transposed_matrices(over_lower(middle, l)), l));
}

void check_eigh(const Call& call, ResultTypes& results) {
  const Operand& a = call.in(0);
  results.add(a.shape.erased(a.shape.rank() - 1), a.dtype);
  if (call.attrs.as<LinalgAttrs>().vectors != 0) results.add(a.shape, a.dtype);
}

void eigh_backward(Backward& b) {
  const Tensor v = b.result(1);
  Tensor left = b.grad(0).defined() ? v * unsqueeze(b.grad(0), -2) : zeros_like(v);
  if (b.grad(1).defined())
    left = left +
           matmul(v, minus_its_transpose(column_products(v, b.grad(1))) / (2 * gaps_between(b.result(0))));
  b.set(0, row_products(left, v));
}

void check_qr(const Call& call, ResultTypes& results) {
  const Operand& a = call.in(0);
  const int64_t m = a.shape[a.shape.rank() - 2], n = a.shape.back();
  const int64_t inner = call.attrs.as<LinalgAttrs>().full != 0 ? m : std::min(m, n);
  results.add(matrices_shape(batch_of_matrices(a.shape), m, inner), a.dtype);
  results.add(matrices_shape(batch_of_matrices(a.shape), inner, n), a.dtype);
}

void qr_backward(Backward& b) {
  const Tensor q = b.result(0), r = b.result(1);
  const int64_t m = q.size(-2), n = r.size(-1);
  if (r.size(-2) > n) fail("linalg::qr", "the complete mode has no gradient for the tall {}", b.shape(0));
  const Tensor dq = b.grad(0).defined() ? b.grad(0) : zeros_like(q);
  const Tensor dr = b.grad(1).defined() ? b.grad(1) : zeros_like(r);
  const Tensor x = row_products(r, dr) - column_products(dq, q);
  if (m >= n) return b.set(0, over_lower(dq + matmul(q, mirrored_lower(x)), transposed_matrices(r)));
  const Tensor square =
      over_lower(matmul(q, tril(minus_its_transpose(x))), transposed_matrices(slice(r, -1, 0, m)));
  b.set(0, pad(square, {0, n - m}) + matmul(q, dr));
}

void check_svd(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<LinalgAttrs>();
  const Operand& a = call.in(0);
  const int64_t m = a.shape[a.shape.rank() - 2], n = a.shape.back();
  results.add(a.shape.erased(a.shape.rank() - 2), a.dtype);
  if (attrs.vectors == 0) return;
  results.add(matrices_shape(batch_of_matrices(a.shape), m, attrs.full != 0 ? m : n), a.dtype);
  results.add(matrices_shape(batch_of_matrices(a.shape), n, n), a.dtype);
}

void svd_backward(Backward& b) {
  const Tensor s = b.result(0), vh = b.result(2);
  const int64_t n = s.size(-1);
  const Tensor u = slice(b.result(1), -1, 0, n);
  Tensor left = b.grad(0).defined() ? u * unsqueeze(b.grad(0), -2) : zeros_like(u);
  if (b.grad(1).defined()) {
    const Tensor du = slice(b.grad(1), -1, 0, n), along = column_products(u, du);
    left = left + matmul(u, minus_its_transpose(along) * unsqueeze(s, -2) / gaps_between(s * s));
    if (u.size(-2) > n) left = left + (du - matmul(u, along)) / unsqueeze(s, -2);
  }
  if (b.grad(2).defined()) {
    const Tensor turn = minus_its_transpose(row_products(vh, b.grad(2)));
    left = left + matmul(u, unsqueeze(s, -1) * turn / gaps_between(s * s));
  }
  b.set(0, matmul(left, vh));
}

constexpr Op factorization_op(const char* name, decltype(Op::check) check, decltype(Op::choose) choose,
                              decltype(Op::backward) backward) {
  return {.name = name,
          .check = check,
          .choose = choose,
          .backward = backward,
          .saves_results = all_bits,
          .can_fail = true};
}
constexpr Op cholesky_op =
    factorization_op("linalg::cholesky", check_cholesky, choose_cholesky, cholesky_backward);
constexpr Op eigh_op = factorization_op("linalg::eigh", check_eigh, choose_eigh, eigh_backward);
constexpr Op qr_op = factorization_op("linalg::qr", check_qr, choose_qr, qr_backward);
constexpr Op svd_op = factorization_op("linalg::svd", check_svd, choose_svd, svd_backward);

bool holds_wide_matrices(const Tensor& a) { return a.size(-2) < a.size(-1); }
Tensor as_tall_matrices(const Tensor& a) { return holds_wide_matrices(a) ? transposed_matrices(a) : a; }

/// The pseudo-inverse of matrices that are not wide, and their ranks.
TensorList compose_pseudo_inverse(Inputs in, const Attrs& attrs) {
  const TensorList parts = apply_all(svd_op, {in[0]}, LinalgAttrs{.who = "linalg::lstsq", .vectors = 1});
  const Tensor& s = parts[0];
  const Tensor kept = s > slice(s, -1, 0, std::min<int64_t>(s.size(-1), 1)) * attrs.as<double>();
  const Tensor scaled = parts[2] * unsqueeze(where(kept, reciprocal(s), 0), -1);
  return {row_products(transposed_matrices(scaled), parts[1]), sum(kept, -1)};
}

/// Unlike the rule of svd, this holds where singular values are equal, or 0.
void pseudo_inverse_backward(Backward& b) {
  const Tensor a = b.input(0), p = b.result(), both = row_products(p, b.grad());
  const Tensor within = both - matmul(both, matmul(p, a)) - transposed_matrices(both);
  b.set(0, column_products(p, within) +
               matmul(transposed_matrices(b.grad()) - matmul(a, both), row_products(p, p)));
}

constexpr Op pseudo_inverse_op{.name = "linalg::lstsq",
                               .decompose = compose_pseudo_inverse,
                               .backward = pseudo_inverse_backward,
                               .saves_inputs = bits(0),
                               .saves_results = bits(0)};
const OpRegistration factorization_ops{&cholesky_op, &eigh_op, &qr_op, &svd_op, &pseudo_inverse_op};

TensorList eigh_for(const char* who, const Tensor& a, bool upper, bool vectors) {
  require_square_matrices(who, a);
  return apply_all(eigh_op, {upper ? transposed_matrices(a) : a},
                   LinalgAttrs{.who = who, .vectors = vectors || needs_history({a})});
}

TensorList svd_for(const char* who, const Tensor& a, bool vectors, bool full) {
  require_matrices(who, a);
  return apply_all(svd_op, {as_tall_matrices(a)},
                   LinalgAttrs{.who = who, .vectors = vectors || needs_history({a}), .full = full});
}

}  // namespace
}  // namespace spool::detail

namespace spool::linalg {

Tensor cholesky(const Tensor& a, TriangleOptions options) {
  using namespace detail;
  require_square_matrices(cholesky_op.name, a);
  if (options.upper) return transposed_matrices(cholesky(transposed_matrices(a)));
  return apply_op(cholesky_op, {a}, LinalgAttrs{cholesky_op.name});
}

EighResult eigh(const Tensor& a, TriangleOptions options) {
  const detail::TensorList parts = detail::eigh_for("linalg::eigh", a, options.upper, true);
  return {parts[0], parts[1]};
}

Tensor eigvalsh(const Tensor& a, TriangleOptions options) {
  return detail::eigh_for("linalg::eigvalsh", a, options.upper, false)[0];
}

QrResult qr(const Tensor& a, QrOptions options) {
  using namespace detail;
  require_matrices(qr_op.name, a);
  const TensorList parts =
      apply_all(qr_op, {a}, LinalgAttrs{.who = qr_op.name, .full = options.mode == QrMode::complete});
  return {parts[0], parts[1]};
}

SvdResult svd(const Tensor& a, SvdOptions options) {
  using namespace detail;
  const TensorList parts = svd_for("linalg::svd", a, true, options.full_matrices);
  if (holds_wide_matrices(a)) return {transposed_matrices(parts[2]), parts[0], transposed_matrices(parts[1])};
  return {parts[1], parts[0], parts[2]};
}

Tensor svdvals(const Tensor& a) { return detail::svd_for("linalg::svdvals", a, false, false)[0]; }

LstsqResult lstsq(const Tensor& a, const Tensor& b, LstsqOptions options) {
  using namespace detail;
  const char* who = pseudo_inverse_op.name;
  require_matrices(who, a);
  const bool vectors = check_right_sides(who, a, b);
  if (!vectors) broadcast_shapes(who, batch_of_matrices(a.shape()), batch_of_matrices(b.shape()));
  const double epsilon = a.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON;
  const double rcond =
      options.rcond.value_or(epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1))));
  if (!(rcond >= 0)) fail(who, "rcond must not be negative, got {}", rcond);
  const TensorList parts = apply_all(pseudo_inverse_op, {as_tall_matrices(a)}, rcond);
  const Tensor inverse = holds_wide_matrices(a) ? transposed_matrices(parts[0]) : parts[0];
  return {vectors ? squeeze(matmul(inverse, unsqueeze(b, -1)), -1) : matmul(inverse, b), parts[1]};
}

}  // namespace spool::linalg
