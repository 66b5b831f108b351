// One direction of one recurrent layer, over a whole sequence.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct RecurrentAttrs {
  int64_t time_dim;
  int64_t reverse;
};
/// Inputs: x, weight_ih, weight_hh, bias_ih, bias_hh, h, and an LSTM's c. The biases may be absent. Results:
/// h at each step, and then the last h and c.
extern const Op lstm_op, gru_op;

}  // namespace spool::detail
