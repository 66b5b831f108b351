#include <spool/core/settings.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/init.hpp>
#include <spool/nn/layers.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

namespace {

struct Tied : nn::Layer<Tied> {
  Tied() { second.weight = first.weight; }
  Tensor forward(const Tensor& x) const { return gain * second(drop(first(x))); }
  void members(nn::Members& m) override {
    m.child("first", first);
    m.child("drop", drop);
    m.child("second", second);
    m.parameter("gain", gain);
    m.buffer("count", count);
  }

  nn::Linear first{3, 3};
  nn::Dropout drop{0.5};
  nn::Linear second{3, 3, {.bias = false}};
  Tensor gain = ones({3}).requires_grad_();
  Tensor count = zeros({}, DType::i64);
};

template <class Entries>
std::string names_of(const Entries& entries) {
  std::string names;
  for (const auto& [name, value] : entries) names += name + " ";
  return names;
}

}  // namespace

TEST_CASE("a module lists a shared parameter once, and saves it under each name") {
  const auto model = nn::Sequential(nn::Identity(), Tied());
  CHECK(names_of(model.named_parameters()) == "1.gain 1.first.weight 1.first.bias ");
  CHECK(names_of(model.named_buffers()) == "1.count ");
  CHECK(names_of(model.state_dict()) == "1.count 1.first.bias 1.first.weight 1.gain 1.second.weight ");
  CHECK(names_of(model.named_children()) == "0 1 ");
  CHECK(names_of(model.named_modules()) == " 0 1 1.first 1.drop 1.second ");
  CHECK(to_string(model) ==
        "Sequential(\n  (0): Identity()\n  (1): Tied(\n    (first): Linear(3, 3)\n    (drop): Dropout(0.5)\n"
        "    (second): Linear(3, 3, bias=false)\n  )\n)");
}

TEST_CASE("copies of a module share weights and mode, and clones share nothing") {
  const Tied original;
  auto copy = nn::Sequential(original);
  const auto clone = copy.clone();
  const Tied& cloned = clone[0].as<Tied>();
  CHECK(copy[0].as<Tied>().gain.is_same(original.gain));
  CHECK(same_bits(cloned.first.weight, original.first.weight));
  CHECK(cloned.first.weight.is_same(cloned.second.weight));
  CHECK((cloned.gain.requires_grad() && cloned.gain.is_leaf()));

  copy.eval();
  original.count.fill_(5);
  nn::init::zeros_(original.gain);
  CHECK((!original.drop.is_training() && cloned.drop.is_training()));
  CHECK(!original.clone().drop.is_training());
  CHECK(has_values(cloned.count, {0}));
  CHECK(has_values(cloned.gain, {1, 1, 1}));
}

TEST_CASE("a copy that would be wrong is refused") {
  struct Derived : nn::Linear {
    Derived() : Linear(1, 1) {}
  };
  CHECK(refuses([] { nn::Sequential{Derived()}; }, {"Derived", "nn::Layer<Derived>"}));

  struct Pointing : nn::Layer<Pointing> {
    void members(nn::Members& m) override { m.child("inner", *inner); }
    std::shared_ptr<nn::Linear> inner = std::make_shared<nn::Linear>(1, 1);
  } const pointing;
  const Tensor weight = pointing.inner->weight;
  CHECK(refuses([&] { pointing.clone(); }, {"inner", "by value"}));
  CHECK(pointing.inner->weight.is_same(weight));

  struct Twice : nn::Layer<Twice> {
    void members(nn::Members& m) override {
      m.child("a", a);
      m.child("a", b);
    }
    nn::Identity a, b;
  };
  CHECK(refuses([] { Twice().parameters(); }, {"Twice", "\"a\" twice"}));
}

TEST_CASE("load_state_dict copies in place, or lists every fault and changes nothing") {
  const auto model = nn::Sequential(nn::Linear(2, 2), nn::Linear(2, 2));
  const std::vector<Tensor> handles = model.parameters();
  const StateDict before = model.clone().state_dict();
  const StateDict bad{
      {"0.weight", ones({2, 2})}, {"0.bias", ones({3})}, {"1.bias", ones({2})}, {"2.bias", ones({1})}};
  CHECK(refuses([&] { model.load_state_dict(bad); },
                {"\"0.bias\" has shape [3], but [2]", "missing key \"1.weight\"", "extra key \"2.bias\""}));
  CHECK(refuses([&] { model.load_state_dict(bad, {.strict = false}); }, {"0.bias"}));
  CHECK(same_bits(handles[0], before.at("0.weight")));

  StateDict swapped = model.state_dict();
  std::swap(swapped.at("0.weight"), swapped.at("1.weight"));
  model.load_state_dict(swapped);
  CHECK(same_bits(handles[0], before.at("1.weight")));
  CHECK(same_bits(handles[2], before.at("0.weight")));

  model.load_state_dict({{"1.bias", ones({2}, DType::f64)}, {"other", ones({})}}, {.strict = false});
  CHECK(same_bits(handles[3], ones({2})));
}

