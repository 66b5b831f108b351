// The recurrence and its backward pass in other ops, one step after another.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "ops/internal/math.hpp"
#include "ops/recurrent/recurrence.hpp"

namespace spool::detail {
namespace {

using Vectors = std::vector<Tensor>;

/// Moves the state on, and gives what the step keeps.
Vectors advance_cell(Cell cell, const Tensor& from_input, const Tensor& from_state, Tensor& h, Tensor& c) {
  const Tensor h_before = h, c_before = c;
  if (cell == Cell::lstm) {
    const Vectors sums = chunk(from_input + from_state, 4, -1);
    const Tensor i = sigmoid(sums[0]), f = sigmoid(sums[1]), g = tanh(sums[2]), o = sigmoid(sums[3]);
    const Tensor remembered = f * c;
    c = remembered + i * g;
    h = o * tanh(c);
    return {h_before, c_before, i, f, g, o};
  }
  if (cell == Cell::gru) {
    const Vectors input = split(from_input, 2 * h.size(-1), -1), own = split(from_state, 2 * h.size(-1), -1);
    const Tensor both = sigmoid(input[0] + own[0]);
    const Vectors reset_and_update = chunk(both, 2, -1);
    const Tensor n = tanh(input[1] + reset_and_update[0] * own[1]);
    h = lerp(n, h, reset_and_update[1]);
    return {h_before, both, n, own[1]};
  }
  h = cell == Cell::tanh ? tanh(from_input + from_state) : relu(from_input + from_state);
  return {h_before, h};
}

/// The gradients of one step.
struct Retreat {
  Tensor from_input;
  Tensor from_state;
  Tensor h;  ///< Apart from what passes through the product.
  Tensor c;
};

Retreat retreat_cell(Cell cell, const Vectors& kept, const Tensor& dh, const Tensor& dc) {
  const auto through_sigmoid = [](const Tensor& y, const Tensor& dy) {
    return apply_op(sigmoid_backward_op, {y, dy});
  };
  const auto through_tanh = [](const Tensor& y, const Tensor& dy) {
    return apply_op(tanh_backward_op, {y, dy});
  };
  if (cell == Cell::lstm) {
    const Tensor &c_before = kept[1], &i = kept[2], &f = kept[3], &g = kept[4], &o = kept[5];
    const Tensor remembered = f * c_before;
    const Tensor shown = tanh(remembered + i * g);
    const Tensor total = dc + through_tanh(shown, dh * o);
    const Tensor sums = cat({through_sigmoid(i, total * g), through_sigmoid(f, total * c_before),
                             through_tanh(g, total * i), through_sigmoid(o, dh * shown)},
                            -1);
    return {sums, sums, {}, total * f};
  }
  if (cell == Cell::gru) {
    const Tensor &r = kept[1], &z = kept[2], &n = kept[3];
    const Tensor dn = through_tanh(n, dh * (1 - z));
    const Tensor dr = through_sigmoid(r, dn * kept[4]), dz = through_sigmoid(z, dh * (kept[0] - n));
    return {cat({dr, dz, dn}, -1), cat({dr, dz, dn * r}, -1), dh * z, {}};
  }
  const Tensor sums = cell == Cell::tanh ? through_tanh(kept[1], dh) : where(kept[1] > 0, dh, 0);
  return {sums, sums, {}, {}};
}

/// Chooses by the rows that take part in one step.
struct LiveRows {
  LiveRows(const Tensor& live, size_t step)
      : mask(live.defined() ? select(live, 0, static_cast<int64_t>(step)) : Tensor()) {}
  template <class Other>
  Tensor operator()(const Tensor& value, const Other& elsewhere) const {
    return mask.defined() && value.defined() ? where(mask, value, elsewhere) : value;
  }
  Tensor mask;
};

}  // namespace

TensorList unroll_recurrence(Inputs in, const Attrs& attrs) {
  const auto [cell, time_dim, reverse, keeps, wanted] = attrs.as<RecurrentAttrs>();
  Tensor h = in[5], c = in[6];
  Vectors steps = unbind(linear(in[0], in[1], in[3]), 0), kept(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t t = reverse != 0 ? steps.size() - 1 - i : i;
    const LiveRows if_live(in[7], t);
    Tensor next_h = h, next_c = c;
    const Vectors parts = advance_cell(cell, steps[t], linear(h, in[2], in[4]), next_h, next_c);
    if (keeps != 0) kept[t] = cat(parts, -1);
    steps[t] = if_live(next_h, 0);
    h = if_live(next_h, h);
    c = if_live(next_c, c);
  }
  TensorList results{stack(steps, time_dim), keeps != 0 ? stack(kept) : zeros({0}, h.dtype(), h.device()), h};
  if (cell == Cell::lstm) results.push_back(c);
  return results;
}

TensorList unroll_recurrence_backward(Inputs in, const Attrs& settings) {
  const auto& attrs = settings.as<RecurrentAttrs>();
  const Cell cell = attrs.cell;
  const int64_t hidden = in[2].size(1);
  const auto nothing = [&](const Shape& shape) { return zeros(shape, in[0].dtype(), in[0].device()); };
  const auto or_zeros = [&](const Tensor& given) {
    return given.defined() ? given : nothing({in[0].size(1), hidden});
  };
  Tensor dh = or_zeros(in[5]), dc = cell == Cell::lstm ? or_zeros(in[6]) : Tensor();
  const Vectors kept = unbind(in[0], 0),
                of_output = in[4].defined() ? unbind(in[4], attrs.time_dim) : Vectors();
  Vectors of_input(kept.size()), of_state(kept.size());
  for (size_t i = 0; i < kept.size(); ++i) {
    const size_t t = attrs.reverse != 0 ? i : kept.size() - 1 - i;
    const LiveRows if_live(in[7], t);
    const Tensor arriving = if_live(of_output.empty() ? dh : dh + of_output[t], 0);
    const Retreat d = retreat_cell(cell, chunk(kept[t], kept_by(cell), -1), arriving, if_live(dc, 0));
    of_input[t] = d.from_input;
    of_state[t] = d.from_state;
    const Tensor through_weights = matmul(d.from_state, in[2]);
    dh = if_live(d.h.defined() ? through_weights + d.h : through_weights, dh);
    dc = if_live(d.c, dc);
  }

  const Tensor input_share = stack(of_input), state_share = cell == Cell::gru ? stack(of_state) : input_share;
  const auto of_weight = [](const Tensor& share, const Tensor& factor) {
    return matmul(transpose(flatten(share, 0, 1), 0, 1), flatten(factor, 0, 1));
  };
  Vectors of_biases{sum(input_share, {0, 1})};
  if (cell == Cell::gru) of_biases.push_back(sum(state_share, {0, 1}));
  TensorList results{attrs.wants(0) ? matmul(input_share, in[1]) : nothing({0}),
                     attrs.wants(1) ? of_weight(input_share, in[3]) : nothing({0}),
                     attrs.wants(2) ? of_weight(state_share, slice(in[0], 2, 0, hidden)) : nothing({0}),
                     stack(of_biases), dh};
  if (cell == Cell::lstm) results.push_back(dc);
  return results;
}

}  // namespace spool::detail
