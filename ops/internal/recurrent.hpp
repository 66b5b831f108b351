// One direction of one recurrent layer, over a whole sequence.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

enum class Cell : int64_t { lstm, gru, tanh, relu };

constexpr int64_t gates_of(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

struct Recurred {
  Tensor output;  ///< h at each step.
  Tensor h;
  Tensor c;
};
/// `inputs` are eight: x, weight_ih, weight_hh, bias_ih, bias_hh, h, c and `live`. x has three dims, and
/// `live` is boolean [steps, batch, 1]: where it is false, the state stays and the output is 0. The biases
/// and `live` may be undefined, and c is unless the cell is an LSTM's.
Recurred recur(Cell cell, Inputs inputs, int64_t time_dim, bool reverse);

struct RecurrentAttrs {
  bool wants(size_t input) const { return (wanted >> input & 1) != 0; }

  Cell cell;
  int64_t time_dim;  ///< Of the layer's x and output. Here all but the output has the steps first.
  int64_t reverse;
  int64_t keeps;       ///< A backward pass may follow.
  int64_t wanted = 0;  ///< Of that pass: a bit for each input that needs a gradient.
};

/// How many vectors a step keeps for the backward pass. They are h before the step, and then
/// - for an LSTM, c before the step and the input, forget, cell and output gates;
/// - for a GRU, the reset, update and new gates, and the state's share of the last;
/// - otherwise h after the step.
constexpr int64_t kept_by(Cell cell) { return cell == Cell::lstm ? 6 : cell == Cell::gru ? 5 : 2; }

/// The kernels of this op and the next are for f32.
/// Inputs: as for recur(). Results: the output; what is kept, [steps, batch, kept_by * hidden] or else [0];
/// the last h; an LSTM's last c.
extern const Op recurrence_op;

/// Inputs: what was kept, weight_ih, weight_hh, x if weight_ih is wanted, the gradients of the output, h and
/// c, each of which may be absent, and live. Results: the gradients of x and of the two weights, each [0]
/// unless wanted; of the biases, as two rows for a GRU and else one for both; of h; of an LSTM's c.
extern const Op recurrence_backward_op;

}  // namespace spool::detail
