#include <cmath>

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
  const Tensor lengths = expected.contains("lengths") ? expected.at("lengths") : Tensor();
  const auto results = [&] {
    if constexpr (std::is_same_v<Recurrent, nn::LSTMCell>) {
      return joined(layer(leaves["x"], {leaves["h"], leaves["c"]}));
    } else if constexpr (std::is_same_v<Recurrent, nn::LSTM>) {
      return joined(layer(leaves["x"], {leaves["h"], leaves["c"]}, lengths));
    } else if constexpr (std::is_same_v<Recurrent, nn::GRUCell>) {
      return joined(layer(leaves["x"], leaves["h"]));
    } else {
      return joined(layer(leaves["x"], leaves["h"], lengths));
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
  compare_with_pytorch("lstm padded",
                       nn::LSTM(3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true}));
  compare_with_pytorch("gru padded", nn::GRU(2, 3, {.bidirectional = true}));
  compare_with_pytorch("rnn", nn::RNN(2, 3, {.bias = false, .batch_first = true}));
  compare_with_pytorch(
      "rnn padded",
      nn::RNN(3, 2, {.num_layers = 2, .nonlinearity = nn::RNNNonlinearity::relu, .bidirectional = true}));
}

TEST_CASE("recurrent kernels agree with f64 at sizes that fill vectors, with the same bits on any threads") {
  manual_seed(2);
  const auto check = [](auto layer, int64_t batch, int64_t steps) {
    CAPTURE(batch);
    const Tensor x = randn({batch, steps, 5}), lengths = remainder(arange(batch) * 7 + steps, steps + 1);
    const auto run = [&](DType dtype) {
      std::vector<Tensor> leaves = layer.to(dtype).parameters();
      leaves.push_back(x.to(dtype).detach().requires_grad_());
      const Tensor y = joined(layer(leaves.back(), {}, lengths));
      std::vector<Tensor> found = grad(mean(exp(y)) * 100, leaves);
      for (Tensor& gradient : found) gradient = flatten(gradient);
      found.push_back(y.detach());
      return cat(found);
    };
    const Tensor single = run(DType::f32);
    CHECK(is_close(single, run(DType::f64), 2e-5));
    const ForcedWorkers three(3);
    CHECK(same_bits(run(DType::f32), single));
  };
  const nn::RecurrentOptions options{.batch_first = true, .bidirectional = true};
  check(nn::LSTM(5, 70, options), 13, 12);
  check(nn::LSTM(5, 32, options), 1, 3);
  check(nn::GRU(5, 37, options), 30, 9);
  check(nn::RNN(5, 19, {.batch_first = true}), 7, 20);
}

TEST_CASE("recurrent layers give the same bits with and without a gradient") {
  const nn::LSTM lstm(3, 18);
  const Tensor x = randn({4, 2, 3}), with = joined(lstm(x));
  const NoGrad no_grad;
  CHECK(same_bits(joined(lstm(x)), with));
}

TEST_CASE("recurrent biases get gradients of their own, also compiled") {
  const nn::LSTM lstm(2, 3);
  const nn::RecurrentWeights& w = lstm.weights[0];
  const Tensor x = randn({4, 2, 2}), expected = grad(sum(lstm(x).output), {w.bias_hh})[0];
  const auto accumulate = [&] {
    lstm.zero_grad();
    for (int i = 0; i < 2; ++i) sum(lstm(x).output).backward();
    w.bias_ih.grad() *= 3;
    return stack({w.bias_ih.grad(), w.bias_hh.grad()});
  };
  CHECK(is_close(accumulate(), stack({6 * expected, 2 * expected})));
  CHECK(is_close(compile(accumulate)(), stack({6 * expected, 2 * expected})));
}

TEST_CASE("recurrent cells take sparse inputs and weights") {
  nn::GRUCell cell(3, 2);
  const Tensor x = relu(randn({4, 3})), h = randn({4, 2}), expected = cell(x, h);
  cell.weight_hh = cell.weight_hh.detach().to_sparse();
  CHECK(is_close(cell(x.to_sparse(), h), expected));
}

