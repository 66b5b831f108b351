#include <spool/nn/init.hpp>
#include <spool/nn/recurrent.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "nn/modules/option_checks.hpp"
#include "ops/internal/recurrent.hpp"

namespace spool::nn {

using detail::fail;

namespace {

/// A GRU leaves `c` undefined.
using State = LSTMState;
using Stack = std::vector<RecurrentWeights>;

struct Kind {
  const char* name;
  int64_t gates;
  bool has_c;
  const detail::Op& op;
};
constexpr Kind lstm{"LSTM", 4, true, detail::lstm_op};
constexpr Kind lstm_cell{"LSTMCell", 4, true, detail::lstm_op};
constexpr Kind gru{"GRU", 3, false, detail::gru_op};
constexpr Kind gru_cell{"GRUCell", 3, false, detail::gru_op};

RecurrentWeights make_weights(const Kind& kind, int64_t input_size, int64_t hidden_size, bool bias) {
  detail::require_at_least(kind.name, "input_size", input_size, 1);
  detail::require_at_least(kind.name, "hidden_size", hidden_size, 1);
  const int64_t rows = kind.gates * hidden_size;
  const auto make_bias = [&] { return bias ? init::default_parameter({rows}, hidden_size) : Tensor(); };
  return {init::default_parameter({rows, input_size}, hidden_size),
          init::default_parameter({rows, hidden_size}, hidden_size), make_bias(), make_bias()};
}

size_t directions_of(const RecurrentOptions& options) { return options.bidirectional ? 2 : 1; }

Stack make_stack(const Kind& kind, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options) {
  detail::require_at_least(kind.name, "num_layers", options.num_layers, 1);
  detail::require_probability(kind.name, "dropout", options.dropout);
  const auto directions = static_cast<int64_t>(directions_of(options));
  Stack stack;
  for (int64_t i = 0; i < options.num_layers * directions; ++i) {
    stack.push_back(make_weights(kind, i < directions ? input_size : directions * hidden_size, hidden_size,
                                 options.bias));
  }
  return stack;
}

void show(Members& members, RecurrentWeights& weights, const std::string& suffix) {
  members.parameter("weight_ih" + suffix, weights.weight_ih);
  members.parameter("weight_hh" + suffix, weights.weight_hh);
  members.parameter("bias_ih" + suffix, weights.bias_ih);
  members.parameter("bias_hh" + suffix, weights.bias_hh);
}

void show(Members& members, Stack& stack, const RecurrentOptions& options) {
  const size_t directions = directions_of(options);
  for (size_t i = 0; i < stack.size(); ++i) {
    show(members, stack[i], fmt::format("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : ""));
  }
}

std::string describe_recurrent(const RecurrentWeights& weights, const RecurrentOptions& options = {}) {
  std::string text = fmt::format("{}, {}", weights.weight_ih.size(1), weights.weight_hh.size(1));
  if (options.num_layers > 1) text += fmt::format(", num_layers={}", options.num_layers);
  if (!weights.bias_ih.defined()) text += ", bias=false";
  if (options.batch_first) text += ", batch_first=true";
  if (options.dropout > 0) text += fmt::format(", dropout={}", options.dropout);
  if (options.bidirectional) text += ", bidirectional=true";
  return text;
}

void check_input(const Kind& kind, const RecurrentWeights& weights, const Tensor& x, int64_t batched_rank) {
  const int64_t input_size = weights.weight_ih.size(1);
  if (x.dim() < batched_rank - 1 || x.dim() > batched_rank || x.size(-1) != input_size) {
    fail(kind.name, "the input needs {} or {} dims, the last of size {}; got shape {}", batched_rank - 1,
         batched_rank, input_size, x.shape());
  }
  if (x.dtype() != weights.weight_ih.dtype()) {
    fail(kind.name, "the input is {}, but the weights are {}", x.dtype(), weights.weight_ih.dtype());
  }
}

/// Checks the state that was given, or makes one of zeros.
State starting_state(const Kind& kind, const State& given, const Shape& shape, const Tensor& x) {
  const auto part = [&](const char* name, const Tensor& tensor) {
    if (!tensor.defined()) return zeros(shape, x.dtype(), x.device());
    if (tensor.shape() != shape || tensor.dtype() != x.dtype()) {
      fail(kind.name, "{} must be {} {}, got {} {}", name, x.dtype(), shape, tensor.dtype(), tensor.shape());
    }
    return tensor;
  };
  return {part("h", given.h), kind.has_c ? part("c", given.c) : Tensor()};
}

/// Moves `state` through all steps, and gives h at each.
Tensor run_direction(const Kind& kind, const RecurrentWeights& w, const Tensor& x, int64_t time_dim,
                     bool reverse, State& state) {
  const detail::TensorList results =
      detail::apply_all(kind.op, {x, w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh, state.h, state.c},
                        detail::RecurrentAttrs{time_dim, reverse ? 1 : 0});
  state = {results[1], results[2]};
  return results[0];
}

State run_cell(const Kind& kind, const RecurrentWeights& weights, const Tensor& x, const State& given) {
  check_input(kind, weights, x, 2);
  State state = starting_state(kind, given, x.shape().replaced(x.dim() - 1, weights.weight_hh.size(1)), x);
  run_direction(kind, weights, unsqueeze(x, 0), 0, false, state);
  return state;
}

LSTMResult run_stack(const Kind& kind, const Stack& weights, const RecurrentOptions& options, bool training,
                     Tensor x, const State& given) {
  check_input(kind, weights.at(0), x, 3);
  const int64_t time_dim = options.batch_first && x.dim() == 3 ? 1 : 0;
  if (x.size(time_dim) == 0) fail(kind.name, "the input has no steps: {}", x.shape());
  const Shape state_shape = x.shape()
                                .replaced(x.dim() - 1, weights[0].weight_hh.size(1))
                                .erased(time_dim)
                                .inserted(0, static_cast<int64_t>(weights.size()));
  const State start = starting_state(kind, given, state_shape, x);
  std::vector<Tensor> h = unbind(start.h);
  std::vector<Tensor> c = kind.has_c ? unbind(start.c) : std::vector<Tensor>(h.size());

  const size_t directions = directions_of(options);
  for (size_t first = 0; first < weights.size(); first += directions) {
    if (first > 0) x = dropout(x, options.dropout, training);
    std::vector<Tensor> outputs;
    for (size_t i = first; i < first + directions; ++i) {
      State state{h.at(i), c.at(i)};
      outputs.push_back(run_direction(kind, weights[i], x, time_dim, i > first, state));
      h[i] = state.h;
      c[i] = state.c;
    }
    x = directions == 1 ? outputs[0] : cat(outputs, -1);
  }
  return {x, {stack(h), kind.has_c ? stack(c) : Tensor()}};
}

}  // namespace

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, CellOptions options)
    : RecurrentWeights(make_weights(lstm_cell, input_size, hidden_size, options.bias)) {}
LSTMState LSTMCell::forward(const Tensor& x, const LSTMState& state) const {
  return run_cell(lstm_cell, *this, x, state);
}
void LSTMCell::members(Members& members) { show(members, *this, ""); }
std::string LSTMCell::settings() const { return describe_recurrent(*this); }

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, CellOptions options)
    : RecurrentWeights(make_weights(gru_cell, input_size, hidden_size, options.bias)) {}
Tensor GRUCell::forward(const Tensor& x, const Tensor& h) const {
  return run_cell(gru_cell, *this, x, {h, {}}).h;
}
void GRUCell::members(Members& members) { show(members, *this, ""); }
std::string GRUCell::settings() const { return describe_recurrent(*this); }

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : weights(make_stack(lstm, input_size, hidden_size, options)), options_(options) {}
LSTMResult LSTM::forward(const Tensor& x, const LSTMState& state) const {
  return run_stack(lstm, weights, options_, options_.dropout > 0 && is_training(), x, state);
}
void LSTM::members(Members& members) { show(members, weights, options_); }
std::string LSTM::settings() const { return describe_recurrent(weights.at(0), options_); }

GRU::GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : weights(make_stack(gru, input_size, hidden_size, options)), options_(options) {}
GRUResult GRU::forward(const Tensor& x, const Tensor& h) const {
  const auto [output, state] =
      run_stack(gru, weights, options_, options_.dropout > 0 && is_training(), x, {h, {}});
  return {output, state.h};
}
void GRU::members(Members& members) { show(members, weights, options_); }
std::string GRU::settings() const { return describe_recurrent(weights.at(0), options_); }

}  // namespace spool::nn
