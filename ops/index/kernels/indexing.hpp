// Kernels that move or add up slices by index. The indices have been checked.
#pragma once
#include <spool/core/dtype.hpp>

#include <cstddef>

namespace spool::kernels {

/// i32 or i64 values. One well-predicted branch costs less than a second copy of every kernel.
struct IndexList {
  int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(values)[i] : static_cast<const int32_t*>(values)[i];
  }
  const void* values;
  bool wide;
};

/// From x [outer, size, inner] to a contiguous [outer, count, inner]. Strides are in elements.
struct GatherPlan {
  int64_t count;
  int64_t inner;
  int64_t outer_stride;
  int64_t slot_stride;
  int64_t inner_stride;
  int64_t skipped;       ///< This index gives zeros.
  bool streams = false;  ///< Slices are written with stream_bytes().
};
/// Fills slots [begin, end) of the result's outer * count.
using GatherFn = void (*)(const GatherPlan& plan, const void* x, IndexList index, void* out, int64_t begin,
                          int64_t end);
GatherFn gather_kernel(DType dtype);

/// From collection [outer, collection_size, inner] into x [outer, size, inner], both contiguous.
struct SpreadPlan {
  int64_t count;
  int64_t run;
  int64_t size;
  int64_t collection_size;
  int64_t inner;
  int64_t skipped;  ///< Nothing is written for this value of `to`.
};
/// Makes the writes that fall in slots [begin, end) of x's outer * size, in the order of the indices. Without
/// values in `from`, it counts from 0.
using SpreadFn = void (*)(const SpreadPlan& plan, void* x, const void* collection, IndexList to,
                          IndexList from, int64_t begin, int64_t end);
/// f16 and bf16 cannot `accumulate`.
SpreadFn spread_kernel(DType dtype, bool accumulate);

}  // namespace spool::kernels
