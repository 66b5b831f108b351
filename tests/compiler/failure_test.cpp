// A step that cannot be recorded, or that meets a bad value, changes nothing.
#include <cmath>
#include <thread>

#include "tests/support/classifier.hpp"
#include "tests/support/joined_thread.hpp"
#include "tests/support/system_calls.hpp"

namespace spool::test {
namespace {

/// The state after two good steps, with `mishap` between them.
Tensor state_around(const CompileOptions& options, const std::function<void(const CompiledStep&)>& mishap) {
  Classifier net;
  const auto step = net.compiled(options);
  step(Classifier::features(4), Classifier::labels(4));
  mishap(step);
  step(Classifier::features(4), Classifier::labels(4));
  return net.state();
}

TEST_CASE("compile: a bad label changes no weight, moment, statistic or random state") {
  for (const bool optimize : {false, true}) {
    const auto bad_call = [](const CompiledStep& step) {
      CHECK(step.try_run({Classifier::features(4), longs({0, 1, 3, 2})}, {zeros({})}) ==
            RunStatus::bad_value);
    };
    CHECK(same_bits(state_around({.optimize = optimize}, bad_call),
                    state_around({.optimize = optimize}, [](const CompiledStep&) {})));
  }
  Classifier net;
  const Tensor before = net.state();
  CHECK(refuses(
      [&] {
        net.compiled()(Classifier::features(2), longs({0, 7}));
      },
      {"cross_entropy", "7", "3"}));
  CHECK(same_bits(net.state(), before));
}

TEST_CASE("compile: a bad index, even one computed after the update, changes nothing") {
  const Tensor table = ones({5, 2}).requires_grad_();
  optim::SGD sgd({table}, {.lr = 1});
  const auto step = compile([&](const Tensor& ids, const Tensor& shift) {
    sgd.zero_grad();
    sum(gather(table, ids)).backward();
    sgd.step();
    return gather(table, argmax(sum(table, {1}), 0) + shift);
  });
  CHECK(refuses([&] { step(longs({0, 5}), 0); }, {"gather", "5"}));
  CHECK(refuses([&] { step(longs({-1, 0}), 0); }, {"gather", "-1", "5"}));
  CHECK(refuses([&] { step(longs({0, 1}), 3); }, {"gather", "5"}));
  CHECK(same_bits(table, ones({5, 2})));
  CHECK(has_values(step(longs({0, 1}), -1), {0, 0}));
}

TEST_CASE("compile: skip_nonfinite skips and counts a step with a NaN or inf gradient") {
  const auto bad_calls = [](const CompiledStep& step) {
    for (const float bad : {NAN, INFINITY}) {
      const Tensor x = Classifier::features(4);
      x.data<float>()[7] = bad;
      const Tensor loss = zeros({});
      CHECK(step.try_run({x, Classifier::labels(4)}, {loss}) == RunStatus::skipped);
      CHECK(!std::isfinite(loss.item<float>()));
    }
    CHECK(step.report().skipped_steps == 2);
  };
  CHECK(same_bits(state_around({.skip_nonfinite = true}, bad_calls),
                  state_around({.skip_nonfinite = true}, [](const CompiledStep&) {})));
}

TEST_CASE("compile: skip_nonfinite sees a gradient that no optimizer gets, or gets only once it is clipped") {
  const Tensor w = ones({2}).requires_grad_();
  optim::SGD sgd({w}, {.lr = 1});
  const std::function<void(const Tensor&)> descents[] = {
      [&](const Tensor& x) { w.detach() -= grad(sum(w * x), {w})[0]; },
      [&](const Tensor& x) {
        sum(w * x).backward();
        w.detach() -= w.grad();
        w.set_grad({});
      },
      [&](const Tensor& x) {
        sgd.zero_grad();
        sum(w * x).backward();
        clip_grad_value_({w}, 1);
        sgd.step();
      }};
  for (const auto& descend : descents) {
    const auto step = compile(descend, {.skip_nonfinite = true});
    step(floats({1, INFINITY}));
    CHECK(step.report().skipped_steps == 1);
    CHECK(has_values(w, {1, 1}));
  }
}

TEST_CASE("compile: skip_nonfinite guards buffers and carried state too") {
  const nn::BatchNorm1d norm(1);
  const Tensor carried = zeros({});
  Tensor assigned = zeros({});
  const auto normalize = compile([&](const Tensor& x) { return norm(x); }, {.skip_nonfinite = true});
  const auto carry = compile([&](const Tensor& x) { carried.copy_(carried + x); }, {.skip_nonfinite = true});
  const auto assign = compile([&](const Tensor& x) { assigned = assigned + x; }, {.skip_nonfinite = true});
  normalize(floats({1, 9.97e36F}, {2, 1}));
  CHECK(normalize.report().skipped_steps == 1);
  CHECK(has_values(norm.state_dict().at("running_var"), {1}));
  warnings_of([&] {
    for (const float x : {1.0F, NAN, 2.0F}) carry(floats({x}, {}));
    for (const float x : {1.0F, NAN, 2.0F}) assign(floats({x}, {}));
  });
  CHECK(has_values(carried, {3}));
  CHECK(has_values(assigned, {3}));

  const auto mask =
      compile([&](const Tensor& x) { carried.copy_(where(x > 0, -HUGE_VAL, x)); }, {.skip_nonfinite = true});
  for (const float x : {1.0F, NAN}) mask(floats({x}, {}));
  CHECK(carried.item<float>() == -INFINITY);
}

TEST_CASE("compile: a skipped step returns what it computed beside a write to state") {
  for (const bool optimize : {false, true}) {
    const Tensor w = ones({2}).requires_grad_();
    const Tensor total = zeros({2});
    const Tensor mean = zeros({1});
    const Tensor variance = ones({1});
    optim::SGD sgd({w}, {.lr = 1});
    const auto step = compile(
        [&](const Tensor& x, const Tensor& other) {
          sgd.zero_grad();
          sum(w * x).backward();
          sgd.step();
          const Tensor noise = rand({2});
          const Tensor normal =
              batch_norm(reshape(other, {2, 1}), mean, variance, {}, {}, {.training = true});
          const Tensor doubled = other * 2;
          total += doubled;
          return std::vector{noise, normal, doubled};
        },
        {.skip_nonfinite = true, .optimize = optimize});
    manual_seed(3);
    const std::vector<Tensor> results = step(floats({NAN, 1}), floats({3, 7}));
    CHECK(same_bits(results[0], rand({2})));
    CHECK(has_values(results[1], {-1, 1}, 1e-5));
    CHECK(has_values(results[2], {6, 14}));
    CHECK(has_values(cat({w, total, mean, variance}), {1, 1, 0, 0, 0, 1}));
  }
}

TEST_CASE("compile: reading a value while recording throws, names the way out, and leaves all as it was") {
  Classifier net;
  const Tensor before = net.state();
  const Tensor x = Classifier::features(4);
  const auto peeks = compile([&] {
    const Tensor loss = net.learn(x, Classifier::labels(4));
    net.model.eval();
    return loss * loss.item<float>();
  });
  CHECK(refuses([&] { peeks(); }, {"item", "record"}));
  CHECK(refuses([&] { compile([&] { return nonzero(x); })(); }, {"nonzero", "size"}));
  CHECK(refuses([&] { compile([&] { return masked_select(x, x > 0); })(); }, {"masked_select", "record"}));
  CHECK(same_bits(net.state(), before));
  CHECK(net.model.is_training());
  CHECK(!net.model.parameters()[0].grad().defined());
  CHECK(has_values(compile([] { return nonzero(floats({0, 4}), {.size = 2}); })(), {1, -1}));
  CHECK(std::isfinite(net.compiled()(x, Classifier::labels(4)).item<float>()));
}

TEST_CASE("compile: history does not cross a step's border") {
  const Tensor w = ones({2}).requires_grad_();
  CHECK(refuses([&] { compile([&] { return sum(w); })().backward(); }, {"backward", "inside"}));
  const Tensor outside = exp(w);
  CHECK(refuses([&] { compile([&] { sum(outside).backward(); })(); }, {"exp", "outside"}));
  CHECK(refuses([&] { compile([](const Tensor& x) { sum(x).backward(); })(outside); }, {"detach"}));
  Tensor escaped;
  CHECK(warns([&] { compile([&] { escaped = w * 2; }).prepare(); }, {"closure", "copy_()"}));
  CHECK(refuses([&] { escaped + 1; }, {"record"}));
}

TEST_CASE("a failed allocation throws, wherever it falls, and the model still trains") {
  for (const bool compiled : {false, true}) {
    // A thread of its own starts with an empty pool.
    int failures = 0;
    for (int64_t room = 0; failures >= 0; room += 1 + room / 8) {
      JoinedThread([&] {
        Classifier net;
        const auto step = net.compiled();
        const Tensor x = Classifier::features(40);
        const Tensor y = Classifier::labels(40);
        const auto learn = [&] { return compiled ? step(x, y) : net.learn(x, y); };
        const bool survived = survives_full_heap(room, learn);
        if (survived) CHECK(failures > 5);
        failures = survived ? -1 : failures + 1;
        const auto first = learn().item<float>();
        for (int i = 0; i < 15; ++i) learn();
        CHECK(learn().item<float>() < first);
      }).join();
    }
  }
}

}  // namespace
}  // namespace spool::test
