// The two ops behind every recurrent layer. Their kernels are for f32.
#pragma once
#include "ops/internal/recurrent.hpp"

namespace spool::detail {

/// How many vectors a step keeps for the backward pass. They are h before the step, and then
/// - for an LSTM, c before the step and the input, forget, cell and output gates;
/// - for a GRU, the reset, update and new gates, and the state's share of the last;
/// - otherwise h after the step.
constexpr int64_t kept_by(Cell cell) { return cell == Cell::lstm ? 6 : cell == Cell::gru ? 5 : 2; }

/// Inputs: as for recur(). Results: the output; what is kept, [steps, batch, kept_by * hidden] or else [0];
/// the last h; an LSTM's last c.
extern const Op recurrence_op;
TensorList unroll_recurrence(Inputs in, const Attrs& attrs);

/// Inputs: what was kept, weight_ih, weight_hh, x if weight_ih is wanted, the gradients of the output, h and
/// c, each of which may be absent, and live. Results: the gradients of x and of the two weights, each [0]
/// unless wanted; of the biases, as two rows for a GRU and else one for both; of h; of an LSTM's c.
extern const Op recurrence_backward_op;
TensorList unroll_recurrence_backward(Inputs in, const Attrs& attrs);

}  // namespace spool::detail
