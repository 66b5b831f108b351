// A diagonal as a view, and its adjoint.
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cstdlib>

#include "ops/internal/promotion.hpp"

namespace spool {

using namespace detail;

namespace {

struct DiagonalAttrs {
  int64_t offset;
  int64_t rows_dim;
  int64_t columns_dim;
  Shape whole;  ///< The shape that the diagonal is part of.
};

Operand diagonal_view(const Operand& x, const Attrs& attrs, int64_t& start) {
  const auto& [offset, rows, columns, whole] = attrs.as<DiagonalAttrs>();
  const int64_t first_row = -std::clamp<int64_t>(offset, -whole[rows], 0);
  const int64_t first_column = std::clamp<int64_t>(offset, 0, whole[columns]);
  const int64_t later = std::max(rows, columns), earlier = std::min(rows, columns);
  Shape shape = x.shape.erased(later).erased(earlier), strides = x.strides.erased(later).erased(earlier);
  shape.push_back(std::min(whole[rows] - first_row, whole[columns] - first_column));
  strides.push_back(x.strides[rows] + x.strides[columns]);
  start = first_row * x.strides[rows] + first_column * x.strides[columns];
  return {shape, strides, x.dtype};
}
void diagonal_backward(Backward& b);
constexpr Op diagonal_op{.name = "diagonal", .view = diagonal_view, .backward = diagonal_backward};

TensorList embed_diagonal(Inputs inputs, const Attrs& attrs) {
  const Tensor whole = zeros(attrs.as<DiagonalAttrs>().whole, inputs[0].dtype(), inputs[0].device());
  apply_op(diagonal_op, {whole}, attrs).copy_(inputs[0]);
  return {whole};
}
void embed_diagonal_backward(Backward& b) { b.set(0, apply_op(diagonal_op, {b.grad()}, b.attrs())); }
constexpr Op embed_diagonal_op{
    .name = "diag", .decompose = embed_diagonal, .backward = embed_diagonal_backward, .keeps_half = true};
void diagonal_backward(Backward& b) { b.set(0, apply_op(embed_diagonal_op, {b.grad()}, b.attrs())); }

const OpRegistration diagonal_ops{&diagonal_op, &embed_diagonal_op};

}  // namespace

Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  require_dense("diagonal", x);
  const int64_t rows = wrap_dim("diagonal", dim1, x.dim()), columns = wrap_dim("diagonal", dim2, x.dim());
  if (rows == columns)
    fail("diagonal", "needs two different dims of shape {}, got {} and {}", x.shape(), dim1, dim2);
  return apply_op(diagonal_op, {x}, DiagonalAttrs{offset, rows, columns, x.shape()});
}

Tensor diag(const Tensor& x, int64_t diagonal) {
  require_dense("diag", x);
  if (x.dim() == 2) return spool::diagonal(x, diagonal).clone();
  if (x.dim() != 1) fail("diag", "needs a vector or a matrix, got shape {}", x.shape());
  const int64_t size = x.numel() + std::abs(diagonal);
  return apply_op(embed_diagonal_op, {x}, DiagonalAttrs{diagonal, 0, 1, {size, size}});
}

Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  return spool::diagonal(*this, offset, dim1, dim2);
}
Tensor Tensor::diag(int64_t diagonal) const { return spool::diag(*this, diagonal); }

}  // namespace spool
