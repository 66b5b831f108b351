// The two kernel ops behind nonzero.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// Elements are counted, and their coordinates written, in blocks of this many: a multiple of 64. It only
/// sets how finely threads share the work.
inline constexpr int64_t nonzero_block = 8192;

/// Input: x. Results, all i64: one flag bit per element, 64 to a word from the lowest bit up; for each block,
/// how many flags are set in those before it; as a scalar, how many are set in all.
extern const Op flag_nonzero_op;

struct CoordinatesAttrs {
  Shape shape;  ///< Of x.
  int64_t size;
  int64_t fill;
};
/// Inputs: the three results above. Result: i64 [size, rank], the coordinates of the first flags, then
/// `fill`.
extern const Op coordinates_op;

}  // namespace spool::detail
