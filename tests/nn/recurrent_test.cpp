#include "tests/support/pytorch.hpp"

using namespace spool;
using namespace spool::test;

namespace {

Tensor joined(const Tensor& h) { return flatten(h); }
Tensor joined(const nn::LSTMState& state) { return cat({flatten(state.h), flatten(state.c)}); }
Tensor joined(const nn::LSTMResult& result) { return cat({flatten(result.output), joined(result.state)}); }
Tensor joined(const nn::GRUResult& result) { return cat({flatten(result.output), flatten(result.h)}); }

/// `name` is that of a case in tests/reference/recurrent.py.
template <class Recurrent>
void compare_with_pytorch(const std::string& name, Recurrent layer) {
  CAPTURE(name);
  const StateDict expected = below(reference_file("recurrent"), name + "/");
  layer.to(DType::f64).load_state_dict(below(expected, "weights."));
  StateDict leaves = below(expected, "input.");
  for (const auto& entry : leaves) entry.second.requires_grad_();
  for (const auto& [key, parameter] : layer.named_parameters()) leaves[key] = parameter;
  const auto results = [&] {
    if constexpr (std::is_same_v<Recurrent, nn::LSTM> || std::is_same_v<Recurrent, nn::LSTMCell>) {
      return joined(layer(leaves["x"], {leaves["h"], leaves["c"]}));
    } else {
      return joined(layer(leaves["x"], leaves["h"]));
    }
  };

  CHECK(is_close(results(), expected.at("results"), 1e-13));
  mean(exp(results())).backward();
  for (const auto& entry : below(expected, "grad.")) {
    CHECK_MESSAGE(is_close(leaves.at(entry.first).grad(), entry.second, 1e-13), entry.first);
  }

  optim::Adam adam(layer.parameters(), {.lr = 0.02});
  std::vector<Tensor> losses;
  for (int step = 0; step < 20; ++step) {
    adam.zero_grad();
    losses.push_back(mean(exp(results())));
    losses.back().backward();
    adam.step();
  }
  CHECK(is_close(stack(losses), expected.at("losses"), 1e-11));
}

}  // namespace

TEST_CASE("recurrent layers agree with PyTorch in results, gradients and twenty steps of training") {
  compare_with_pytorch("lstm", nn::LSTM(2, 3));
  compare_with_pytorch("lstm deep",
                       nn::LSTM(3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true}));
  compare_with_pytorch("lstm unbatched", nn::LSTM(2, 3, {.bias = false, .batch_first = true}));
  compare_with_pytorch("gru", nn::GRU(2, 3, {.batch_first = true}));
  compare_with_pytorch("gru deep", nn::GRU(3, 2, {.num_layers = 2, .bidirectional = true}));
  compare_with_pytorch("lstm cell", nn::LSTMCell(2, 3));
  compare_with_pytorch("gru cell", nn::GRUCell(2, 3));
}

TEST_CASE("recurrent dropout acts between layers, while training") {
  manual_seed(1);
  const nn::GRU gru(2, 8, {.num_layers = 2, .dropout = 0.5});
  const Tensor x = randn({3, 2, 2});
  const Tensor dropped = gru(x).h;
  gru.eval();
  const Tensor whole = gru(x).h;
  CHECK(same_bits(gru(x).h, whole));
  CHECK(same_bits(select(dropped, 0, 0), select(whole, 0, 0)));
  CHECK(!same_bits(select(dropped, 0, 1), select(whole, 0, 1)));
}

TEST_CASE("recurrent layers refuse inputs and states that do not fit") {
  const nn::LSTM lstm(2, 3);
  CHECK(lstm(zeros({4, 0, 2})).output.shape() == Shape{4, 0, 3});
  CHECK(refuses([&] { lstm(zeros({4, 1, 5})); }, {"LSTM", "size 2", "[4, 1, 5]"}));
  CHECK(refuses([&] { lstm(zeros({0, 1, 2})); }, {"no steps"}));
  CHECK(refuses([&] { lstm(zeros({4, 1, 2}, DType::f64)); }, {"f64", "f32"}));
  CHECK(refuses(
      [&] {
        lstm(zeros({4, 5, 2}), {zeros({1, 5, 3}), zeros({1, 1, 3})});
      },
      {"c must be", "[1, 5, 3]", "[1, 1, 3]"}));
  CHECK(refuses([] { nn::GRUCell(2, 3)(zeros({5, 2}), zeros({3})); }, {"GRUCell", "[5, 3]", "[3]"}));
  CHECK(refuses([] { nn::GRU(2, 3, {.num_layers = 0}); }, {"GRU", "num_layers"}));
}
