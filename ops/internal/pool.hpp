// The pooling ops. All operands have four dims, and all take PoolAttrs.
#pragma once
#include "core/internal/op.hpp"
#include "ops/internal/windows.hpp"

namespace spool::detail {

enum class Averaging : int64_t {
  with_padding,  ///< Padding counts toward a window's size, but what hangs over it does not.
  without_padding,
  adaptive,  ///< The windows follow from the two sizes alone.
};

/// No window lies wholly in the padding.
struct PoolAttrs {
  Windows windows;
  Size2d image;
  Size2d result;
  Averaging averaging = Averaging::with_padding;
};

/// (image) -> (result, i32 place of each winner within its plane of the image)
extern const Op max_pool_op;
/// (result, places) -> image: zeros, with each value added at its place.
extern const Op max_unpool_op;
/// (image) -> result
extern const Op avg_pool_op;
/// (result) -> image: the adjoint of avg_pool_op.
extern const Op avg_unpool_op;

}  // namespace spool::detail
