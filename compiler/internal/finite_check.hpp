#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// Fails if its contiguous f32 or f64 input holds a NaN or an infinity. A step that it stops is skipped, not
/// refused.
extern const Op check_finite_op;

void check_finite(const Tensor& gradient);

}  // namespace spool::detail
