// The ops behind the recurrent layers. tests/reference holds the layers against PyTorch.
#include "ops/internal/recurrent.hpp"

#include <cmath>

#include "core/internal/apply.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

/// `in` holds x [steps, batch, features], the four weights, h, and for an LSTM c.
Array recurrence_of(const Arrays& in, bool reverse) {
  const auto logistic = [](double v) { return 1 / (1 + std::exp(-v)); };
  const bool is_lstm = in.size() > 6;
  const int64_t steps = in[0].shape[0], hidden = in[5].shape[1];
  Array h = in[5], c = in.back();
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
    if (is_lstm) {
      c = generate(h.shape, [&](const Index& at) {
        return logistic(gate(at, 1)) * c.at(at) + logistic(gate(at, 0)) * std::tanh(gate(at, 2));
      });
    }
    outputs[static_cast<size_t>(t)] = h = generate(h.shape, [&](const Index& at) {
      if (is_lstm) return logistic(gate(at, 3)) * std::tanh(c.at(at));
      const double candidate = std::tanh(share(at, 2, false) + logistic(gate(at, 0)) * share(at, 2, true));
      return candidate + logistic(gate(at, 1)) * (h.at(at) - candidate);
    });
  }
  return generate(h.shape.inserted(0, steps),
                  [&](const Index& at) { return outputs[static_cast<size_t>(at[0])].at(at.erased(0)); });
}

Row recurrence(const char* name, const detail::Op& op, int64_t gates, bool reverse) {
  const auto small = [](const Shape& shape) { return reals(shape, -0.5, 0.5); };
  const int64_t rows = 3 * gates;
  std::vector inputs{small({4, 2, 5}), small({rows, 5}), small({rows, 3}),
                     small({rows}),    small({rows}),    small({2, 3})};
  if (gates == 4) inputs.push_back(small({2, 3}));
  return {.name = name,
          .cases = {inputs},
          .call =
              [&op, reverse](Tensors x) {
                x.resize(7);
                return detail::apply_op(op, x, detail::RecurrentAttrs{0, reverse ? 1 : 0});
              },
          .reference = [reverse](const Arrays& in) { return recurrence_of(in, reverse); }};
}

const Rows recurrent_rows([] {
  return std::vector{recurrence("lstm", detail::lstm_op, 4, false),
                     recurrence("gru in reverse", detail::gru_op, 3, true)};
});

}  // namespace
}  // namespace spool::test
