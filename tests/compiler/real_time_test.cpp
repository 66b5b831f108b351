// What a control loop or an audio callback relies on.
#include <thread>

#include "tests/support/classifier.hpp"
#include "tests/support/joined_thread.hpp"
#include "tests/support/system_calls.hpp"
#include "tests/support/without_exceptions.hpp"

namespace spool::test {
namespace {

TEST_CASE("compile: a warm call allocates nothing, results included") {
  for (const bool keep_grads : {false, true}) {
    Classifier net;
    const auto step = net.compiled({.keep_grads = keep_grads});
    const Tensor x = Classifier::features(300);
    const Tensor y = Classifier::labels(300);
    const auto calls = [&] {
      for (int i = 0; i < 5; ++i) step(x, y).item<float>();
    };
    CHECK(system_calls_of(calls).allocations > 0);
    CHECK(system_calls_of(calls).allocations == 0);
  }
}

TEST_CASE("compile: prepare changes no state, and a locked step refuses new plans") {
  Classifier net;
  const Tensor before = net.state();
  auto step = net.compiled();
  step.prepare(Classifier::features(4), Classifier::labels(4));
  step.lock();
  CHECK(same_bits(net.state(), before));
  const Tensor drawn = rand({2});
  manual_seed(11);
  CHECK(same_bits(drawn, rand({2})));
  CHECK(refuses([&] { step(Classifier::features(5), Classifier::labels(5)); }, {"locked", "[5, 6]"}));
  CHECK(step.try_run({Classifier::features(5), Classifier::labels(5)}, {zeros({})}) == RunStatus::no_plan);
  for (const Tensor& output : {zeros({2}), zeros({}, DType::f64), Tensor()})
    CHECK(step.try_run({Classifier::features(4), Classifier::labels(4)}, {output}) == RunStatus::bad_output);
  CHECK(step.try_run({Classifier::features(4)}, {zeros({})}) == RunStatus::no_plan);
  CHECK(same_bits(net.state(), before));
}

TEST_CASE(
    "compile: try_run neither allocates nor locks, from the first call on a new thread, at any address") {
  Classifier eager;
  for (int i = 0; i < 3; ++i) eager.learn(Classifier::features(50), Classifier::labels(50));

  Classifier net;
  auto step = net.compiled({.keep_grads = true, .skip_nonfinite = true});
  step.prepare(Classifier::features(50), Classifier::labels(50));
  step.lock();
  std::vector<float> memory(1000);
  std::vector<Tensor> inputs;
  for (const int offset : {1, 310, 623})
    inputs.push_back(borrow(&memory[offset], {50, 6}).copy_(Classifier::features(50)));
  const Tensor y = Classifier::labels(50);
  const Tensor bad_y = y + 1;
  const Tensor loss = borrow(&memory[999], {});
  std::vector<RunStatus> statuses;
  statuses.reserve(6);
  SystemCalls calls;
  JoinedThread([&] {
    manual_seed(11);
    calls = system_calls_of([&] {
      for (const Tensor& x : inputs) {
        statuses.push_back(run_without_exceptions(step, x, y, loss));
        statuses.push_back(run_without_exceptions(step, x, bad_y, loss));
      }
    });
  }).join();
  CHECK(calls.allocations + calls.frees + calls.locks == 0);
  for (size_t i = 0; i < 6; ++i) CHECK(statuses[i] == (i % 2 == 0 ? RunStatus::ok : RunStatus::bad_value));
  CHECK(memory[999] > 0);
  CHECK(is_close(net.state(), eager.state(), 1e-4));
}

TEST_CASE("compile: the report counts kernels, multiply-adds and bytes, and times kernels on request") {
  const Tensor w = ones({8, 16});
  auto step = compile([&](const Tensor& x) { return cumsum(linear(x, w), 1); });
  step.time_kernels();
  step(ones({4, 16}));
  const StepReport report = step.report();
  CHECK(report.kernels.size() == 2);
  CHECK(report.kernels[1].name == "cumsum");
  CHECK(report.kernels[0].microseconds > 0);
  CHECK(report.multiply_adds == 4 * 8 * 16);
  CHECK(report.peak_live_bytes >= 2 * 4 * 8 * 4);
  CHECK(report.arena_bytes >= report.peak_live_bytes);
  CHECK(to_string(report).find("cumsum") != std::string::npos);
  CHECK(to_dot(step).starts_with("digraph"));
  CHECK(to_dot(step).find("cumsum") != std::string::npos);
}

}  // namespace
}  // namespace spool::test
