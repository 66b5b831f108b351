// Indexing by single elements, through their row-major positions.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/compiler.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

/// Checks what take_along_dim and scatter_add both ask, and gives `dim` counted from the start.
int64_t check_along(const char* who, const Tensor& x, const Tensor& index, int64_t dim) {
  require_dense(who, x);
  require_dense(who, index);
  if (x.dim() != index.dim()) fail(who, "ranks differ: {} and an index of {}", x.shape(), index.shape());
  return wrap_dim(who, dim, x.dim());
}

/// The positions in `shape` of the elements that `index` names along `dim`. Along the other dims they cover
/// the first `covered` coordinates.
Tensor positions_along(const Shape& shape, const Shape& covered, const Tensor& index, int64_t dim) {
  Tensor positions = index.to(DType::i64);
  Tensor starts;
  Shape trailing_ones;
  int64_t stride = 1;
  for (int64_t other = shape.rank() - 1; other >= 0; stride *= shape[other--], trailing_ones.push_back(1)) {
    if (other == dim) {
      if (stride != 1) positions = positions * stride;
    } else if (covered[other] != 1) {
      const int64_t step = stride > 0 ? stride : 1;  // Without elements any step does, but arange refuses 0.
      const Tensor steps = reshape(arange(0, covered[other] * step, step).to(index.device()),
                                   trailing_ones.inserted(0, covered[other]));
      starts = starts.defined() ? starts + steps : steps;
    }
  }
  return starts.defined() ? positions + starts : positions;
}

}  // namespace

Scattering::Scattering(const char* who, const Tensor& target, int64_t along, const Tensor& index,
                       const Tensor& values)
    : x(target), source(values), dim(check_along(who, target, index, along)) {
  require_dense(who, source);
  if (x.dtype() != source.dtype()) fail(who, "dtypes differ: {} and {}", x.dtype(), source.dtype());
  const Shape shape = x.shape(), covered = index.shape(), strides = index.strides();
  if (source.dim() != x.dim()) fail(who, "ranks differ: {} and a source of {}", shape, source.shape());
  // An index that was expanded from a vector, as in graph networks, needs no position for each element.
  bool is_expanded = x.dim() > 0;
  for (int64_t other = 0; other < shape.rank(); ++other) {
    if (covered[other] > source.size(other) || (other != dim && covered[other] > shape[other])) {
      fail(who, "an index of {} must fit in the source {}, and outside dim {} in {}", covered, values.shape(),
           dim, shape);
    }
    if (covered[other] < source.size(other)) source = slice(source, other, 0, covered[other]);
    if (other != dim)
      is_expanded &=
          covered[other] == shape[other] && (shape[other] == 1 || (shape[other] > 1 && strides[other] == 0));
  }
  to = index;
  for (int64_t other = shape.rank() - 1; other >= 0 && is_expanded; --other) {
    if (other != dim) to = select(to, other, 0);
  }
  check_indices(who, to, x.dim() == 0 ? 1 : shape[dim]);
  if (is_expanded) return;
  to = flatten(positions_along(shape, covered, index, dim));
  x = flatten(x);
  source = flatten(source);
  dim = 0;
}

}  // namespace spool::detail

namespace spool {

Tensor take_along_dim(const Tensor& x, const Tensor& index, int64_t dim) {
  constexpr const char* who = "take_along_dim";
  dim = detail::check_along(who, x, index, dim);
  detail::check_indices(who, index, x.dim() == 0 ? 1 : x.size(dim));
  const Shape shape = x.shape();
  const Shape index_shape = index.shape();
  for (int64_t other = 0; other < shape.rank(); ++other) {
    if (other != dim && shape[other] != index_shape[other] && shape[other] != 1 && index_shape[other] != 1) {
      detail::fail(who, "{} and an index of {} do not broadcast outside dim {}", shape, index_shape, dim);
    }
  }
  return detail::gather_unchecked(reshape(x, {x.numel()}), detail::positions_along(shape, shape, index, dim),
                                  {0});
}

Tensor take_along_dim(const Tensor& x, const Tensor& index) {
  detail::require_defined("take_along_dim", x);
  detail::require_defined("take_along_dim", index);
  return take_along_dim(reshape(x, {x.numel()}), reshape(index, {index.numel()}), 0);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const detail::Scattering writes("scatter_add", x, dim, index, source);
  return reshape(spread_for_gather(writes.x, writes.source, writes.to, writes.dim), x.shape());
}

Tensor Tensor::gather(int64_t dim, const Tensor& index) const {
  dim = detail::check_along("gather", *this, index, dim);
  detail::check_indices("gather", index, this->dim() == 0 ? 1 : size(dim));
  for (int64_t other = 0; other < this->dim(); ++other) {
    if (other != dim && index.size(other) > size(other))
      detail::fail("gather", "an index of {} must fit in {} outside dim {}", index.shape(), shape(), dim);
  }
  return detail::gather_unchecked(flatten(), detail::positions_along(shape(), index.shape(), index, dim),
                                  {0});
}

std::vector<Tensor> unravel_index(const Tensor& indices, const Shape& shape) {
  constexpr const char* who = "unravel_index";
  detail::require_defined(who, indices);
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || !multiply_within_range(count, size)) {
      detail::fail(who, "{} has a negative size, or too many elements", shape);
    }
  }
  detail::check_indices(who, indices, count);
  std::vector<Tensor> coordinates(shape.size());
  Tensor rest = indices.to(DType::i64);
  for (int64_t dim = shape.rank() - 1; dim >= 0; --dim) {
    coordinates[static_cast<size_t>(dim)] = remainder(rest, shape[dim]);
    if (dim > 0) rest = floor_divide(rest, shape[dim]);
  }
  return coordinates;
}

}  // namespace spool
