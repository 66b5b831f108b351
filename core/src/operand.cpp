#include "core/internal/operand.hpp"

#include <algorithm>

#include "core/internal/compiler.hpp"
#include "core/internal/fail.hpp"

namespace spool::detail {
namespace {

/// Leaves room to multiply by an element's size, and to add offsets.
constexpr int64_t max_elements = int64_t{1} << 56;

}  // namespace

Operand::Operand(const Shape& sizes, DType type) : shape(sizes), strides(sizes), dtype(type) {
  int64_t stride = 1;
  for (int64_t dim = rank() - 1; dim >= 0; --dim) {
    if (shape[dim] < 0) fail("shape", "sizes cannot be negative: {}", shape);
    strides[dim] = stride;
    if (!multiply_within_range(stride, std::max<int64_t>(shape[dim], 1)) || stride > max_elements) {
      fail("shape", "{} has more than 2^56 elements", shape);
    }
    numel *= shape[dim];
  }
}

Operand::Operand(const Shape& sizes, const Shape& steps, DType type) : Operand(sizes, type) {
  for (int64_t dim = 0; dim < rank() && numel > 0; ++dim)
    contiguous &= shape[dim] == 1 || steps[dim] == strides[dim];
  // Contiguous operands keep the standard strides, so that equal layouts compare equal.
  if (!contiguous) strides = steps;
}

int64_t Operand::span_bytes() const {
  if (contiguous) return numel * size_of(dtype);
  int64_t last = 0;
  for (int64_t dim = 0; dim < rank(); ++dim) last += (shape[dim] - 1) * strides[dim];
  return (last + 1) * size_of(dtype);
}

bool Operand::may_overlap_itself() const {
  if (contiguous) return false;
  for (int64_t dim = 0; dim < rank(); ++dim) {
    if (shape[dim] == 1) continue;
    int64_t reach_of_finer_dims = 0;
    for (int64_t other = 0; other < rank(); ++other) {
      if (other != dim && strides[other] <= strides[dim])
        reach_of_finer_dims += (shape[other] - 1) * strides[other];
    }
    if (strides[dim] <= reach_of_finer_dims) return true;
  }
  return false;
}

Shape broadcast_shapes(const char* who, const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  Shape result = a_is_longer ? a : b;
  const Shape& shorter = a_is_longer ? b : a;
  const int64_t lead = result.rank() - shorter.rank();
  for (int64_t dim = 0; dim < shorter.rank(); ++dim) {
    int64_t& size = result[lead + dim];
    if (size == 1) {
      size = shorter[dim];
    } else if (shorter[dim] != 1 && shorter[dim] != size) {
      fail(who, "shapes {} and {} do not broadcast", a, b);
    }
  }
  return result;
}

Shape broadcast_strides(const Operand& operand, const Shape& shape) {
  Shape strides = shape;
  const int64_t lead = shape.rank() - operand.rank();
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    strides[dim] = dim < lead || operand.shape[dim - lead] == 1 ? 0 : operand.strides[dim - lead];
  }
  return strides;
}

AroundDim::AroundDim(const Shape& shape, int64_t dim) {
  for (int64_t d = 0; d < shape.rank(); ++d) (d < dim ? outer : d == dim ? size : inner) *= shape[d];
}

}  // namespace spool::detail
