// Whole training steps in exported C.
#include <algorithm>
#include <cmath>

#include "tests/support/classifier.hpp"
#include "tests/support/exported.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

/// Runs the step in C and then on the host, and compares its one result.
template <class Step, class... Inputs>
Verdict agrees(Exported& model, const std::string& name, const Step& step, const Inputs&... inputs) {
  const Tensor expected = step(inputs...);
  const Tensor found = zeros_like(expected);
  const int status = model.run(name, {inputs..., found});
  return status != MODEL_OK ? Verdict{"status " + std::to_string(status)} : is_close(found, expected, 1e-4);
}

void check_named_state(Exported& exported, const nn::Module& model) {
  for (const auto& entry : model.state_dict()) {
    INFO(entry.first);
    const auto& [name, tensor] = entry;
    if (tensor.dtype() == DType::f32) CHECK(is_close(exported.find(name), flatten(tensor), 1e-4));
  }
}

TEST_CASE("export: steps share their state, keep their modes, and follow the host") {
  Classifier host;
  const Tensor x = Classifier::features(8), y = Classifier::labels(8);
  const auto learn = host.compiled();
  const auto score = compile([&](const Tensor& features) { return host.model(features); });
  learn(x, y);
  host.model.eval();
  score.prepare(x);
  Exported model({{"score", score}, {"learn", learn, {"x", "y"}, {"loss"}}},
                 {.state = host.model.state_dict()}, "-O2");

  host.model.train();
  for (int i = 0; i < 6; ++i) {
    if (i == 3) {
      host.adam.set_lr(0.05);
      model.set_lr(0.05);
    }
    CHECK(agrees(model, "learn", learn, x * (i + 1), y));
  }
  check_named_state(model, host.model);
  CHECK(!model.find("0").defined());
  host.model.eval();
  const std::string before = model.state();
  CHECK(agrees(model, "score", score, x));
  CHECK(model.state() == before);
}

TEST_CASE("export: a convolutional network with attention and clipping learns as on the host") {
  manual_seed(3);
  auto trunk = nn::Sequential(nn::Conv2d(2, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::ReLU6(),
                              nn::MaxPool2d(2), nn::Flatten(2));
  auto head = nn::Sequential(nn::LayerNorm(9), nn::Flatten(), nn::Linear(36, 3));
  const std::vector<Tensor> parameters = nn::Sequential(trunk, head).parameters();
  optim::SGD sgd(parameters, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01, .nesterov = true});
  const auto learn = compile([&](const Tensor& x, const Tensor& y) {
    const Tensor tokens = trunk(x);
    Tensor loss = cross_entropy(head(scaled_dot_product_attention(tokens, tokens, tokens)), y);
    loss.backward();
    clip_grad_norm_(parameters, 0.5);
    sgd.step();
    sgd.zero_grad();
    return loss;
  });
  const Tensor x = randn({5, 2, 6, 6}), y = randint(0, 3, {5}, DType::i32);
  learn.prepare(x, y);
  Exported model({{"learn", learn}}, {.state = trunk.state_dict()}, "-O1");
  for (int i = 0; i < 4; ++i) CHECK(agrees(model, "learn", learn, x, y));
  check_named_state(model, trunk);
}

TEST_CASE("export: each optimizer follows the host, with its settings and its own rate") {
  using Parameters = std::vector<Tensor>;
  const std::function<optim::Optimizer(const Parameters&)> makers[] = {
      [](const Parameters& p) { return optim::SGD(p, {.lr = 0.1, .weight_decay = 0.1, .maximize = true}); },
      [](const Parameters& p) { return optim::SGD(p, {.lr = 0.09, .momentum = 0.8, .dampening = 0.3}); },
      [](const Parameters& p) { return optim::Adam(p, {.lr = 0.08, .weight_decay = 0.2}); },
      [](const Parameters& p) { return optim::AdamW(p, {.lr = 0.07, .weight_decay = 0.2}); },
      [](const Parameters& p) { return optim::Adagrad(p, {.lr = 0.06, .lr_decay = 0.3}); },
      [](const Parameters& p) { return optim::RMSprop(p, {.lr = 0.01}); },
      [](const Parameters& p) { return optim::RMSprop(p, {.lr = 0.02, .momentum = 0.5, .centered = true}); }};
  manual_seed(4);
  for (const DType dtype : {DType::f32, DType::f64}) {
    std::vector<nn::Linear> layers;
    std::vector<optim::Optimizer> optimizers;
    for (const auto& make : makers)
      optimizers.push_back(make(layers.emplace_back(7, 5).to(dtype).parameters()));
    const auto learn = compile([&](const Tensor& x) {
      std::vector<Tensor> losses;
      for (size_t i = 0; i < layers.size(); ++i) {
        optimizers[i].zero_grad();
        losses.emplace_back(sum(tanh(layers[i](x)))).backward();
        optimizers[i].step();
      }
      return stack(losses);
    });
    learn.prepare(zeros({2, 7}, dtype));
    Exported model({{"learn", learn}});
    for (int i = 0; i < 5; ++i) CHECK(agrees(model, "learn", learn, randn({2, 7}, dtype)));
  }
}

