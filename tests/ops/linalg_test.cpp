// What the table and the comparisons with PyTorch leave out: bad, extreme and large matrices.
#include <spool/spool.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {

TEST_CASE("linalg: a bad matrix is named with its place in the batch") {
  using namespace linalg;
  const Tensor dependent = reshape(arange(1.0, 10.0), {3, 3});
  const Tensor batch = stack({eye(3), eye(3), dependent, zeros({3, 3})});
  for (const int workers : {1, 3}) {
    const ForcedWorkers forced(workers);
    CHECK(refuses([&] { solve(batch, ones({3})); }, {"linalg::solve", "singular", "element 2"}));
    CHECK(refuses([&] { inv(batch); }, {"linalg::inv", "singular", "element 2"}));
    CHECK(refuses([&] { solve_triangular(batch, eye(3), {.upper = true}); }, {"singular", "element 3"}));
    CHECK(refuses([&] { cholesky(batch); }, {"linalg::cholesky", "not positive definite", "element 2"}));
    CHECK(refuses([&] { svdvals(batch / batch); }, {"linalg::svdvals", "NaN", "element 0"}));
    CHECK(refuses([&] { eigvalsh(batch / batch); }, {"linalg::eigvalsh", "NaN", "element 0"}));
  }
  const auto step = compile([](const Tensor& a) { return inv(a); });
  CHECK(is_close(step(2 * eye(3)), eye(3) / 2));
  CHECK(refuses([&] { step(dependent); }, {"linalg::inv", "singular"}));
}

TEST_CASE("linalg: a singular matrix has a determinant, with its cofactors as the gradient") {
  const Tensor a = floats({1, 2, 2, 4}, {2, 2}).requires_grad_();
  CHECK(has_values(linalg::det(a), {0}));
  CHECK(has_values(grad(linalg::det(a), {a})[0], {4, -2, -2, 1}, 1e-6));
  CHECK(has_values(linalg::slogdet(a).sign, {0}));
  CHECK(linalg::slogdet(a).logabsdet.item<double>() == -HUGE_VAL);
}

TEST_CASE("linalg: matrices without elements") {
  using namespace linalg;
  const Tensor nothing = zeros({2, 0, 0}).requires_grad_();
  for (const Tensor& result : {inv(nothing), cholesky(nothing), eigh(nothing).eigenvectors, qr(nothing).Q,
                               svd(nothing).U, solve_triangular(nothing, nothing, {.upper = false})}) {
    CHECK(result.shape() == nothing.shape());
    CHECK(grad(sum(result), {nothing})[0].shape() == nothing.shape());
  }
  CHECK(has_values(det(nothing), {1, 1}));
  CHECK(is_close(svd(zeros({3, 0})).U, eye(3)));
  CHECK(svd(zeros({3, 0}), {.full_matrices = false}).U.shape() == Shape{3, 0});
  CHECK(qr(zeros({0, 3})).R.shape() == Shape{0, 3});
  CHECK(has_values(lstsq(zeros({0, 2}), zeros({0})).solution, {0, 0}));
}

TEST_CASE("linalg: bad scaling is not singularity") {
  const Tensor a = eye(4, DType::f64) * tensor({1e200, 1e200, 1e-200, 1e-200});
  CHECK(is_close(matmul(linalg::inv(a), a), eye(4), 1e-12));
  CHECK(has_values(linalg::det(a), {1}, 1e-12));
  CHECK(has_values(slice(linalg::svdvals(a), 0, 0, 2), {1e200, 1e200}, 1e-12));
}

TEST_CASE("linalg: matrices that are large enough for the blocked algorithms") {
  using namespace linalg;
  manual_seed(1);
  const Tensor a = randn({67, 51}, DType::f64), gram = matmul(transpose(a, 0, 1), a);
  CHECK(is_close(matmul(gram, inv(gram)), eye(51), 1e-10));
  const Tensor l = cholesky(gram);
  CHECK(is_close(linear(l, l), gram, 1e-10));
  const auto [q, r] = qr(a);
  CHECK(is_close(matmul(q, r), a, 1e-10));
  const auto [u, s, vh] = svd(a);
  CHECK(is_close(linear(u, u), eye(67), 1e-10));
  CHECK(is_close(matmul(slice(u, 1, 0, 51) * s, vh), a, 1e-10));
  const auto [values, vectors] = eigh(gram);
  CHECK(is_close(matmul(gram, vectors), vectors * values, 1e-10));
}

}  // namespace spool::test
