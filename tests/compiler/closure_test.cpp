// A compiled step and the variables of its closure: eager code's effect, or a message with the way out.
#include <map>
#include <optional>

#include "tests/support/parity.hpp"
#include "tests/support/sequence.hpp"
#include "tests/support/system_calls.hpp"

namespace spool::test {
namespace {

/// As check_parity(), and all that is said names copy_().
template <class Scenario>
void check_parity_with_warning(const Scenario& scenario) {
  const std::vector<std::string> said = warnings_of([&] { check_parity(scenario); });
  CHECK(!said.empty());
  for (const std::string& text : said) CHECK(text.find("copy_()") != std::string::npos);
}

template <class Scenario>
void check_quiet_parity(const Scenario& scenario) {
  CHECK(warnings_of([&] { check_parity(scenario); }).empty());
}

TEST_CASE("closure: an LSTM's state is carried by assignment") {
  check_parity_with_warning([](auto wrap) {
    const nn::LSTM lstm(2, 3);
    optim::SGD sgd(lstm.parameters(), {.lr = 0.1});
    nn::LSTMState state;
    const auto step = wrap([&](const Tensor& x) {
      sgd.zero_grad();
      const auto [y, next] = lstm(x, state);
      state = {next.h.detach(), next.c.detach()};
      sum(y).backward();
      sgd.step();
      return y.detach();
    });
    std::vector<Tensor> seen;
    for (int i = 0; i < 7; ++i) {
      if (i == 1 || i == 4) state = {};
      seen.push_back(step(randn({2, 1, 2})));
    }
    seen.push_back(state.c);
    return seen;
  });
}

TEST_CASE("closure: a variable that the step assigns follows, whoever else holds its tensor") {
  const Tensor start = zeros({});
  Tensor h = start;
  const auto step = compile([&](const Tensor& x) { return h = h + sum(x); });
  CHECK(warns(
      [&] {
        for (const double expected : {4, 8, 12, 16}) CHECK(has_values(step(ones({4})), {expected}));
      },
      {"assigned", "every call", "copy_()"}));
  CHECK(has_values(h, {16}));
  CHECK(has_values(start, {0}));
}

TEST_CASE("closure: an assignment that no replay could make is refused, and taken back") {
  Tensor h = zeros({});
  auto step = compile([&](const Tensor& ids) { h = h + sum(gather(ones({3}), ids)); });
  CHECK(refuses([&] { step.prepare(longs({0})); }, {"assigned", "copy_()"}));
  CHECK(has_values(h, {0}));
  warnings_of([&] { step(longs({0})); });
  CHECK(refuses([&] { step(longs({3})); }, {"gather", "3"}));
  CHECK(step.try_run({longs({0})}, {}) == RunStatus::no_plan);
  step.lock();
  CHECK(refuses([&] { step(longs({0})); }, {"copy_()"}));
  CHECK(refuses([&] { compile([&] { (h = h + 1).item<float>(); })(); }, {"item"}));
  CHECK(has_values(h, {1}));
}

TEST_CASE("closure: a cache or an average may be made on first use") {
  check_parity_with_warning([](auto wrap) {
    std::map<int64_t, Tensor> first_of_length;
    std::optional<Tensor> average;
    const auto step = wrap([&](const Tensor& x) {
      if (!first_of_length.contains(x.size(0))) first_of_length[x.size(0)] = x;
      if (!average) average = mean(x);
      lerp_(*average, mean(x), 0.5);
      return x - first_of_length[x.size(0)] + *average;
    });
    std::vector<Tensor> seen;
    seen.reserve(8);
    for (int i = 0; i < 8; ++i) seen.push_back(step(randn({2 + i % 2})));
    return seen;
  });
}

TEST_CASE("closure: a step that filled a cache, or only writes a variable, is soon replayed") {
  Tensor mask;
  Tensor last;
  auto cached = compile([&](const Tensor& x) { return x * (mask.defined() ? mask : mask = ones({2}) * 3); });
  auto noting = compile([&](const Tensor& x) { return (last = x * 2) + 1; });
  const std::vector<std::string> said = warnings_of([&] {
    for (int i = 0; i < 5; ++i) {
      CHECK(has_values(cached(ones({2})), {3, 3}));
      CHECK(has_values(noting(ones({2})), {3, 3}));
      cached.lock();
    }
  });
  CHECK(said.size() == 2);
  CHECK(cached.report().recordings == 2);
  CHECK(noting.report().recordings == 2);
  CHECK(refuses([&] { last + 1; }, {"no values", "copy_()"}));
}

TEST_CASE("closure: a step that only keeps a result with its history, or a list of them, is soon replayed") {
  const nn::Linear layer(2, 2);
  Tensor last;
  std::vector<Tensor> list;
  const auto keeping = compile([&](const Tensor& x) { last = tanh(layer(tanh(x))); });
  const auto listing = compile([&](const Tensor& x) { list.clear(), list.push_back(x * 2); });
  warnings_of([&] {
    for (int i = 0; i < 5; ++i) keeping(ones({1, 2})), listing(ones({1, 2}));
  });
  CHECK(keeping.report().recordings == 2);
  CHECK(listing.report().recordings == 2);
}

TEST_CASE("closure: the step may swap variables, or replace a layer's tensor") {
  check_parity_with_warning([](auto wrap) {
    Tensor a = randn({2});
    Tensor b = randn({2});
    std::vector<Tensor> pair{randn({2}), randn({2})};
    nn::Linear layer(2, 2);
    const auto swapping = wrap([&] {
      std::swap(a, b);
      return a * 1;
    });
    const auto rebuilding = wrap([&] {
      pair = std::vector{pair[1], pair[0]};
      return pair[0] * 1;
    });
    const auto biasing = wrap([&] {
      layer.bias = layer.bias.detach() + 1;
      return layer(a).detach();
    });
    std::vector<Tensor> seen;
    for (int i = 0; i < 4; ++i) seen.insert(seen.end(), {swapping(), rebuilding(), biasing()});
    return seen;
  });
}

TEST_CASE(
    "closure: optimizers, layers and variables may be replaced between calls, while the old ones live") {
  check_quiet_parity([](auto wrap) {
    auto model = nn::Sequential(nn::Linear(2, 2), nn::ReLU());
    nn::Dropout dropout(0.5);
    const std::vector<Tensor> weights = model.parameters();
    optim::SGD sgd(weights, {.lr = 0.1});
    optim::SGD other(weights, {.lr = 0.3});
    const optim::StepLR schedule(sgd, {.step_size = 1});
    Tensor a = randn({2});
    Tensor b = randn({2});
    const auto step = wrap([&] {
      sgd.zero_grad();
      const Tensor y = model(a) + dropout(b);
      sum(y * y).backward();
      sgd.step();
      return y.detach();
    });
    std::vector<Tensor> seen = weights;
    for (int i = 0; i < 14; ++i) {
      if (i == 2) sgd = optim::SGD(weights, {.lr = 0.001});
      if (i == 4) model.replace(1, nn::Tanh());
      if (i == 6) model.push_back(nn::Sigmoid());
      if (i == 8) std::swap(sgd, other);
      if (i == 9) dropout = nn::Dropout(0.1);
      if (i >= 10) std::swap(a, b);
      seen.push_back(step());
    }
    return seen;
  });
}

TEST_CASE("closure: a layer without tensors may be replaced between calls") {
  check_quiet_parity([](auto wrap) {
    nn::LeakyReLU direct(0.1);
    auto nested = nn::Sequential(nn::LeakyReLU(0.1));
    nn::Dropout dropout(0.5);
    const auto step = wrap([&](const Tensor& x) { return direct(x) + nested(x) + dropout(x); });
    std::vector<Tensor> seen;
    for (int i = 0; i < 5; ++i) {
      if (i == 1) direct = nn::LeakyReLU(0.5);
      if (i == 2) nested[0].as<nn::LeakyReLU>() = nn::LeakyReLU(0.7);
      if (i == 3) (dropout = dropout.clone()).eval();
      seen.push_back(step(-ones({8})));
    }
    return seen;
  });
}

TEST_CASE("closure: a prepared step follows its layers when their vector grows") {
  std::vector<nn::BatchNorm1d> norms{nn::BatchNorm1d(1)};
  std::vector<nn::Sequential> models{nn::Sequential(nn::ReLU())};
  const auto step = compile([&](const Tensor& x) { return models[0](norms[0](x)); });
  const Tensor x = reshape(arange(2).to(DType::f32), {2, 1}) * 1000;
  const Tensor out = zeros({2, 1});
  step.prepare(x);
  norms.reserve(9);
  models.reserve(9);
  CHECK(step.try_run({x}, {out}) == RunStatus::ok);
  CHECK(has_values(out, {0, 1}));
}

TEST_CASE("closure: state that was reset is still carried, beside a variable that is only written") {
  check_parity_with_warning([](auto wrap) {
    Tensor state;
    Tensor last;
    const auto step = wrap([&](const Tensor& x) {
      last = x * 2;
      state = state.defined() ? state + x : x * 1;
      return state * 1;
    });
    std::vector<Tensor> seen;
    for (int i = 0; i < 5; ++i) {
      if (i == 1) seen.push_back(std::exchange(state, Tensor()));
      seen.push_back(step(randn({2})));
    }
    return seen;
  });
}

TEST_CASE("closure: other handles to its tensors come and go without a new recording") {
  std::vector<Tensor> held{ones({2})};
  auto step = compile([&](const Tensor& x) {
    Tensor y = held[0];
    y = y * x;
    return y;
  });
  const Tensor x = ones({2});
  const Tensor out = zeros({2});
  step.prepare(x);
  step.lock();
  for (int i = 0; i < 9; ++i) {
    Tensor copy = held[0];
    copy = copy + 1;
    held.push_back(copy);  // moves the variable now and then
    CHECK(system_calls_of([&] { CHECK(step.try_run({x}, {out}) == RunStatus::ok); }).locks == 0);
  }
  CHECK(step.report().recordings == 1);
  held = std::vector{held[0]};
  CHECK(has_values(step(x), {1, 1}));
  held[0] = zeros({2});
  CHECK(step.try_run({x}, {out}) == RunStatus::no_plan);
  CHECK(refuses([&] { step(x); }, {"locked"}));
}

TEST_CASE("closure: random steps that assign, swap and write act as eager code does") {
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    INFO("seed ", seed);
    const auto scenario = [seed](auto wrap) {
      Sequence sequence(seed);
      std::vector<Tensor> variables{randn({3}), randn({3}), randn({3}), {}};
      const auto draw_statement = [&]() -> std::function<void(const Tensor&)> {
        const auto i = static_cast<size_t>(sequence.below(3));
        const auto j = static_cast<size_t>(sequence.below(3));
        switch (sequence.below(8)) {
          case 0: return [&, i, j](const Tensor& x) { variables[i] = tanh(variables[i] + variables[j] * x); };
          case 1: return [&, i, j](const Tensor&) { variables[i] = variables[j]; };
          case 2: return [&, i, j](const Tensor&) { std::swap(variables[i], variables[j]); };
          case 3: return [&, i, j](const Tensor& x) { variables[i].copy_(sin(variables[j]) + x); };
          case 4: return [&, i](const Tensor&) { variables[i] = variables[i].detach(); };
          case 5: return [&](const Tensor&) { variables = std::vector(variables); };
          case 6:
            return [&, i](const Tensor& x) {
              if (!variables[3].defined()) variables[3] = x * 2;
              variables[i] += variables[3];
            };
          default: return [&, i](const Tensor& x) { variables[i] *= cos(x); };
        }
      };
      std::vector<std::function<void(const Tensor&)>> statements;
      for (int64_t count = 1 + sequence.below(3); count > 0; --count) statements.push_back(draw_statement());
      const auto step = wrap([&](const Tensor& x) {
        const Tensor before = variables[0] + 2 * variables[1] + 3 * variables[2];
        for (const auto& statement : statements) statement(x);
        return before - variables[0];
      });
      std::vector<Tensor> seen;
      for (int call = 0; call < 6; ++call) {
        if (sequence.below(3) == 0) draw_statement()(randn({3}));
        seen.push_back(step(randn({3})));
      }
      seen.insert(seen.end(), variables.begin(), variables.begin() + 3);
      return seen;
    };
    warnings_of([&] { check_parity(scenario); });
  }
}

TEST_CASE("closure: no gradient is lost in silence at a compiled body") {
  const nn::Linear body(2, 2);
  const nn::Linear head(2, 1);
  const Tensor x = ones({1, 2});
  const auto features = compile([&](const Tensor& input) { return body(input); });
  const auto doubled = compile([](const Tensor& input) { return input * 2; });
  const auto learn = compile([&](const Tensor& input) { sum(head(input)).backward(); });
  doubled(x);
  learn(x);
  head.zero_grad();
  const std::function<void()> losses[] = {[&] { sum(head(features(x))).backward(); },
                                          [&] { sum(features(x)).backward(); },
                                          [&] { sum(head(relu(doubled(features(x))))).backward(); },
                                          [&] {
                                            sum(head(zeros({1, 2}).copy_(features(x)))).backward();
                                          },
                                          [&] { learn(features(x)); }};
  for (const auto& loss : losses) CHECK(refuses(loss, {"backward", "compiled step"}));
  CHECK(!head.weight.grad().defined());
  CHECK(warns([&] { grad(sum(head(features(x))), {head.weight}); }, {"compile()", "detach()"}));

  sum(head(features(x).detach())).backward();
  compile([&] { sum(head(features(x))).backward(); })();
  CHECK(is_close(body.weight.grad(), grad(sum(head(body(x))), {body.weight})[0]));
  body.requires_grad_(false);
  sum(head(features(x))).backward();
}

TEST_CASE("closure: using a gradient that a step dropped names keep_grads") {
  const Tensor w = ones({2}).requires_grad_();
  optim::SGD sgd({w}, {.lr = 0.1});
  optim::SGD second({w}, {.lr = 0.1});
  const auto step = compile([&] {
    sgd.zero_grad();
    sum(w).backward();
    sgd.step();
  });
  CHECK(warnings_of([&] { step(), step(), sgd.zero_grad(), sum(w).backward(); }).empty());
  step();
  CHECK(warns([&] { clip_grad_norm_({w}, 1); }, {"keep_grads"}));
  CHECK(warns([&] { second.step(), second.step(); }, {"keep_grads"}));
}

TEST_CASE("closure: adding to a dropped gradient, as a GAN does, warns only once the sum is used") {
  const Tensor critic = ones({2}).requires_grad_();
  optim::SGD sgd({critic}, {.lr = 0.1});
  const auto learn = compile([&] {
    sgd.zero_grad();
    sum(critic).backward();
    sgd.step();
  });
  const auto pass_through = [&] { sum(critic * 2).backward(); };
  const auto adding = compile(pass_through);
  const auto renewing = compile([&] { sgd.zero_grad(), pass_through(); });
  const auto setting = compile([&] { critic.set_grad(ones({2})); });
  for (const auto& add : {std::function<void()>(pass_through), std::function<void()>(adding)}) {
    CHECK(warnings_of([&] { learn(), add(), learn(), add(); }).empty());
    CHECK(warns([&] { critic.grad(); }, {"keep_grads"}));
  }
  CHECK(warnings_of([&] { learn(), renewing(), critic.grad(), learn(), setting(), critic.grad(); }).empty());
}

TEST_CASE("closure: verify catches the host state that a plan has frozen") {
  const Tensor w = ones({2}).requires_grad_();
  optim::Adam adam({w});
  int calls = 0;
  const auto accumulating = compile(
      [&] {
        sum(w).backward();
        if (++calls % 4 == 0) adam.step();
      },
      {.verify = true});
  for (int i = 0; i < 3; ++i) accumulating();
  CHECK(refuses([&] { accumulating(); }, {"verify", "adam"}));
  CHECK(has_values(w, {1, 1}));

  Tensor extra;
  std::vector<float> host{1, 2, 3};
  const auto step =
      compile([&] { return extra.defined() ? extra * tensor(host) : tensor(host); }, {.verify = true});
  for (int i = 0; i < 2; ++i) CHECK(has_values(step(), {1, 2, 3}));
  host[1] = 5;
  CHECK(refuses([&] { step(); }, {"verify"}));
  host[1] = 2;
  extra = ones({3});
  CHECK(refuses([&] { step(); }, {"verify", "mul"}));
}

TEST_CASE("closure: a custom op reads a captured tensor as the step has left it") {
  check_quiet_parity([](auto wrap) {
    const Tensor scale = ones({1}).requires_grad_();
    optim::SGD sgd({scale}, {.lr = 0.5});
    const CustomOp scaled(
        "scaled", [&](const auto& in) { return in[0] * scale.item<float>(); },
        [](const auto& /*in*/, const Tensor& /*out*/, const Tensor& g) { return std::vector{g}; });
    const auto step = wrap([&](const Tensor& x) {
      sgd.zero_grad();
      sum(scale * x).backward();
      const Tensor before = scaled(x);
      sgd.step();
      const Tensor between = scaled(x);
      scale.detach() += 3;
      return stack({before, between, scaled(x)});
    });
    return std::vector{step(randn({2})), step(randn({2}))};
  });
}

TEST_CASE("closure: too many shapes name max_plans, once for each step") {
  const auto cycle = [] {
    const auto step = compile([](const Tensor& x) { return sum(x); });
    for (int64_t i = 0; i < 120; ++i) step(ones({2, 1 + i % 60}));
  };
  CHECK(warns(cycle, {"max_plans", "16"}));
  CHECK(warnings_of([&] { cycle(), cycle(); }).size() == 2);
}

}  // namespace
}  // namespace spool::test
