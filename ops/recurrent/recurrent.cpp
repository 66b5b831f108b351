// A layer as products over all steps at once, around the recurrence.
#include "ops/internal/recurrent.hpp"

#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "ops/recurrent/recurrence.hpp"

namespace spool::detail {
namespace {

TensorList by_kernel_if_f32(const Op& op, Inputs inputs, const Attrs& attrs) {
  return inputs[0].dtype() == DType::f32 ? apply_all(op, inputs, attrs) : op.decompose(inputs, attrs);
}

Tensor steps_first(const Tensor& x, const Attrs& attrs) {
  return attrs.as<RecurrentAttrs>().time_dim == 0 ? x : transpose(x, 0, 1).contiguous();
}

TensorList compose_recurrent(Inputs in, const Attrs& attrs) {
  const Tensor from_input = linear(steps_first(in[0], attrs), in[1], in[3]);
  return by_kernel_if_f32(recurrence_op, {from_input, in[2], in[4], in[5], in[6], in[7]}, attrs);
}

/// What the steps kept has no history, so a higher derivative runs them again.
Tensor kept_steps(const Backward& b) {
  if (!context.grad_enabled) return b.result(1);
  TensorList inputs(b.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = b.input(i);
  return compose_recurrent(inputs, b.attrs())[1];
}

void recurrent_backward(Backward& b) {
  const auto& attrs = b.attrs().as<RecurrentAttrs>();
  const bool is_lstm = attrs.cell == Cell::lstm, is_gru = attrs.cell == Cell::gru;
  const Tensor kept = kept_steps(b);
  const TensorList d = by_kernel_if_f32(
      recurrence_backward_op,
      {kept, b.input(2), b.grad(0), b.grad(2), is_lstm ? b.grad(3) : Tensor(), b.input(7)}, attrs);
  const Tensor of_input = flatten(d[0], 0, 1), of_state = is_gru ? flatten(d[2], 0, 1) : of_input;
  const auto of_weight = [](const Tensor& share, const Tensor& factor) {
    return matmul(transpose(share, 0, 1), flatten(factor, 0, 1));
  };
  if (b.wants(0)) b.set(0, transpose(matmul(d[0], b.input(1)), 0, attrs.time_dim));
  if (b.wants(1)) b.set(1, of_weight(of_input, steps_first(b.input(0), attrs)));
  if (b.wants(2)) b.set(2, of_weight(of_state, slice(kept, 2, 0, b.shape(2)[1])));
  const Tensor of_bias = b.wants(3) ? sum(of_input, 0) : Tensor();
  b.set(3, of_bias);
  if (b.wants(4)) b.set(4, of_bias.defined() && !is_gru ? of_bias : sum(of_state, 0));
  b.set(5, d[1]);
  if (is_lstm) b.set(6, d[2]);
}

constexpr Op recurrent_layer(const char* name) {
  return {.name = name,
          .decompose = compose_recurrent,
          .backward = recurrent_backward,
          .saves_inputs = all_bits,
          .saves_results = bits(1),
          .auxiliary_results = bits(1)};
}
constexpr Op lstm_op = recurrent_layer("lstm"), gru_op = recurrent_layer("gru"),
             rnn_op = recurrent_layer("rnn");
const OpRegistration recurrent_ops{&lstm_op, &gru_op, &rnn_op};

}  // namespace

Recurred recur(Cell cell, Inputs inputs, int64_t time_dim, bool reverse) {
  const Op& op = cell == Cell::lstm ? lstm_op : cell == Cell::gru ? gru_op : rnn_op;
  const TensorList results =
      apply_all(op, inputs, RecurrentAttrs{cell, time_dim, reverse ? 1 : 0, needs_history(inputs) ? 1 : 0});
  return {results[0], results[2], cell == Cell::lstm ? results[3] : Tensor()};
}

}  // namespace spool::detail
