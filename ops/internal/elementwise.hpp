// What all elementwise ops share: broadcasting, strides, threads and in-place forms. An op adds one BlockFn.
#pragma once
#include "core/internal/apply.hpp"
#include "ops/internal/kernels/block_program.hpp"

namespace spool::detail {

inline constexpr size_t max_elementwise_inputs = 4;

/// One result of the broadcast shape and the last input's dtype.
void check_elementwise(const Call& call, ResultTypes& results);
/// One result of the first input's shape and dtype.
void check_like_input(const Call& call, ResultTypes& results);
/// The shape that all inputs broadcast to, for a check with another result dtype.
Shape broadcast_inputs(const Call& call);
/// Walks operands of any strides, and feeds Op::block with contiguous blocks.
void choose_elementwise(const Call& call, Kernel& kernel);

/// Completes an op that gives a name, a `block`, and its backward rule. Its settings, if any, are Parameters.
constexpr Op elementwise_op(Op op) {
  if (op.check == nullptr) op.check = check_elementwise;
  op.choose = choose_elementwise;
  op.strided = true;
  op.any_length = true;
  return op;
}

/// `target = op(inputs)` in place, for a target among the inputs, with the right history if one is needed.
Tensor apply_in_place(const Op& op, const Tensor& target, Inputs inputs, const Attrs& attrs = {});

/// A 0-d tensor with the dtype and device of `like`.
Tensor scalar_like(const Tensor& like, Number value);

/// Over `shape`, which the operand broadcasts to.
kernels::Walk walk_of(const Operand& operand, const Shape& shape);
/// Without its slots.
kernels::BlockStep step_of(const Call& call);

}  // namespace spool::detail
