// Eager elementwise ops on one thread: the cost of a call, and of an element in cache.
#include <fmt/core.h>

#include <spool/spool.hpp>

#include "bench/timing.hpp"

int main() {
  using namespace spool;
  set_num_threads(1);
  constexpr int64_t rows = 128;
  fmt::print("{:<18} {:>14} {:>12}\n", "", "ns per call", "ns per value");
  const auto report = [](const char* name, Tensor (*call)(const Tensor&)) {
    const auto nanoseconds = [&](const Tensor& x) { return 1e3 * bench::microseconds([&] { call(x); }, 2); };
    const Tensor large = randn({rows, 256});
    fmt::print("{:<18} {:>14.0f} {:>12.3f}\n", name, nanoseconds(randn({2, 5})),
               nanoseconds(large) / static_cast<double>(large.numel()));
  };
  using T = const Tensor&;
  report("copy", [](T x) { return x.clone(); });
  report("x + x", [](T x) { return x + x; });
  report("x * 3", [](T x) { return x * 3; });
  report("x > 0", [](T x) { return x > 0; });
  report("where", [](T x) { return where(x > 0, x, 1); });
  report("relu", relu);
  report("prelu", [](T x) { return prelu(x, select(x, 0, 0)); });
  report("exp", exp);
  report("log", log);
  report("tanh", tanh);
  report("sigmoid", sigmoid);
  report("sin", sin);
  report("silu", silu);
  report("gelu", [](T x) { return gelu(x); });
  report("gelu and backward", [](T x) {
    const Tensor leaf = x.detach().requires_grad_();
    gelu(leaf).backward(x);
    return leaf.grad();
  });
  report("dropout", [](T x) { return dropout(x); });
  report("randn", randn_like);
}
