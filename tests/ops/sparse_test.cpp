#include <spool/autograd/grad.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/embedding.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sparse.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "ops/internal/sparse/dispatch.hpp"
#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

namespace {

/// Small integers, so that sums are exact in any order. Rows differ in density, and some are empty.
Tensor mostly_zero(const Shape& shape, double density) {
  const Tensor row_density = relu(rand({shape[0], 1}) * 3 - 1) * density;
  return where(rand(shape) < row_density, randint(-4, 5, shape).to(DType::f32), 0);
}

/// Equal to `dense`, and with arrays that sparse_csr() accepts.
Verdict is_csr_of(const Tensor& x, const Tensor& dense) {
  const auto [row_ptr, cols, values] = csr_arrays(x);
  return is_close(sparse_csr(row_ptr, cols, values, x.shape()).to_dense(), dense, 0);
}

/// [[1, 0, -2], [0, 0, 0], [0, 3, 0]]
Tensor small() { return sparse_csr(longs({0, 2, 2, 3}), longs({0, 2, 1}), floats({1, -2, 3}), {3, 3}); }

}  // namespace

TEST_CASE("sparse kernels equal the dense ones, on any number of threads") {
  manual_seed(11);
  for (int trial = 0; trial < 90; ++trial) {
    CAPTURE(trial);
    const ForcedWorkers workers(1 + trial % 7);
    const auto size = [](int64_t limit) { return randint(1, limit, {}).item<int64_t>(); };
    const Shape shape{size(24), size(70)};
    const DType dtype = trial % 4 == 0 ? DType::f64 : DType::f32;
    const double densities[] = {0, 0.02, 0.1, 0.5, 2};
    const Tensor a = mostly_zero(shape, densities[trial % 5]).to(dtype);
    const Tensor b = mostly_zero(shape, densities[trial / 5 % 5]).to(dtype);
    const Tensor x = a.to_sparse();
    const Tensor y = b.to_sparse();
    CHECK(is_csr_of(x, a));
    CHECK(x.nnz() == a.nnz());

    const Tensor passed = relu_backward(a, b);
    for (const Tensor& result : {relu_backward(a, y), relu_backward(x, b), relu_backward(x, y),
                                 relu_backward(x, sparse_mask(b, x))}) {
      CHECK(is_csr_of(result, passed));
      CHECK(result.nnz() == passed.nnz());
    }
    CHECK(is_csr_of(x + y, a + b));
    CHECK((x + y).nnz() == logical_or(a, b).nnz());
    CHECK(is_csr_of(x * y, a * b));
    CHECK((x * y).nnz() == (a * b).nnz());
    CHECK(is_csr_of(sparse_mask(x, y), where(ne(b, 0), a, 0)));
    CHECK(is_csr_of(transpose(x, 0, 1), transpose(a, 0, 1)));
    CHECK(is_csr_of(linear(x, y), linear(a, b)));
    const Tensor rows = randint(0, shape[0], {size(30)});
    CHECK(is_csr_of(gather(x, rows), gather(a, rows)));
    CHECK(is_close(sum(x), sum(a), 0));
    CHECK(is_close(sum(x, trial % 2), sum(a, trial % 2), 0));

    const int64_t width = size(150);
    const Tensor seed = randint(-4, 5, {shape[0], width}).to(dtype);
    const Tensor weight = randint(-4, 5, {shape[1], width}).to(dtype).requires_grad_();
    const Tensor expected = grad(sum(matmul(a, weight) * seed), {weight})[0];
    CHECK(is_close(matmul(x, weight), matmul(a, weight), 0));
    CHECK(is_close(grad(sum(matmul(x, weight) * seed), {weight})[0], expected, 0));
    const Tensor by_column = transpose(weight.detach(), 0, 1).contiguous().requires_grad_();
    CHECK(is_close(linear(x, by_column), matmul(a, weight), 0));
    CHECK(is_close(grad(sum(linear(x, by_column) * seed), {by_column})[0], transpose(expected, 0, 1), 0));
  }
}

TEST_CASE("duplicate coordinates are summed before relu sees them") {
  const Tensor x = sparse_coo(longs({1, 0, 1}), longs({1, 0, 1}), floats({3, 7, -5}), {2, 2});
  CHECK(x.nnz() == 2);
  CHECK(has_values(relu(x), {7, 0, 0, 0}));
}

TEST_CASE("coordinates are sorted in a matrix of any width") {
  const int64_t far = int64_t{1} << 40;
  const auto [row_ptr, cols, values] = csr_arrays(
      sparse_coo(longs({1, 1, 0, 1}), longs({far, 5, far, far - 1}), floats({1, 2, 3, 4}), {2, far + 1}));
  CHECK(has_values(row_ptr, {0, 1, 4}));
  CHECK(same_bits(cols, longs({far, 5, far - 1, far})));
  CHECK(has_values(values, {3, 2, 4, 1}));
}

