// The layers' ops and their backward rule.
#include "ops/internal/recurrent.hpp"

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
  return attrs.as<RecurrentAttrs>().time_dim == 0 ? x : transpose(x, 0, 1);
}

TensorList compose_recurrent(Inputs in, const Attrs& attrs) {
  return by_kernel_if_f32(
      recurrence_op, {steps_first(in[0], attrs), in[1], in[2], in[3], in[4], in[5], in[6], in[7]}, attrs);
}

/// What the steps kept has no history, so a higher derivative runs them again.
Tensor kept_steps(const Backward& b) {
  if (!context.grad_enabled) return b.result(1);
  TensorList inputs(b.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = b.input(i);
  return compose_recurrent(inputs, b.attrs())[1];
}

void recurrent_backward(Backward& b) {
  auto attrs = b.attrs().as<RecurrentAttrs>();
  for (size_t i = 0; i < b.input_count(); ++i) attrs.wanted |= b.wants(i) ? bits(i) : 0;
  const bool has_c = attrs.cell == Cell::lstm;
  const TensorList d = by_kernel_if_f32(
      recurrence_backward_op,
      {kept_steps(b), b.input(1), b.input(2), b.wants(1) ? steps_first(b.input(0), attrs) : Tensor(),
       b.grad(0), b.grad(2), has_c ? b.grad(3) : Tensor(), b.input(7)},
      attrs);
  if (b.wants(0)) b.set(0, steps_first(d[0], attrs));
  b.set(1, d[1]);
  b.set(2, d[2]);
  if (b.wants(3)) b.set(3, select(d[3], 0, 0));
  if (b.wants(4)) b.set(4, select(d[3], 0, -1));
  b.set(5, d[4]);
  if (has_c) b.set(6, d[5]);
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
