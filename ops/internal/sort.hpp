// The one kernel behind sort, argsort and topk.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct ArgsortAttrs {
  int64_t dim;
  int64_t count;  ///< How many places to give, from the front of the order.
  int64_t descending;
};
/// From a contiguous tensor of at least one dim, the i64 places that order it along `dim`. Ties keep their
/// order, and NaN is larger than any number.
extern const Op argsort_op;

}  // namespace spool::detail
