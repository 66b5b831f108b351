// The op behind interpolate, which resamples one dim.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct ResampleAttrs {
  int64_t dim;
  int64_t from;  ///< The dim's size before and after; the adjoint goes the other way.
  int64_t to;
  int64_t taps;  ///< 1 is nearest, 2 linear and 4 cubic.
  double step;   ///< Place i of the result lies at `i * step + origin` of the input.
  double origin;
  int64_t adjoint;
};
extern const Op resample_op;

}  // namespace spool::detail
