#include <spool/nn/init.hpp>
#include <spool/nn/recurrent.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "nn/modules/option_checks.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/recurrent.hpp"

namespace spool::nn {

using detail::Cell;
using detail::fail;

namespace {

/// Only an LSTM defines `c`.
using State = LSTMState;
using Stack = std::vector<RecurrentWeights>;

struct Kind {
  bool has_c() const { return cell == Cell::lstm; }
  const char* name;
  Cell cell;
};
constexpr Kind lstm{"LSTM", Cell::lstm};
constexpr Kind lstm_cell{"LSTMCell", Cell::lstm};
constexpr Kind gru{"GRU", Cell::gru};
constexpr Kind gru_cell{"GRUCell", Cell::gru};
Kind rnn_with(RNNNonlinearity nonlinearity) {
  return {"RNN", nonlinearity == RNNNonlinearity::relu ? Cell::relu : Cell::tanh};
}

RecurrentWeights make_weights(const Kind& kind, int64_t input_size, int64_t hidden_size, bool bias) {
  detail::require_at_least(kind.name, "input_size", input_size, 1);
  detail::require_at_least(kind.name, "hidden_size", hidden_size, 1);
  const int64_t rows = detail::gates_of(kind.cell) * hidden_size;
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

void require_type(const Kind& kind, const char* name, const Tensor& tensor, const Shape& shape, DType dtype) {
  if (tensor.shape() != shape || tensor.dtype() != dtype) {
    fail(kind.name, "{} must be {} {}, got {} {}", name, dtype, shape, tensor.dtype(), tensor.shape());
  }
}

/// The weights are public, and so may have been replaced.
void check_weights(const Kind& kind, const RecurrentWeights& w, const Tensor& x, int64_t hidden_size) {
  const int64_t rows = detail::gates_of(kind.cell) * hidden_size;
  require_type(kind, "weight_ih", w.weight_ih, {rows, x.size(-1)}, x.dtype());
  require_type(kind, "weight_hh", w.weight_hh, {rows, hidden_size}, x.dtype());
  if (w.bias_ih.defined()) require_type(kind, "bias_ih", w.bias_ih, {rows}, x.dtype());
  if (w.bias_hh.defined()) require_type(kind, "bias_hh", w.bias_hh, {rows}, x.dtype());
}

/// Checks the state that was given, or makes one of zeros.
State starting_state(const Kind& kind, const State& given, const Shape& shape, const Tensor& x) {
  const auto part = [&](const char* name, const Tensor& tensor) {
    if (!tensor.defined()) return zeros(shape, x.dtype(), x.device());
    require_type(kind, name, tensor, shape, x.dtype());
    return tensor;
  };
  return {part("h", given.h), kind.has_c() ? part("c", given.c) : Tensor()};
}

/// Which rows take part in each step, as boolean [steps, batch, 1].
Tensor live_steps(const Kind& kind, const Tensor& lengths, const Tensor& x, int64_t time_dim) {
  const Shape batch = x.shape().erased(x.dim() - 1).erased(time_dim);
  if (lengths.shape() != batch || (lengths.dtype() != DType::i32 && lengths.dtype() != DType::i64)) {
    fail(kind.name, "the lengths must be i32 or i64 {}, got {} {}", batch, lengths.dtype(), lengths.shape());
  }
  const int64_t steps = x.size(time_dim);
  detail::apply_op(detail::check_range_op, {lengths},
                   detail::RangeAttrs{kind.name, "length {} is out of range for {} steps", steps, 0, 0, 0});
  return reshape(arange(steps).to(x.device()), {steps, 1, 1}) <
         reshape(lengths.to(x.device()), {batch.numel(), 1});
}

/// Moves `state` through all steps, and gives h at each.
Tensor run_direction(const Kind& kind, const RecurrentWeights& w, const Tensor& x, int64_t time_dim,
                     bool reverse, State& state, const Tensor& live = {}) {
  check_weights(kind, w, x, state.h.size(-1));
  const bool batched = x.dim() == 3;
  const auto with_batch = [&](const Tensor& t) { return batched || !t.defined() ? t : unsqueeze(t, -2); };
  const auto as_given = [&](const Tensor& t) { return batched || !t.defined() ? t : squeeze(t, -2); };
  const auto [output, h, c] =
      detail::recur(kind.cell,
                    {with_batch(x), w.weight_ih.to_dense(), w.weight_hh.to_dense(), w.bias_ih, w.bias_hh,
                     with_batch(state.h), with_batch(state.c), live},
                    time_dim, reverse);
  state = {as_given(h), as_given(c)};
  return as_given(output);
}

State run_cell(const Kind& kind, const RecurrentWeights& weights, const Tensor& x, const State& given) {
  check_input(kind, weights, x, 2);
  State state = starting_state(kind, given, x.shape().replaced(x.dim() - 1, weights.weight_hh.size(1)), x);
  run_direction(kind, weights, unsqueeze(x.to_dense(), 0), 0, false, state);
  return state;
}

LSTMResult run_stack(const Kind& kind, const Stack& weights, const RecurrentOptions& options, bool training,
                     Tensor x, const State& given, const Tensor& lengths) {
  check_input(kind, weights.at(0), x, 3);
  const int64_t time_dim = options.batch_first && x.dim() == 3 ? 1 : 0;
  if (x.size(time_dim) == 0) fail(kind.name, "the input has no steps: {}", x.shape());
  const Shape state_shape = x.shape()
                                .replaced(x.dim() - 1, weights[0].weight_hh.size(1))
                                .erased(time_dim)
                                .inserted(0, static_cast<int64_t>(weights.size()));
  const State start = starting_state(kind, given, state_shape, x);
  std::vector<Tensor> h = unbind(start.h);
  std::vector<Tensor> c = kind.has_c() ? unbind(start.c) : std::vector<Tensor>(h.size());
  const Tensor live = lengths.defined() ? live_steps(kind, lengths, x, time_dim) : Tensor();
  // A NaN in the padding would reach the weights' gradient, though it is multiplied by 0.
  if (live.defined()) x = where(x.dim() == 3 ? transpose(live, 0, time_dim) : squeeze(live, 1), x, 0);

  const size_t directions = directions_of(options);
  for (size_t first = 0; first < weights.size(); first += directions) {
    if (first > 0) x = dropout(x, options.dropout, training);
    std::vector<Tensor> outputs;
    for (size_t i = first; i < first + directions; ++i) {
      State state{h.at(i), c.at(i)};
      outputs.push_back(run_direction(kind, weights[i], x, time_dim, i > first, state, live));
      h[i] = state.h;
      c[i] = state.c;
    }
    x = directions == 1 ? outputs[0] : cat(outputs, -1);
  }
  return {x, {stack(h), kind.has_c() ? stack(c) : Tensor()}};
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
LSTMResult LSTM::forward(const Tensor& x, const LSTMState& state, const Tensor& lengths) const {
  return run_stack(lstm, weights, options_, options_.dropout > 0 && is_training(), x, state, lengths);
}
void LSTM::members(Members& members) { show(members, weights, options_); }
std::string LSTM::settings() const { return describe_recurrent(weights.at(0), options_); }

GRU::GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : weights(make_stack(gru, input_size, hidden_size, options)), options_(options) {}
GRUResult GRU::forward(const Tensor& x, const Tensor& h, const Tensor& lengths) const {
  const auto [output, state] =
      run_stack(gru, weights, options_, options_.dropout > 0 && is_training(), x, {h, {}}, lengths);
  return {output, state.h};
}
void GRU::members(Members& members) { show(members, weights, options_); }
std::string GRU::settings() const { return describe_recurrent(weights.at(0), options_); }

RNN::RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options)
    : options_{options.num_layers, options.bias, options.batch_first, options.dropout, options.bidirectional},
      nonlinearity_(options.nonlinearity) {
  weights = make_stack(rnn_with(nonlinearity_), input_size, hidden_size, options_);
}
RNNResult RNN::forward(const Tensor& x, const Tensor& h, const Tensor& lengths) const {
  const auto [output, state] = run_stack(rnn_with(nonlinearity_), weights, options_,
                                         options_.dropout > 0 && is_training(), x, {h, {}}, lengths);
  return {output, state.h};
}
void RNN::members(Members& members) { show(members, weights, options_); }
std::string RNN::settings() const {
  return describe_recurrent(weights.at(0), options_) +
         (nonlinearity_ == RNNNonlinearity::relu ? ", nonlinearity=relu" : "");
}

}  // namespace spool::nn
