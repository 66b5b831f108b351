// The one op whose result is on another device than its input.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// (contiguous x) -> its bytes on the other device. It has no kernel: only a recording holds it, and a
/// device's own plan carries it out.
extern const Op transfer_op;

}  // namespace spool::detail
