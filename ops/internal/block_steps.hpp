// From operands and elementwise ops to the parts of a block program.
#pragma once
#include "core/internal/op.hpp"
#include "ops/internal/kernels/block_program.hpp"

namespace spool::detail {

/// Over `shape`, which the operand broadcasts to.
kernels::Walk walk_of(const Operand& operand, const Shape& shape);
/// Without its slots.
kernels::BlockStep step_of(const Call& call);

}  // namespace spool::detail
