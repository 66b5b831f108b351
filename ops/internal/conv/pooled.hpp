// A convolution's gradients straight from that of the max pool behind it. Only the pool's winners have a
// gradient, so behind a 2 x 2 pool three quarters of the products are with zero, and these ops leave them
// out. They are for the CPU's plans: f32, one group, ConvAttrs, and no backward rule.
#pragma once
#include "ops/internal/conv.hpp"

namespace spool::detail {

/// (pooled gradient, places, weight) -> image
extern const Op pooled_input_grad_op;
/// (pooled gradient, places, image) -> weight
extern const Op pooled_weight_grad_op;

/// Whether `op`, one of the two, applies and beats the dense kernel.
bool pooled_is_faster(const Op& op, const ConvAttrs& attrs, int64_t channels, const Operand& pooled);

}  // namespace spool::detail
