// One direction of one recurrent layer, over a whole sequence.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

enum class Cell : int64_t { lstm, gru, tanh, relu };

constexpr int64_t gates_of(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

struct RecurrentAttrs {
  bool wants(size_t input) const { return (wanted >> input & 1) != 0; }

  Cell cell;
  int64_t time_dim;  ///< Of the layer's x and output. The kernels take all but the output steps first.
  int64_t reverse;
  int64_t keeps;       ///< A backward pass may follow.
  int64_t wanted = 0;  ///< Of that pass: a bit for each input that needs a gradient.
};

struct Recurred {
  Tensor output;  ///< h at each step.
  Tensor h;
  Tensor c;
};
/// `inputs` are eight: x, weight_ih, weight_hh, bias_ih, bias_hh, h, c and `live`. x has three dims, and
/// `live` is boolean [steps, batch, 1]: where it is false, the state stays and the output is 0. The biases
/// and `live` may be undefined, and c is unless the cell is an LSTM's.
Recurred recur(Cell cell, Inputs inputs, int64_t time_dim, bool reverse);

}  // namespace spool::detail
