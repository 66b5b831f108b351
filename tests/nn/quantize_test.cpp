#include <spool/io.hpp>
#include <spool/spool.hpp>

#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/paths.hpp"

namespace spool::test {
namespace {

double relative_gap(const Tensor& actual, const Tensor& expected) {
  return (norm(actual - expected) / norm(expected)).item<double>();
}

/// Every kind of layer that is taken in, passed or left alone, with running statistics that matter.
nn::Sequential mixed_cnn() {
  nn::Sequential model(nn::Conv2d(2, 6, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(6), nn::ReLU(),
                       nn::MaxPool2d(2),
                       nn::Conv2d(6, 8, 3, {.padding = 1, .groups = 2, .padding_mode = PadMode::reflect}),
                       nn::PReLU(8), nn::Flatten(2), nn::Conv1d(8, 4, 3, {.stride = 2}), nn::LeakyReLU(0.2),
                       nn::Flatten(), nn::Dropout(0.1), nn::Linear(28, 16), nn::BatchNorm1d(16),
                       nn::ReLU6(0, 1.5), nn::Linear(16, 9), nn::Tanh(), nn::Linear(9, 5), nn::Hardtanh());
  const NoGrad no_grad;
  for (const int64_t i : {1, 5, 12}) {
    for (const Tensor& parameter : model[i].parameters()) parameter.copy_(rand(parameter.shape()) + 0.3);
  }
  for (int i = 0; i < 40; ++i) model(randn({16, 2, 8, 8}) + 0.5);
  return model;
}

nn::Sequential small_mlp() { return nn::Sequential(nn::Linear(6, 16), nn::ReLU(), nn::Linear(16, 3)); }

TEST_CASE("nn quantize: the int8 model follows the f32 one, which stays as it was") {
  manual_seed(1);
  const nn::Sequential model = mixed_cnn();
  const StateDict before = model.clone().state_dict();
  const Tensor x = randn({64, 2, 8, 8}) + 0.5;
  const nn::Sequential small = nn::quantize(model, x);
  CHECK(model.is_training());
  for (const auto& [key, value] : model.state_dict()) CHECK(same_bits(value, before.at(key)));

  model.eval();
  CHECK(relative_gap(small(x), model(x)) < 0.03);
  CHECK(small.parameters().empty());
  CHECK(to_string(small[0]) == "Int8(Conv2d(2, 6, 3, padding=1, bias=false) + BatchNorm2d + ReLU -> i8)");
  CHECK(to_string(small[14]) == "Int8(Linear(16, 9) -> f32)");
  CHECK(same_bits(compile([&](const Tensor& in) { return small(in); })(x), small(x)));
  CHECK(same_bits(small(slice(x, 0, 5, 6)), slice(small(x), 0, 5, 6)));

  const nn::Sequential fake = nn::fake_quantize(model);
  CHECK(relative_gap(fake(x), model(x)) < 0.03);
  nn::calibrate(fake, x);
  CHECK(relative_gap(fake(x), small(x)) < 0.002);
  CHECK(same_bits(nn::quantize(fake)(x), small(x)));
}

struct TwoTowers : nn::Layer<TwoTowers> {
  nn::Sequential tower = small_mlp();
  nn::ModuleList list{nn::Linear(6, 3), nn::ReLU(), nn::Linear(6, 3)};
  nn::Linear head{3, 2};
  Tensor forward(const Tensor& a, const Tensor& b) const { return head(tower(a) + list[0](b) + list[2](a)); }
  void members(nn::Members& m) override {
    m.child("tower", tower);
    m.child("list", list);
    m.child("head", head);
  }
};

TEST_CASE("nn quantize: a module of one's own is calibrated through its own forward") {
  manual_seed(2);
  const TwoTowers model;
  const Tensor a = randn({50, 6});
  const Tensor b = rand({50, 6}) * 9;
  const TwoTowers fake = nn::fake_quantize(model, {.keep = {"tower.2"}});
  const auto step = compile([&](const Tensor& x, const Tensor& y) { return fake(x, y); });
  nn::calibrate(fake, [&] {
    for (auto [x, y] : batches({a, b}, {.size = 16})) step(x, y);
  });
  CHECK(fake.tower[0].is_training());
  CHECK(same_bits(fake.state_dict().at("list.0.input_range"), stack({min(b), max(b)})));
  const TwoTowers small = nn::quantize(fake);
  CHECK(small.tower[2].is<nn::Linear>());
  CHECK(small.list[1].is<nn::ReLU>());
  CHECK(relative_gap(small(a, b), model(a, b)) < 0.02);
  CHECK(same_bits(nn::load_quantized(TwoTowers(), small.state_dict())(a, b), small(a, b)));
}

TEST_CASE("nn quantize: training with rounding learns, and is the same eagerly and compiled") {
  manual_seed(3);
  const nn::Sequential model = small_mlp();
  const Tensor x = randn({128, 6});
  const Tensor y = argmax(slice(x, 1, 0, 3), 1);
  const auto trained = [&](bool compiled) {
    nn::Sequential fake = nn::fake_quantize(model, {.momentum = 0.2});
    optim::Adam adam(fake.parameters(), {.lr = 0.03});
    const auto learn = [&](const Tensor& in, const Tensor& labels) {
      adam.zero_grad();
      cross_entropy(fake(in), labels).backward();
      adam.step();
    };
    const auto step = compile(learn);
    for (int i = 0; i < 60; ++i) compiled ? step(x, y) : learn(x, y);
    return fake;
  };
  const nn::Sequential fake = trained(true);
  const Tensor logits = nn::quantize(fake)(x);
  CHECK(mean(eq(argmax(logits, 1), y).to(DType::f32)).item<double>() > 0.97);
  CHECK(relative_gap(logits, nn::quantize(trained(false))(x)) < 0.02);

  const Tensor range = fake.state_dict().at("0.input_range");
  const Tensor before = range.clone();
  CHECK(all(isnan(fake(full({1, 6}, NAN)))).item<bool>());
  CHECK(same_bits(range, before));
  fake(x * 2);
  CHECK(is_close(range, before * 1.2));
  fake.eval();
  fake(x * 9);
  CHECK(is_close(range, before * 1.2));
}

TEST_CASE("nn quantize: a head trains on a frozen int8 trunk, eagerly and compiled") {
  manual_seed(4);
  const Tensor x = randn({64, 6});
  const Tensor y = argmax(slice(x, 1, 0, 3), 1);
  const nn::Sequential model(nn::Linear(6, 32), nn::ReLU(), nn::Linear(32, 32), nn::ReLU(),
                             nn::Linear(32, 3));
  const auto final_loss = [&](bool compiled) {
    const nn::Sequential net = nn::quantize(model, x, {.keep = {"4"}});
    net[4].requires_grad_();
    optim::Adam adam(net.parameters(), {.lr = 0.1});
    const auto learn = [&](const Tensor& in, const Tensor& labels) {
      adam.zero_grad();
      Tensor loss = cross_entropy(net(in), labels);
      loss.backward();
      adam.step();
      return loss;
    };
    const auto step = compile(learn);
    Tensor loss;
    for (int i = 0; i < 80; ++i) loss = compiled ? step(x, y) : learn(x, y);
    return loss;
  };
  const Tensor loss = final_loss(true);
  CHECK(loss.item<double>() < 0.2);
  CHECK(is_close(loss, final_loss(false), 1e-4));
}

TEST_CASE("nn quantize: a saved model loads, also under a compiled step") {
  manual_seed(5);
  const Tensor x = randn({8, 2, 8, 8});
  const nn::Sequential small = nn::quantize(mixed_cnn(), x);
  const ScratchFolder folder;
  io::save_safetensors(folder / "small", small.state_dict());
  const StateDict state = io::load_safetensors(folder / "small");
  CHECK(same_bits(nn::load_quantized(mixed_cnn(), state)(x), small(x)));

  const nn::Sequential other = nn::quantize(mixed_cnn(), x * 3);
  const auto step = compile([&](const Tensor& in) { return other(in); });
  step(x);
  other.load_state_dict(state);
  CHECK(same_bits(step(x), small(x)));
}

TEST_CASE("nn quantize: a file of format 1 still gives the same bits") {
  const nn::Sequential model(nn::Conv2d(1, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::LeakyReLU(0.1),
                             nn::MaxPool2d(2), nn::Flatten(), nn::Linear(36, 3));
  StateDict state = io::load_safetensors(source_path("tests/nn/int8_format_1.safetensors"));
  const Tensor x = state.extract("x").mapped();
  const Tensor y = state.extract("y").mapped();
  CHECK(same_bits(nn::load_quantized(model, state)(x), y));
}

TEST_CASE("nn quantize: codes pass through ZeroPad2d, with the bits and the files of f32 between") {
  manual_seed(1);
  const nn::Conv2d first(2, 4, 3), second(4, 3, 2);
  const nn::ZeroPad2d zeros(1, 0, -1, 2);
  const Tensor x = randn({3, 2, 7, 7});
  const nn::Sequential model(first, zeros, nn::MaxPool2d(2), second);
  const nn::Sequential small = nn::quantize(model, x);
  CHECK(small[1](small[0](x)).dtype() == DType::i8);
  const nn::Sequential in_f32 =
      nn::quantize(nn::Sequential(first, nn::Lambda(zeros), nn::MaxPool2d(2), second), x);
  CHECK(same_bits(small(x), in_f32(x)));
  for (const nn::Sequential& saved : {small, in_f32})
    CHECK(same_bits(nn::load_quantized(model, saved.state_dict())(x), small(x)));
}

TEST_CASE("nn quantize: a state that is not this model's is refused") {
  const nn::Sequential model = small_mlp();
  const StateDict good = nn::quantize(model, randn({4, 6})).state_dict();
  const auto refuses_with = [&](const std::string& key, const Tensor& value,
                                const std::vector<std::string>& parts) {
    StateDict state = good;
    state[key] = value;
    return refuses([&] { nn::load_quantized(model, state); }, parts);
  };
  CHECK(refuses_with("0.int8_format", longs({2}), {"load_quantized", "0.int8_format", "must be 1"}));
  CHECK(refuses_with("0.weight_codes", ones({16, 6}), {"0.weight_codes", "i8", "f32"}));
  CHECK(refuses_with("0.weight_scales", ones({5}), {"0.weight_scales", "[5]", "[16]"}));
  CHECK(refuses_with("0.weight_scales", -ones({16}), {"layer \"0\"", "positive"}));
  CHECK(refuses_with("0.input_quantization", floats({1, NAN, -128, 127}), {"layer \"0\"", "nan"}));
  CHECK(refuses_with("0.input_quantization", floats({0, 0, -128, 127}), {"layer \"0\"", "scale"}));
  CHECK(refuses_with("0.output_quantization", floats({9, 0, -128, 127}), {"layer \"0\"", "next layer"}));
  CHECK(refuses([&] { nn::load_quantized(model, model.state_dict()); }, {"not that of an int8 model"}));
}

TEST_CASE("nn quantize: misuse is refused") {
  const nn::Sequential model = small_mlp();
  const Tensor x = randn({4, 6});
  const nn::Sequential fake = nn::fake_quantize(model);
  CHECK(refuses([&] { nn::quantize(model); }, {"quantize", "samples"}));
  CHECK(refuses([&] { nn::calibrate(fake, x / 0); }, {"calibrate", "finite"}));
  CHECK(refuses([&] { nn::calibrate(fake, zeros({0, 6})); }, {"calibrate", "no samples"}));
  CHECK(fake.is_training());
  CHECK(refuses([&] { nn::quantize(fake); }, {"layer \"0\"", "no input"}));
  CHECK(refuses([&] { nn::quantize(nn::Linear(6, 2), x); }, {"Linear", "Sequential"}));
  CHECK(refuses([&] { nn::quantize(model, x, {.keep = {"7"}}); }, {"\"7\"", "no such layer"}));
  CHECK(refuses([&] { nn::quantize(model, x, {.keep = {"1"}}); }, {"\"1\"", "ReLU"}));
  CHECK(refuses([&] { nn::quantize(model.clone().to(DType::f64), x); }, {"layer \"0\"", "f64"}));
  const nn::Sequential small = nn::quantize(model, x);
  CHECK(refuses([&] { small(x.clone().requires_grad_()); }, {"no gradient"}));
  CHECK(refuses([&] { small(x.to(DType::i8)); }, {"Int8", "i8"}));
  const nn::Sequential normed = nn::quantize(nn::Sequential(nn::Linear(6, 4), nn::BatchNorm1d(4)), x);
  CHECK(refuses([&] { normed(ones({2, 4, 6})); }, {"BatchNorm1d", "2 dims", "[2, 4, 6]"}));
  model.state_dict().at("2.weight").fill_(NAN);
  CHECK(refuses([&] { nn::quantize(model, x); }, {"2.weight", "NaN"}));
}

}  // namespace
}  // namespace spool::test
