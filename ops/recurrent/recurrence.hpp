// What must go step by step in a recurrent layer: the product with the state, and the gates.
#pragma once
#include "ops/internal/recurrent.hpp"

namespace spool::detail {

struct RecurrentAttrs {
  Cell cell;
  int64_t time_dim;  ///< Of x, the output and their gradients. All else has the steps first.
  int64_t reverse;
  int64_t keeps;  ///< A backward pass may follow.
};

/// How many vectors a step keeps for the backward pass. They are h before the step, and then
/// - for an LSTM, c before the step and the input, forget, cell and output gates;
/// - for a GRU, the reset, update and new gates, and the state's share of the last;
/// - otherwise h after the step.
constexpr int64_t kept_by(Cell cell) { return cell == Cell::lstm ? 6 : cell == Cell::gru ? 5 : 2; }

/// Inputs: the input's share of the gates, weight_hh, bias_hh, h, c, live. Results: the output; what is kept,
/// [steps, batch, kept_by * hidden] or else [0]; the last h; an LSTM's last c. The kernel is for f32.
extern const Op recurrence_op;
TensorList unroll_recurrence(Inputs in, const Attrs& attrs);

/// Inputs: what was kept, weight_hh, the gradients of the output, h and c, each of which may be absent, and
/// live. Results: the gradients of the input's share, of h, and of an LSTM's c or of a GRU's state's share.
extern const Op recurrence_backward_op;
TensorList unroll_recurrence_backward(Inputs in, const Attrs& attrs);

}  // namespace spool::detail