TEST_CASE("sparse relu_backward with an empty operand is an empty CSR") {
  const Tensor none = zeros({3, 3}).to_sparse();
  for (const Tensor& other : {small(), ones({3, 3})}) {
    for (const Tensor& result : {relu_backward(none, other), relu_backward(other, none)}) {
      CHECK(is_csr(result));
      CHECK(result.nnz() == 0);
    }
  }
}

TEST_CASE("sparse relu_backward chooses, and stores no zero") {
  const Tensor x = floats({-1, NAN, 2, 3, 4}, {1, 5});
  const Tensor stored = sparse_mask(floats({NAN, 1, NAN, 0, 5}, {1, 5}), x.to_sparse());
  for (const Tensor& result : {relu_backward(x, stored), relu_backward(x.to_sparse(), stored),
                               relu_backward(x.to_sparse(), stored.to_dense())}) {
    CHECK(has_values(result, {0, 0, NAN, 0, 5}));
    CHECK(result.nnz() == 2);
  }
}

TEST_CASE("sparse tensors hold any dtype") {
  CHECK(floats({0, -0.0F, NAN, 1e-45F}, {2, 2}).to_sparse().nnz() == 2);
  for (const DType dtype :
       {DType::f16, DType::bf16, DType::i8, DType::u8, DType::i32, DType::i64, DType::boolean}) {
    const Tensor dense = floats({0, 100, 0, 3, 100, 0}, {2, 3}).to(dtype);
    const Tensor x = dense.to_sparse();
    CHECK(x.nnz() == 3);
    CHECK(same_bits(x.to_dense(), dense));
    CHECK(same_bits((x + x.to(DType::f32).to(dtype)).to_dense(), dense + dense));
    CHECK(same_bits(sum(x, 0), sum(dense, 0)));
  }
}

TEST_CASE("a sparse tensor is out of reach of the arrays that it was made from") {
  const Tensor cols = longs({1});
  const Tensor x = sparse_csr(longs({0, 1}), cols, floats({4}), {1, 2});
  cols.fill_(99);
  csr_arrays(x).cols.fill_(99);
  CHECK(has_values(x, {0, 4}));
}

TEST_CASE("an op without a sparse kernel names to_dense()") {
  const Tensor x = small();
  CHECK(refuses([&] { exp(x); }, {"exp", "to_dense()"}));
  CHECK(refuses([&] { x + 1; }, {"add", "to_dense()"}));
  CHECK(refuses([&] { x + ones({3}); }, {"add", "to_dense()"}));
  CHECK(refuses([&] { ones({3, 3}) / x; }, {"div", "to_dense()"}));
  CHECK(refuses([&] { relu6(x, 1, 6); }, {"to_dense()"}));
  CHECK(refuses([&] { reshape(x, {9}); }, {"to_dense()"}));
  CHECK(has_values(relu6(x, -1, 2), {1, 0, -1, 0, 0, 0, 0, 2, 0}));
}

TEST_CASE("compact picks the layout by density") {
  CHECK(is_csr(compact(eye(100))));
  CHECK_FALSE(compact(ones({4, 4}).to_sparse()).is_sparse());
  CHECK_FALSE(compact(zeros({4})).is_sparse());
  CHECK(is_csr(compact(eye(2), 0.5)));
  CHECK(refuses([] { compact(eye(2), NAN); }, {"compact", "max_density"}));
}

TEST_CASE("sparse products take vectors and batches") {
  const Tensor x = small();
  for (const Tensor& other : {arange(3.0), reshape(arange(54.0), {2, 3, 3, 3})}) {
    CHECK(is_close(matmul(x, other), matmul(x.to_dense(), other), 0));
    CHECK(is_close(matmul(other, x), matmul(other, x.to_dense()), 0));
  }
}

TEST_CASE("the gradient of a sparse leaf lies within its pattern") {
  const Tensor other = reshape(arange(1.0, 10.0), {3, 3});
  const std::function<Tensor(const Tensor&, const Tensor&)> formulas[] = {
      [](const Tensor& x, const Tensor& y) { return x + y; },
      [](const Tensor& x, const Tensor& y) { return relu(x * y) - x; },
      [](const Tensor& x, const Tensor& y) { return matmul(x, y); },
      [](const Tensor& x, const Tensor& y) { return linear(y, transpose(x, 0, 1)); },
      [](const Tensor& x, const Tensor& y) { return relu_backward(y, x); },
      [](const Tensor& x, const Tensor& /*y*/) { return matmul(x, x); }};
  for (const auto& formula : formulas) {
    for (const Tensor& y : {other, other.to_sparse()}) {
      const Tensor x = small().requires_grad_();
      const Tensor dense = small().to_dense().requires_grad_();
      formula(x, y).backward(other);
      formula(dense, other).backward(other);
      CHECK(x.grad().nnz() <= x.nnz());
      CHECK(is_csr_of(x.grad(), where(ne(dense, 0), dense.grad(), 0)));
    }
  }
}

