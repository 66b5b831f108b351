// The ops that only move or set values, for passes and back ends to recognise.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// Elementwise, from any dtype and strides to any other. Parameters: the result's DType, then the input's.
extern const Op copy_op;
inline Parameters copy_attrs(DType from, DType to) {
  return {{static_cast<double>(to), static_cast<double>(from)}};
}

struct FillAttrs {
  Shape shape;
  int64_t dtype;
  uint64_t element;  ///< The bits of one element, in its first bytes.
};
FillAttrs fill_attrs(const Shape& shape, Number value, DType dtype);
extern const Op fill_op;

/// (contiguous x) -> its bytes on the other device. It has no kernel: only a recording holds it, and a
/// device's own plan carries it out.
extern const Op transfer_op;

}  // namespace spool::detail
