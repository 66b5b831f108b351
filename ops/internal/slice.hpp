// The view behind slice and select.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

extern const Op slice_op;

}  // namespace spool::detail
