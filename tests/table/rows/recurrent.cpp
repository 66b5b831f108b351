// The ops behind the recurrent layers. tests/reference holds the layers against PyTorch.
#include "ops/internal/recurrent.hpp"

#include <spool/ops/views.hpp>

#include <cmath>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using detail::Cell;

/// `in` holds x [steps, batch, features], the four weights, h, for an LSTM c, and perhaps which steps are
/// live. The result is h at each step, and then the last state.
Array recurrence_of(Cell cell, const Arrays& in, bool reverse) {
  const auto logistic = [](double v) { return 1 / (1 + std::exp(-v)); };
  const bool is_lstm = cell == Cell::lstm, is_padded = in.back().shape.rank() == 3;
  const int64_t steps = in[0].shape[0], hidden = in[5].shape[1];
  Array h = in[5], c = in[is_lstm ? 6 : 5];
  Arrays outputs(static_cast<size_t>(steps), h);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = reverse ? steps - 1 - i : i;
    const auto share = [&](const Index& at, int64_t gate, bool of_state) {
      const int64_t row = gate * hidden + at[1];
      double total = in[of_state ? 4 : 3].at({row});
      for (int64_t k = 0; k < (of_state ? hidden : in[0].shape[2]); ++k)
        total +=
            of_state ? in[2].at({row, k}) * h.at({at[0], k}) : in[1].at({row, k}) * in[0].at({t, at[0], k});
      return total;
    };
    const auto gate = [&](const Index& at, int64_t k) { return share(at, k, false) + share(at, k, true); };
    const auto is_live = [&](const Index& at) { return !is_padded || in.back().at({t, at[0], 0}) != 0; };
    if (is_lstm) {
      c = generate(h.shape, [&](const Index& at) {
        if (!is_live(at)) return c.at(at);
        return logistic(gate(at, 1)) * c.at(at) + logistic(gate(at, 0)) * std::tanh(gate(at, 2));
      });
    }
    h = generate(h.shape, [&](const Index& at) {
      if (!is_live(at)) return h.at(at);
      if (is_lstm) return logistic(gate(at, 3)) * std::tanh(c.at(at));
      if (cell != Cell::gru) return cell == Cell::tanh ? std::tanh(gate(at, 0)) : std::max(gate(at, 0), 0.0);
      const double candidate = std::tanh(share(at, 2, false) + logistic(gate(at, 0)) * share(at, 2, true));
      return candidate + logistic(gate(at, 1)) * (h.at(at) - candidate);
    });
    outputs[static_cast<size_t>(t)] =
        generate(h.shape, [&](const Index& at) { return is_live(at) ? h.at(at) : 0.0; });
  }
  outputs.push_back(h);
  if (is_lstm) outputs.push_back(c);
  return generate(h.shape.inserted(0, std::ssize(outputs)),
                  [&](const Index& at) { return outputs[static_cast<size_t>(at[0])].at(at.erased(0)); });
}

Row recurrence(const char* name, Cell cell, bool reverse, int64_t time_dim) {
  const auto small = [](const Shape& shape) { return reals(shape, -0.5, 0.5); };
  const int64_t rows = 3 * detail::gates_of(cell);
  std::vector whole{small({3, 2, 5}), small({rows, 5}), small({rows, 3}),
                    small({rows}),    small({rows}),    small({2, 3})};
  if (cell == Cell::lstm) whole.push_back(small({2, 3}));
  std::vector padded = whole;
  padded.push_back(given({3, 2, 1}, {1, 1, 0, 1, 0, 1}, DType::boolean));
  return {.name = name,
          .cases = {whole, padded},
          .call =
              [=](Tensors x) {
                if (cell != Cell::lstm) x.insert(x.begin() + 6, Tensor());
                x.resize(8);
                x[0] = transpose(x[0], 0, time_dim);
                const auto [output, h, c] = detail::recur(cell, x, time_dim, reverse);
                return cat({transpose(output, 0, time_dim), stack(c.defined() ? Tensors{h, c} : Tensors{h})});
              },
          .reference = [=](const Arrays& in) { return recurrence_of(cell, in, reverse); }};
}

const Rows recurrent_rows([] {
  return std::vector{recurrence("recur as lstm", Cell::lstm, false, 1),
                     recurrence("recur as gru, in reverse", Cell::gru, true, 0),
                     recurrence("recur with tanh, in reverse", Cell::tanh, true, 1),
                     recurrence("recur with relu", Cell::relu, false, 0)};
});

}  // namespace
}  // namespace spool::test