TEST_CASE("recurrent padding reaches no result and no gradient, whatever it holds") {
  const nn::GRU gru(2, 3, {.bidirectional = true});
  const Tensor x = randn({2, 2}), h = randn({2, 3});
  const Tensor padded = cat({x, full({3, 2}, NAN)});
  const auto [output, last] = gru(padded, h, full({}, 2, DType::i32));
  CHECK(is_close(output, cat({gru(x, h).output, zeros({3, 6})})));
  CHECK(is_close(last, gru(x, h).h));
  const Tensor seed = cat({ones({2, 6}), full({3, 6}, NAN)});
  const auto found = grad(output, gru.parameters(), {.seed = seed});
  const auto expected = grad(sum(gru(x, h).output), gru.parameters());
  for (size_t i = 0; i < found.size(); ++i) CHECK(is_close(found[i], expected[i]));
  CHECK(same_bits(gru(padded, h, full({}, 0, DType::i64)).h, h));
}

TEST_CASE("recurrent plans do not grow with the length, and check the lengths on each replay") {
  const nn::LSTM lstm(2, 3, {.bidirectional = true});
  optim::SGD sgd(lstm.parameters(), {.lr = 0.1});
  auto step = compile([&](const Tensor& x, const Tensor& lengths) {
    sgd.zero_grad();
    const Tensor loss = mean(square(lstm(x, {}, lengths).output));
    loss.backward();
    sgd.step();
    return loss;
  });
  step(randn({4, 2, 2}), longs({4, 1}));
  const size_t kernels = step.report().kernels.size();
  step(randn({40, 2, 2}), longs({7, 40}));
  CHECK(step.report().kernels.size() == kernels);

  const Tensor x = randn({40, 2, 2}), lengths = longs({33, 2});
  const Tensor expected = mean(square(lstm(x, {}, lengths).output));
  CHECK(refuses([&] { step(x, longs({41, 2})); }, {"LSTM", "length 41", "40 steps"}));
  CHECK(is_close(step(x, lengths), expected));
  CHECK(step.report().recordings == 2);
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
  const Tensor of_no_rows = lstm(zeros({4, 0, 2})).output;
  CHECK(of_no_rows.shape() == Shape{4, 0, 3});
  for (const Tensor& gradient : grad(sum(of_no_rows), lstm.parameters()))
    CHECK(same_bits(gradient, zeros_like(gradient)));
  CHECK(refuses([&] { lstm(zeros({4, 1, 5})); }, {"LSTM", "size 2", "[4, 1, 5]"}));
  CHECK(refuses([&] { lstm(zeros({0, 1, 2})); }, {"no steps"}));
  CHECK(refuses([&] { lstm(zeros({4, 1, 2}, DType::f64)); }, {"f64", "f32"}));
  CHECK(refuses(
      [&] {
        lstm(zeros({4, 5, 2}), {zeros({1, 5, 3}), zeros({1, 1, 3})});
      },
      {"c must be", "[1, 5, 3]", "[1, 1, 3]"}));
  CHECK(refuses([&] { lstm(zeros({4, 2, 2}), {}, longs({1, -1})); }, {"LSTM", "length -1", "4 steps"}));
  CHECK(refuses([&] { lstm(zeros({4, 2, 2}), {}, longs({1})); }, {"lengths", "[2]", "[1]"}));
  CHECK(refuses([&] { lstm(zeros({4, 2, 2}), {}, ones({2})); }, {"lengths", "f32"}));
  nn::RNN altered(2, 3);
  altered.weights[0].bias_hh = zeros({2});
  CHECK(refuses([&] { altered(zeros({4, 2})); }, {"RNN", "bias_hh", "[3]", "[2]"}));
  CHECK(refuses([] { nn::GRUCell(2, 3)(zeros({5, 2}), zeros({3})); }, {"GRUCell", "[5, 3]", "[3]"}));
  CHECK(refuses([] { nn::GRU(2, 3, {.num_layers = 0}); }, {"GRU", "num_layers"}));
}
