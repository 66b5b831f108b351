// The view behind slice and select, and the settings of padding.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct SliceAttrs {
  int64_t dim;
  int64_t start;
  int64_t count;
  int64_t step;
  int64_t whole;  ///< The size of the dim that was sliced.
};
extern const Op slice_op;

/// Of "pad", for each dim of the input; a negative amount cuts. The op's inputs are x, already cut, and a
/// tensor of the padded shape that holds the constant.
struct PadAttrs {
  Shape before;
  Shape after;
};

}  // namespace spool::detail
