// Comparisons and the choice, for passes and back ends to recognise. All are elementwise.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// (a, b) of any one dtype; the result is boolean. `>` and `>=` swap the inputs.
extern const Op lt_op;
extern const Op le_op;
extern const Op eq_op;
extern const Op ne_op;

/// (boolean condition, a, b), with a and b of any one dtype.
extern const Op where_op;

}  // namespace spool::detail