TEST_CASE("a sparse leaf is updated in place, within its pattern") {
  const Tensor x = small().requires_grad_();
  sum(relu(x)).backward();
  CHECK(refuses([&] { x += x.grad(); }, {"add_", "leaf"}));
  const NoGrad no_grad;
  x -= 0.5 * x.grad();
  x += x;
  CHECK(refuses([&] { x += eye(3).to_sparse(); }, {"add_", "2 entries lie outside"}));
  CHECK(refuses([&] { x += eye(3); }, {"add_", "sparse_mask()"}));
  CHECK(has_values(x, {1, 0, -4, 0, 0, 0, 0, 5, 0}));
}

TEST_CASE("a CSR gradient passes through a dense relu, and reaches a dense leaf as dense") {
  const Tensor x = floats({1, 1, -1, 1, 1, 1, 1, 2, 1}, {3, 3}).requires_grad_();
  sum(relu(x) * small()).backward();
  CHECK_FALSE(x.grad().is_sparse());
  CHECK(has_values(x.grad(), {1, 0, 0, 0, 0, 0, 0, 3, 0}));
}

TEST_CASE("a sparse gradient that is zero by chance keeps its derivative") {
  const Tensor x = floats({2}, {1, 1}).requires_grad_();
  const Tensor error = relu(x.to_sparse()).to_dense() - 2;
  const Tensor slope = grad(sum(error * error), {x}, {.create_graph = true})[0];
  CHECK(has_values(grad(sum(slope), {x})[0], {2}));
}

TEST_CASE("a weight behind a sparse input gets only the slices that were used") {
  const Tensor x = sparse_coo(longs({0, 1, 1}), longs({900, 7, 900}), floats({1, 2, 3}), {2, 1000});
  const Tensor by_row = zeros({1000, 2}).requires_grad_();
  const Tensor by_column = zeros({2, 1000}).requires_grad_();
  (matmul(x, by_row) + linear(x, by_column)).backward(floats({1, 2, 10, 20}, {2, 2}));
  for (const Tensor& weight : {by_row, by_column}) {
    const auto [dim, indices, values] = sparse_slices(weight.grad());
    CHECK(weight.size(dim) == 1000);
    CHECK(has_values(indices, {7, 900}));
    CHECK(has_values(values, {20, 40, 31, 62}));
    CHECK(weight.grad().nnz() == 4);
    CHECK(has_values(detail::sparse::sum_of_squares(weight.grad()), {400 + 1600 + 961 + 3844}));
  }
}

TEST_CASE("sliced gradients add to each other and to dense ones, in any order") {
  const Tensor weight = reshape(arange(9.0), {3, 3}).requires_grad_();
  const auto loss = [&](int kind, bool sparse) {
    const Tensor x = sparse ? small() : small().to_dense();
    const Tensor terms[] = {embedding(weight, longs({2, 1, 2}), {.sparse_grad = sparse}),
                            matmul(slice(x, 0, 0, 1), weight), linear(x, relu(weight)), linear(x, weight),
                            weight};
    return sum(square(terms[kind]));
  };
  for (int pair = 0; pair < 25; ++pair) {
    CAPTURE(pair);
    const Tensor expected = grad(loss(pair / 5, false) + loss(pair % 5, false), {weight})[0];
    CHECK(is_close(grad(loss(pair / 5, true) + loss(pair % 5, true), {weight})[0], expected, 0));
    weight.set_grad({});
    loss(pair / 5, true).backward();
    loss(pair % 5, true).backward();
    CHECK(is_close(weight.grad(), expected, 0));
    if (pair / 5 < 2 && pair % 5 < 2) CHECK(weight.grad().is_sparse());
  }
}

TEST_CASE("sliced tensors of any rank add into any strides") {
  const Tensor rows = reshape(arange(24.0), {2, 2, 3, 2});
  const Tensor x = detail::sparse::rows_gradient({4, 2, 3, 2}, longs({3, 1}), rows);
  const Tensor expected = spread_for_gather(zeros(x.shape()), rows, longs({3, 1}));
  const Tensor target = permute(ones({2, 3, 2, 4}), {3, 2, 1, 0});
  target += x;
  CHECK(is_close(target, expected + 1, 0));
  CHECK(is_close(x * target, expected * target, 0));
  CHECK(is_close(sum(x, {0, 2}), sum(expected, {0, 2}), 0));
}
