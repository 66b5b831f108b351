#include "ops/internal/recurrent.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/views.hpp>

namespace spool::detail {
namespace {

/// `from_input` and `from_state` are the two shares of the gates.
void advance_lstm(const Tensor& from_input, const Tensor& from_state, Tensor& h, Tensor& c) {
  const std::vector<Tensor> gates = chunk(from_input + from_state, 4, -1);
  const Tensor kept = sigmoid(gates[1]) * c;
  const Tensor admitted = sigmoid(gates[0]);
  c = kept + admitted * tanh(gates[2]);
  const Tensor shown = sigmoid(gates[3]);
  h = shown * tanh(c);
}

void advance_gru(const Tensor& from_input, const Tensor& from_state, Tensor& h, Tensor& /*c*/) {
  const std::vector<Tensor> input = split(from_input, 2 * h.size(-1), -1);
  const std::vector<Tensor> own = split(from_state, 2 * h.size(-1), -1);
  const std::vector<Tensor> reset_and_update = chunk(sigmoid(input[0] + own[0]), 2, -1);
  h = lerp(tanh(input[1] + reset_and_update[0] * own[1]), h, reset_and_update[1]);
}

template <auto advance>
TensorList unroll(Inputs in, const Attrs& attrs) {
  const auto [time_dim, reverse] = attrs.as<RecurrentAttrs>();
  Tensor h = in[5], c = in[6];
  std::vector<Tensor> steps = unbind(linear(in[0], in[1], in[3]), time_dim);
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[reverse != 0 ? steps.size() - 1 - i : i];
    advance(step, linear(h, in[2], in[4]), h, c);
    step = h;
  }
  return {stack(steps, time_dim), h, c};
}

const OpRegistration recurrent_ops{&lstm_op, &gru_op};

}  // namespace

constexpr Op lstm_op{.name = "lstm", .decompose = unroll<advance_lstm>, .keeps_half = true};
constexpr Op gru_op{.name = "gru", .decompose = unroll<advance_gru>, .keeps_half = true};

}  // namespace spool::detail
