#include <spool/eigen.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("a tensor borrows an Eigen matrix, block or vector with its strides") {
  std::vector<float> by_column{1, 4, 2, 5, 3, 6};
  Eigen::MatrixXf matrix = Eigen::Map<Eigen::MatrixXf>(by_column.data(), 2, 3);
  const Tensor whole = borrow(matrix);
  CHECK(is_close(whole, floats({1, 2, 3, 4, 5, 6}, {2, 3}), 0));
  CHECK(is_close(borrow(matrix.block(0, 1, 2, 2)), floats({2, 3, 5, 6}, {2, 2}), 0));
  CHECK(is_close(borrow(matrix.transpose()), floats(by_column, {3, 2}), 0));
  CHECK(is_close(borrow(matrix.row(1)), floats({4, 5, 6}), 0));

  borrow(matrix.row(0)).fill_(9);
  CHECK(matrix(0, 2) == 9);
  matrix(1, 0) = -1;
  CHECK(has_values(whole, {9, 9, 9, -1, 5, 6}));
  CHECK(refuses([&] { borrow(std::as_const(matrix)).fill_(0); }, {"read-only"}));
}

TEST_CASE("Eigen maps a tensor of any strides") {
  const Tensor x = floats({1, 2, 3, 4, 5, 6}, {2, 3});
  auto transposed = eigen_matrix<float>(transpose(x, 0, 1));
  CHECK(transposed.rows() == 3);
  CHECK(transposed(2, 0) == 3);
  transposed(0, 1) = 40;
  eigen_vector<float>(select(x, 1, 2))(1) = 60;
  CHECK(has_values(x, {1, 2, 3, 40, 5, 60}));
  CHECK(eigen_matrix<const float>(expand(select(x, 0, 0), {2, 3}))(1, 2) == 3);
  CHECK(borrow(transposed).strides() == Shape{1, 3});

  const Tensor halves = floats({0.5, 1.5}).to(DType::f16);
  CHECK(static_cast<float>(eigen_vector<Eigen::half>(halves)(1)) == 1.5F);

  const float fixed[] = {1, 2};
  CHECK(eigen_vector<const float>(borrow(fixed, {2}))(1) == 2);
  CHECK(refuses([&] { eigen_vector<float>(borrow(fixed, {2})); }, {"eigen_vector", "read-only"}));
  CHECK(refuses([&] { eigen_matrix<float>(x.to(DType::f64)); }, {"eigen_matrix", "f32", "f64"}));
  CHECK(refuses([&] { eigen_vector<float>(x); }, {"rank 1", "[2, 3]"}));
  CHECK(refuses([&] { eigen_matrix<float>(x.to_sparse()); }, {"to_dense()"}));
}

TEST_CASE("sparse matrices go to Eigen and back") {
  Eigen::SparseMatrix<float> by_column(2, 3);
  CHECK(sparse_csr(by_column).nnz() == 0);
  by_column.insert(1, 0) = 4;
  by_column.insert(0, 2) = 3;
  by_column.insert(1, 2) = 6;
  const Tensor x = sparse_csr(by_column);
  CHECK(x.nnz() == 3);
  CHECK(has_values(x, {0, 0, 3, 4, 0, 6}));

  const auto back = eigen_sparse<float, Eigen::ColMajor>(x.to(DType::f64));
  CHECK(back.nonZeros() == 3);
  CHECK(back.coeff(0, 2) == 3);
  CHECK(back.coeff(1, 0) == 4);

  const Tensor wide = sparse_coo(longs({0}), longs({0}), floats({1}), {1, int64_t{1} << 31});
  CHECK(refuses([&] { eigen_sparse<float, Eigen::ColMajor>(wide); }, {"eigen_sparse", "2147483648"}));
  CHECK(refuses([&] { eigen_sparse<float, Eigen::ColMajor>(ones({2, 2})); }, {"to_sparse()"}));
}
