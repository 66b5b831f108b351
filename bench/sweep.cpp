// Compiled training steps of dense networks at sizes that nobody tuned for, to show cliffs in the products.
// Usage: bench_sweep [THREADS [ROUNDS]]   Each cell is the best GFLOP/s of a network with three layers of
// that width and ten classes. Widths count as whole vectors of 16, so that idle lanes do not show as a cliff.
#include <fmt/core.h>

#include <spool/spool.hpp>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "bench/timing.hpp"

namespace {

using namespace spool;

constexpr int64_t batch_sizes[] = {1, 2, 3, 5, 7, 10, 13, 17, 24, 33, 50, 75, 100, 150, 250, 375, 512};
constexpr int64_t widths[] = {20, 33, 50, 70, 100, 129, 200, 257, 384, 500, 777, 1024};
constexpr int64_t classes = 10;

double step_gflops(int64_t batch, int64_t width, bool adam) {
  const nn::Sequential model(nn::Linear(width, width), nn::ReLU(), nn::Linear(width, width), nn::ReLU(),
                             nn::Linear(width, classes));
  // A rate of 0 keeps the gradients from fading into denormals.
  optim::Optimizer optimizer = adam ? optim::Optimizer(optim::Adam(model.parameters(), {.lr = 0}))
                                    : optim::SGD(model.parameters(), {.lr = 0});
  const auto step = compile([&](const Tensor& x, const Tensor& labels) {
    optimizer.zero_grad();
    cross_entropy(model(x), labels).backward();
    optimizer.step();
  });
  const Tensor x = randn({batch, width}), labels = randint(0, classes, {batch});
  const double us = bench::microseconds([&] { step(x, labels); }, 0.5);
  const int64_t padded = (width + 15) / 16 * 16;
  return 2e-3 * static_cast<double>(batch * padded * (5 * width + 3 * classes)) / us;
}

}  // namespace

int main(int argc, char** argv) {
  set_num_threads(argc > 1 ? std::max(std::atoi(argv[1]), 1) : 1);
  const int rounds = argc > 2 ? std::max(std::atoi(argv[2]), 1) : 3;
  for (const bool adam : {false, true}) {
    // Rounds lie seconds apart, since a busy spell of the machine would pass for a cliff.
    std::map<std::pair<int64_t, int64_t>, double> best;
    for (int round = 0; round < rounds; ++round) {
      for (const int64_t batch : batch_sizes) {
        for (const int64_t width : widths) {
          double& cell = best[{batch, width}];
          cell = std::max(cell, step_gflops(batch, width, adam));
        }
      }
    }
    fmt::print("{:<4} width", adam ? "Adam" : "SGD");
    for (const int64_t width : widths) fmt::print("{:6}", width);
    for (const int64_t batch : batch_sizes) {
      fmt::print("\nbatch {:4}", batch);
      for (const int64_t width : widths) fmt::print("{:6.1f}", best[{batch, width}]);
    }
    fmt::print("\n\n");
  }
}
