// The view behind slice and select, and the settings of padding.
#pragma once
#include <spool/ops/pad.hpp>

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
/// pad(), but with the 0-d `value` as the constant if that is defined.
Tensor pad_with(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options,
                const Tensor& value);

}  // namespace spool::detail