TEST_CASE("export: a bad label or a NaN sample gives its code and changes no byte") {
  Classifier host;
  const Tensor x = Classifier::features(8), y = Classifier::labels(8), loss = full({}, 7);
  const auto learn = host.compiled({.skip_nonfinite = true});
  // Its check depends on values that come after the writes to the running statistics.
  const auto look_up = compile([&](const Tensor& features, const Tensor& shift) {
    return sum(gather(arange(3.0), argmax(host.model(features), 1) + shift));
  });
  learn(x, y);
  look_up.prepare(x, longs({0}));
  Exported model({{"learn", learn}, {"look_up", look_up}}, {.state = host.model.state_dict()});
  const std::string before = model.state();
  for (const int64_t bad : {int64_t{3}, int64_t{-1}, int64_t{1} << 32}) {
    CHECK(model.run("learn", {x, longs({0, 1, 2, 0, 1, 2, 0, bad}), loss}) == MODEL_BAD_VALUE);
    CHECK(model.run("look_up", {x, longs({3 * bad}), loss}) == MODEL_BAD_VALUE);
    CHECK(has_values(loss, {7}));
    CHECK(model.state() == before);
  }
  for (const float bad : {NAN, INFINITY}) {
    const Tensor spoiled = x.clone();
    spoiled.data<float>()[13] = bad;
    CHECK(model.run("learn", {spoiled, y, loss}) == MODEL_SKIPPED);
    CHECK(has_values(loss, {NAN}));
    CHECK(model.state() == before);
  }
  CHECK(agrees(model, "learn", learn, x, y));
  check_named_state(model, host.model);
}

TEST_CASE("export: frozen weights and weight gradients take no RAM") {
  const nn::Linear frozen(40, 50), head(50, 30);
  frozen.requires_grad_(false);
  optim::SGD sgd(head.parameters(), {.lr = 0.1});
  const auto learn = compile(
      [&](const Tensor& x, const Tensor& y) {
        sgd.zero_grad();
        Tensor loss = cross_entropy(head(relu(frozen(x))), y);
        loss.backward();
        sgd.step();
        return loss;
      },
      {.skip_nonfinite = true});
  const Tensor x = randn({1, 40}), y = longs({4});
  learn.prepare(x, y);
  const nn::Sequential both(frozen, head);
  Exported model({{"learn", learn}}, {.state = both.state_dict()});
  constexpr int64_t head_bytes = int64_t{51} * 30 * 4;
  CHECK(model.report.image_bytes < head_bytes + 256);
  CHECK(model.report.state_bytes < head_bytes + 700);
  CHECK(model.report.constant_bytes == head_bytes + 8 + int64_t{41} * 50 * 4);
  CHECK(model.run("learn", {x * NAN, y, zeros({})}) == MODEL_SKIPPED);
  for (int i = 0; i < 3; ++i) CHECK(agrees(model, "learn", learn, x, y));
  check_named_state(model, both);
  for (const char* unused : {"adam", "conv", "threefry", "malloc", "stdio"})
    CHECK(model.source().find(unused) == std::string::npos);
}

TEST_CASE("export: a layer that was frozen after the last call is not trained unawares") {
  const nn::Sequential model(nn::Linear(4, 3), nn::Linear(3, 2));
  optim::SGD sgd(model.parameters(), {.lr = 0.1});
  const auto train = [&](const Tensor& x) {
    sgd.zero_grad();
    sum(model(x)).backward();
    sgd.step();
  };
  const auto learn = compile(train), learn_head = compile(train);
  const auto score = compile([&](const Tensor& x) { return model(x); });
  const Tensor x = ones({1, 4});
  const ScratchFolder folder;
  const auto tensors_in_ram = [&](const std::vector<NamedStep>& steps) {
    export_c(steps, {.directory = folder.path(), .state = model.state_dict()});
    const std::string header = read_bytes(folder / "net.h");
    return std::ranges::count_if(std::array{"t_0_weight", "t_0_bias", "t_1_weight", "t_1_bias"},
                                 [&](const char* name) { return header.find(name) != std::string::npos; });
  };
  learn(x);
  score(x);
  model[0].requires_grad_(false);
  CHECK(tensors_in_ram({{"score", score}}) == 0);
  score(x);
  CHECK(refuses(
      [&] {
        tensors_in_ram({{"score", score}, {"learn", learn}});
      },
      {"frozen after", "learn", "prepare()"}));
  learn_head.prepare(x);
  CHECK(tensors_in_ram({{"learn", learn}, {"learn_head", learn_head}}) == 4);
  learn.prepare(x);
  CHECK(tensors_in_ram({{"score", score}, {"learn", learn}}) == 2);
}

