// The cost of an update: per parameter, per element, and against the size of a table with a sparse gradient.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include "bench/timing.hpp"

using namespace spool;

namespace {

using Tensors = std::vector<Tensor>;
using Make = optim::Optimizer (*)(const Tensors&);

double step_time(Make make, const Tensors& parameters) {
  optim::Optimizer optimizer = make(parameters);
  return bench::microseconds([&] { optimizer.step(); }, 5);
}

Tensors with_gradients(int count, int64_t elements) {
  Tensors parameters;
  for (int i = 0; i < count; ++i) {
    parameters.push_back(randn({elements}).requires_grad_());
    parameters.back().set_grad(randn({elements}));
  }
  return parameters;
}

/// Each step names other rows, so that they are not in the cache.
double sparse_step_time(Make make, int64_t rows) {
  const Tensor table = zeros({rows, 32}).requires_grad_();
  Tensors gradients;
  for (int i = 0; i < 200; ++i) {
    gradients.push_back(
        grad(sum(embedding(table, randint(0, rows, {512}), {.sparse_grad = true})), {table})[0]);
  }
  optim::Optimizer optimizer = make({table});
  size_t next = 0;
  return bench::microseconds(
      [&] {
        table.set_grad(gradients[next++ % gradients.size()]);
        optimizer.step();
      },
      5);
}

}  // namespace

int main() {
  set_num_threads(1);
  const struct {
    const char* name;
    bool keeps_sparse;
    Make make;
  } optimizers[] = {
      {"SGD", true, [](const Tensors& p) -> optim::Optimizer { return optim::SGD(p); }},
      {"momentum", false,
       [](const Tensors& p) -> optim::Optimizer { return optim::SGD(p, {.momentum = 0.9}); }},
      {"Adam (lazy)", true,
       [](const Tensors& p) -> optim::Optimizer { return optim::Adam(p, {.lazy = true}); }},
      {"RMSprop", false, [](const Tensors& p) -> optim::Optimizer { return optim::RMSprop(p); }},
      {"Adagrad", true, [](const Tensors& p) -> optim::Optimizer { return optim::Adagrad(p); }},
  };
  fmt::print("{:12} {:>16} {:>16} {:>20} {:>20}\n", "us per step", "10 x 8 elements", "200K elements",
             "512 of 100K rows", "512 of 1M rows");
  for (const auto& [name, keeps_sparse, make] : optimizers) {
    fmt::print("{:12} {:16.2f} {:16.1f}", name, step_time(make, with_gradients(10, 8)),
               step_time(make, with_gradients(1, 200000)));
    if (keeps_sparse)
      fmt::print(" {:20.1f} {:20.1f}", sparse_step_time(make, 100000), sparse_step_time(make, 1000000));
    fmt::print("\n");
  }
}
