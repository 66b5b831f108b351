// What compile() costs before the first replay, and how that grows with the graph.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include "bench/timing.hpp"

using namespace spool;

namespace {

template <class Function>
void time_planning(const char* name, const Function& function) {
  const double microseconds = bench::microseconds([&] { compile(function).prepare(); });
  const auto recorded = compile(function, {.optimize = false});
  const auto planned = compile(function);
  recorded.prepare();
  planned.prepare();
  const StepReport report = planned.report();
  fmt::print("{:12}{:8} ops{:10.2f} ms   arena {:.3f} times the peak of live bytes\n", name,
             recorded.report().kernels.size(), microseconds / 1e3,
             static_cast<double>(report.arena_bytes) / static_cast<double>(report.peak_live_bytes));
}

}  // namespace

int main() {
  auto mlp =
      nn::Sequential(nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(), nn::Linear(128, 10));
  optim::Adam adam(mlp.parameters());
  const Tensor images = randn({64, 784});
  const Tensor labels = randint(0, 10, {64});
  time_planning("mlp", [&] {
    adam.zero_grad();
    cross_entropy(mlp(images), labels).backward();
    adam.step();
  });

  // A recurrence, unrolled: its activations all live until the backward pass.
  const nn::Linear cell(8, 8);
  optim::SGD sgd(cell.parameters());
  const Tensor start = randn({4, 8});
  for (const int steps : {500, 5'000}) {
    time_planning("recurrence", [&] {
      sgd.zero_grad();
      Tensor state = start;
      for (int i = 0; i < steps; ++i) state = tanh(cell(state)) * 0.5;
      sum(state).backward();
      sgd.step();
    });
  }
}
