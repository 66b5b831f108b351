// Linear systems, inverses and determinants.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>

#include "ops/linalg/matrices.hpp"
#include "ops/linalg/routines.hpp"

namespace spool::detail {

extern const Op solve_op, solve_triangular_op, cofactors_op;

namespace {

/// The solution and, like it, the cofactors have the shape of the last input.
void check_like_last_matrices(const Call& call, ResultTypes& results) {
  results.add(call.inputs.back()->shape, call.in(0).dtype);
}

void check_determinant(const Call& call, ResultTypes& results) {
  for (int i = 0; i < 3; ++i) results.add(batch_of_matrices(call.in(0).shape), call.in(0).dtype);
}

Tensor solve_broadcast(const Op& op, const Tensor& a, const Tensor& b, const LinalgAttrs& attrs) {
  const int64_t n = b.size(-2), k = b.size(-1);
  if (a.dim() == 2 && b.dim() > 2) {
    // The batch becomes more columns, so that the one matrix is factorized once.
    const Tensor rows = transposed_matrices(b);
    const Tensor x = apply_op(op, {a, transposed_matrices(flatten(rows, 0, -2))}, attrs);
    return transposed_matrices(reshape(transposed_matrices(x), rows.shape())).clone();
  }
  const Shape batch = broadcast_shapes(attrs.who, batch_of_matrices(a.shape()), batch_of_matrices(b.shape()));
  return apply_op(op, {expand(a, matrices_shape(batch, n, n)), expand(b, matrices_shape(batch, n, k))},
                  attrs);
}

Tensor inverse_for(const char* who, const Tensor& a) {
  return apply_op(solve_op, {a, expand(identity_for(a), a.shape())}, LinalgAttrs{who});
}

void solve_backward(Backward& b) {
  const Tensor sides = apply_op(solve_op, {transposed_matrices(b.input(0)), b.grad()}, b.attrs());
  if (b.wants(0)) b.set(0, -matmul(sides, transposed_matrices(b.result())));
  if (b.wants(1)) b.set(1, sides);
}

void solve_triangular_backward(Backward& b) {
  const auto& attrs = b.attrs().as<LinalgAttrs>();
  const Tensor sides = apply_op(solve_triangular_op, {transposed_matrices(b.input(0)), b.grad()},
                                LinalgAttrs{attrs.who, 1 - attrs.upper, attrs.unit_diagonal});
  if (b.wants(1)) b.set(1, sides);
  if (!b.wants(0)) return;
  const Tensor whole = -matmul(sides, transposed_matrices(b.result()));
  b.set(0, attrs.upper != 0 ? triu(whole, attrs.unit_diagonal) : tril(whole, -attrs.unit_diagonal));
}

/// A caller gets either the determinant or its logarithm, so only one has a gradient.
void determinant_backward(Backward& b) {
  const bool plain = b.grad(0).defined();
  if (!plain && !b.grad(2).defined()) return;
  const Tensor slope = plain
                           ? apply_op(cofactors_op, {b.input(0)}, b.attrs())
                           : transposed_matrices(inverse_for("the gradient of linalg::slogdet", b.input(0)));
  b.set(0, unsqueeze(unsqueeze(b.grad(plain ? 0 : 2), -1), -1) * slope);
}

void cofactors_backward(Backward& b) {
  const Tensor inverse = transposed_matrices(inverse_for("the second derivative of linalg::det", b.input(0)));
  b.set(0, sum(b.grad() * b.result(), {-2, -1}, true) * inverse -
               matmul(matmul(inverse, transposed_matrices(b.grad())), b.result()));
}

constexpr Op determinant_op{.name = "linalg::det",
                            .check = check_determinant,
                            .choose = choose_determinant,
                            .backward = determinant_backward,
                            .saves_inputs = bits(0),
                            .auxiliary_results = bits(1),
                            .can_fail = true};
const OpRegistration solve_ops{&solve_op, &solve_triangular_op, &determinant_op, &cofactors_op};

TensorList determinant_for(const char* who, const Tensor& a) {
  require_square_matrices(who, a);
  return apply_all(determinant_op, {a}, LinalgAttrs{who});
}

}  // namespace

constexpr Op solve_op{.name = "linalg::solve",
                      .check = check_like_last_matrices,
                      .choose = choose_solve,
                      .backward = solve_backward,
                      .saves_inputs = bits(0),
                      .saves_results = bits(0),
                      .can_fail = true};
constexpr Op solve_triangular_op{.name = "linalg::solve_triangular",
                                 .check = check_like_last_matrices,
                                 .choose = choose_solve_triangular,
                                 .backward = solve_triangular_backward,
                                 .saves_inputs = bits(0),
                                 .saves_results = bits(0),
                                 .can_fail = true};
constexpr Op cofactors_op{.name = "linalg::det_backward",
                          .check = check_like_last_matrices,
                          .choose = choose_cofactors,
                          .backward = cofactors_backward,
                          .saves_inputs = bits(0),
                          .saves_results = bits(0),
                          .can_fail = true};

bool check_right_sides(const char* who, const Tensor& a, const Tensor& b, bool may_be_vectors) {
  require_defined(who, b);
  if (b.dtype() != a.dtype()) fail(who, "dtypes differ: {} and {}", a.dtype(), b.dtype());
  const bool vectors = may_be_vectors && (b.dim() == 1 || b.shape() == a.shape().erased(a.dim() - 1));
  require_matrices(who, vectors && !b.is_sparse() ? unsqueeze(b, -1) : b);
  if (b.size(vectors ? -1 : -2) != a.size(-2))
    fail(who, "the right-hand side needs {} rows for {}, got {}", a.size(-2), a.shape(), b.shape());
  return vectors;
}

}  // namespace spool::detail

namespace spool::linalg {

Tensor solve(const Tensor& a, const Tensor& b) {
  const char* who = detail::solve_op.name;
  detail::require_square_matrices(who, a);
  const bool vectors = detail::check_right_sides(who, a, b);
  const Tensor x = detail::solve_broadcast(detail::solve_op, a, vectors ? unsqueeze(b, -1) : b, {who});
  return vectors ? squeeze(x, -1) : x;
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, SolveTriangularOptions options) {
  using namespace detail;
  const char* who = solve_triangular_op.name;
  require_square_matrices(who, a);
  require_matrices(who, b);
  if (!options.left) {
    if (b.size(-1) != a.size(-1))
      fail(who, "the right-hand side needs {} columns for {}, got {}", a.size(-1), a.shape(), b.shape());
    return transposed_matrices(solve_triangular(transposed_matrices(a), transposed_matrices(b),
                                                {!options.upper, true, options.unitriangular}));
  }
  check_right_sides(who, a, b, false);
  return solve_broadcast(solve_triangular_op, a, b, {who, options.upper, options.unitriangular});
}

Tensor inv(const Tensor& a) {
  detail::require_square_matrices("linalg::inv", a);
  return detail::inverse_for("linalg::inv", a);
}

Tensor det(const Tensor& a) { return detail::determinant_for("linalg::det", a)[0]; }

SlogdetResult slogdet(const Tensor& a) {
  const detail::TensorList results = detail::determinant_for("linalg::slogdet", a);
  return {results[1], results[2]};
}

}  // namespace spool::linalg