TEST_CASE("export: a head learns on an int8 trunk, which does not hide a NaN sample") {
  manual_seed(6);
  const nn::Sequential trunk = nn::quantize(
      nn::Sequential(nn::Conv2d(1, 3, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(12, 8)),
      randn({32, 1, 6, 6}));
  const nn::Linear head(8, 3);
  optim::SGD sgd(head.parameters(), {.lr = 0.1});
  const auto learn = compile(
      [&](const Tensor& x, const Tensor& y) {
        sgd.zero_grad();
        Tensor loss = cross_entropy(head(trunk(x)), y);
        loss.backward();
        sgd.step();
        return loss;
      },
      {.skip_nonfinite = true});
  const Tensor x = randn({1, 1, 6, 6}), y = longs({2});
  learn.prepare(x, y);
  Exported model({{"learn", learn}}, {.state = head.state_dict()});
  CHECK(model.run("learn", {x * NAN, y, zeros({})}) == MODEL_SKIPPED);
  learn(x * NAN, y);
  CHECK(learn.report().skipped_steps == 1);
  for (int i = 0; i < 3; ++i) CHECK(agrees(model, "learn", learn, x, y));
  check_named_state(model, head);
}

TEST_CASE("export: one step accumulates gradients and another applies them") {
  for (const int calls_before_export : {1, 2}) {
    const nn::Linear layer(3, 2);
    optim::Adam adam(layer.parameters(), {.lr = 0.1});
    const auto accumulate = compile([&](const Tensor& x) {
      Tensor loss = mean(square(layer(x)));
      loss.backward();
      return loss;
    });
    const auto apply = compile([&] {
      adam.step();
      adam.zero_grad();
      return sum(layer.parameters()[0].detach());
    });
    for (int i = 0; i < calls_before_export; ++i) accumulate(randn({4, 3}));
    apply.prepare();
    Exported model({{"accumulate", accumulate}, {"apply", apply}});
    for (int round = 0; round < 3; ++round) {
      for (int i = 0; i < 2; ++i) CHECK(agrees(model, "accumulate", accumulate, randn({4, 3})));
      CHECK(agrees(model, "apply", apply));
    }
  }
}

TEST_CASE("export: arguments are row-major, have the lengths last used, and may be written") {
  const Tensor table = randn({9, 2}), total = zeros({2});
  const auto add_rows =
      compile([&](const Tensor& ids) { return add_(total, sum(embedding(table, ids), 0)).clone(); });
  const auto bag = compile([&](const Tensor& ids) { return embedding(table, ids); });
  const auto scale = compile([](const Tensor& x, const Tensor& factor) { return mul_(x, factor) + 1; });
  for (const Tensor& ids : {longs({1, 2}), longs({1, 2, 3, 4, 8})}) {
    add_rows(ids);
    bag(ids);
  }
  scale(transpose(randn({3, 2}), 0, 1), 2.0F);
  Exported model({{"add_rows", add_rows}, {"bag", bag}, {"scale", scale}}, {.state = {{"total", total}}});
  CHECK(agrees(model, "add_rows", add_rows, longs({0, 7, 7, 3, 5})));
  CHECK(agrees(model, "bag", bag, longs({0, 7, 7, 3, 5})));
  CHECK(is_close(model.find("total"), total));
  const Tensor x = floats({1, 2, 3, 4, 5, 6}), y = zeros({6});
  CHECK(model.run("scale", {x, floats({3}), y}) == MODEL_OK);
  CHECK(has_values(x, {3, 6, 9, 12, 15, 18}));
  CHECK(has_values(y, {4, 7, 10, 13, 16, 19}));
}

TEST_CASE("export: extreme numbers keep their bits, and the kernels' edge cases hold") {
  const Tensor reals = floats({0, -0.0F, 1e-45F, 3.4028235e38F, INFINITY, -INFINITY, 0.1F, 16777216});
  const Tensor wholes = longs({INT64_MIN, INT64_MAX, -1});
  const auto copy = compile([&] { return std::tuple(reals.clone(), wholes.clone()); });
  const auto edges = compile([](const Tensor& x) {
    return cat({layer_norm(x + 50000, ones({2}), zeros({2})),
                flatten(cross_entropy(unsqueeze(x * -1e4, 0), longs({1}))), relu(x * NAN),
                softmax(x * 1e30, 0), gelu(x * INFINITY), silu(x * INFINITY), round(x * 2.5)},
               0);
  });
  const auto draws = compile([] { return rand({33}); });
  copy.prepare();
  edges.prepare(floats({-1, 1}));
  draws.prepare();
  Exported model({{"copy", copy}, {"edges", edges}, {"draws", draws}});
  const Tensor found_reals = ones({8}), found_wholes = longs({0, 0, 0}), found_draws = ones({33});
  model.run("copy", {found_reals, found_wholes});
  CHECK(same_bits(found_reals, reals));
  CHECK(same_bits(found_wholes, wholes));
  CHECK(agrees(model, "edges", edges, floats({-1, 1})));
  for (int i = 0; i < 2; ++i) {
    model.run("draws", {found_draws});
    CHECK(same_bits(found_draws, draws()));
  }
}

}  // namespace
}  // namespace spool::test
