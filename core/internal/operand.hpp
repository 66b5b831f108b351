// What an op may know about a tensor when it checks its inputs and chooses a kernel: all but the values.
#pragma once
#include <spool/core/dtype.hpp>
#include <spool/core/shape.hpp>

namespace spool::detail {

struct Operand {
  Operand() = default;
  /// Row-major. Refuses negative sizes, and a product too large to address.
  Operand(const Shape& sizes, DType type);
  Operand(const Shape& sizes, const Shape& steps, DType type);

  int64_t rank() const { return shape.rank(); }
  /// From the first element to the end of the last.
  int64_t span_bytes() const;
  /// Whether two indices may name one element, as after expand().
  bool may_overlap_itself() const;
  bool operator==(const Operand&) const = default;

  Shape shape;
  Shape strides;  ///< In elements, never negative. That of a dim of size 1 means nothing.
  int64_t numel = 1;
  DType dtype = DType::f32;
  bool contiguous = true;
};

/// The shape that both broadcast to.
Shape broadcast_shapes(const char* who, const Shape& a, const Shape& b);
/// The strides of `operand` as seen from `shape`, which it broadcasts to: 0 where it repeats.
Shape broadcast_strides(const Operand& operand, const Shape& shape);

/// A shape seen as [outer, size, inner] around one dim.
struct AroundDim {
  AroundDim(const Shape& shape, int64_t dim);
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

}  // namespace spool::detail