TEST_CASE("to(), freezing and zero_grad() act on the handles that are already out") {
  Tied model;
  const Tensor weight = model.first.weight;
  sum(model(ones({1, 3}))).backward();
  model.to(DType::f64);
  CHECK((weight.dtype() == DType::f64 && weight.grad().dtype() == DType::f64 && weight.requires_grad()));
  CHECK(model.count.dtype() == DType::i64);
  CHECK(refuses([&] { model.to(DType::i32); }, {"floating", "i32"}));

  model.zero_grad();
  model.first.requires_grad_(false);
  sum(model(ones({1, 3}, DType::f64))).backward();
  CHECK((!weight.grad().defined() && model.gain.grad().defined()));
}

TEST_CASE("Sequential takes layers and functions, and shows their types") {
  auto model = nn::Sequential(nn::Flatten(), [](const Tensor& x) { return x + 1; });
  const nn::Module& first = model[0];
  model.push_back("head", nn::Linear(6, 2));
  CHECK(&first == &model[0]);
  const Tensor x = randn({4, 2, 3});
  const nn::Linear head = model[-1].as<nn::Linear>();
  CHECK(same_bits(model(x), linear(reshape(x, {4, 6}) + 1, head.weight, head.bias)));
  CHECK(names_of(model.state_dict()) == "head.bias head.weight ");
  model.replace(-1, nn::Linear(6, 5));
  CHECK(model(x).shape() == Shape{4, 5});

  CHECK((model[1].is<nn::Lambda>() && !model[1].is<nn::Linear>()));
  CHECK(refuses([&] { model[0].as<nn::Linear>(); }, {"Flatten", "Linear"}));
  CHECK(refuses([&] { model[3]; }, {"index 3", "3 layers"}));
  CHECK(refuses([&] { model.push_back("head", nn::Identity()); }, {"head"}));
  CHECK(refuses([&] { nn::Sequential(nn::ModuleList(head))(x); }, {"ModuleList", "forward()"}));
}

TEST_CASE("Dropout acts only while training") {
  manual_seed(1);
  const nn::Dropout dropout(0.75);
  CHECK(has_values(stack({amin(dropout(ones({99}))), amax(dropout(ones({99})))}), {0, 4}));
  dropout.eval();
  CHECK(same_bits(dropout(ones({99})), ones({99})));
  CHECK(refuses([] { nn::Dropout(1.5); }, {"Dropout", "1.5"}));
  CHECK(refuses([] { nn::Linear(-1, 2); }, {"Linear", "in_features", "-1"}));
}

TEST_CASE("initial weights have PyTorch's spread") {
  using namespace nn::init;
  manual_seed(1);
  const auto spread = [](const Tensor& w, double variance) {
    return has_values(mean(square(w)) / variance, {1}, 0.02);
  };
  const Tensor w = zeros({100, 50, 2, 2}).requires_grad_();
  CHECK(spread(nn::Linear(200, 100).weight, 1.0 / 3 / 200));
  CHECK(spread(xavier_uniform_(w, 2), 4 * 2.0 / 600));
  CHECK(spread(xavier_normal_(w), 2.0 / 600));
  CHECK(spread(kaiming_uniform_(w, {.a = 1}), 1.0 / 200));
  CHECK(spread(kaiming_normal_(w, {.mode = Fan::out}), 2.0 / 400));
  CHECK(w.is_leaf());
  CHECK(refuses([] { xavier_normal_(zeros({3})); }, {"xavier_normal_", "[3]"}));

  const Tensor tall = orthogonal_(zeros({9, 4}), 2);
  const Tensor wide = orthogonal_(zeros({4, 9}));
  CHECK(is_close(matmul(transpose(tall, 0, 1), tall), 4 * eye(4)));
  CHECK(is_close(linear(wide, wide), eye(4)));
}
