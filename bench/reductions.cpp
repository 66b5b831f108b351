// Sums, softmax, cross-entropy and norms, as eager calls on one thread.
#include <spool/autograd/grad.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>

#include <cstdio>
#include <functional>

#include "bench/timing.hpp"

using namespace spool;

namespace {

/// Times `f` alone, and with the gradient of its input.
void report(const char* name, const Shape& shape, const std::function<Tensor(const Tensor&)>& f) {
  constexpr double stretch_ms = 4;
  const Tensor x = randn(shape);
  const Tensor seed = randn_like(f(x));
  const double forward = bench::microseconds([&] { f(x); }, stretch_ms);
  x.requires_grad_();
  const double both = bench::microseconds([&] { grad(f(x), {x}, {.seed = seed}); }, stretch_ms);
  std::printf("%-16s %-18s %10.2f %14.2f\n", name, to_string(shape).c_str(), forward, both);
}

}  // namespace

int main() {
  set_num_threads(1);
  std::printf("%-35s %10s %14s\n", "microseconds", "forward", "with backward");
  for (const Shape& shape : {Shape{16, 32}, Shape{512, 256}, Shape{4096, 1024}}) {
    report("column sums", shape, [](const Tensor& x) { return sum(x, 0); });
    report("row sums", shape, [](const Tensor& x) { return sum(x, 1); });
  }
  for (const Shape& shape : {Shape{2048, 4}, Shape{2048, 10}, Shape{2048, 32}, Shape{64, 1000}}) {
    report("softmax", shape, [](const Tensor& x) { return softmax(x, 1); });
  }
  for (const Shape& shape : {Shape{1, 4}, Shape{16, 4}, Shape{64, 10}, Shape{512, 100}}) {
    const Tensor labels = randint(0, shape[1], {shape[0]});
    report("cross_entropy", shape, [&](const Tensor& x) { return cross_entropy(x, labels); });
  }
  for (const Shape& shape : {Shape{512, 64}, Shape{64, 768}}) {
    const Tensor weight = randn({shape[1]});
    report("layer_norm", shape, [&](const Tensor& x) { return layer_norm(x, weight, weight); });
  }
  for (const Shape& shape : {Shape{64, 256}, Shape{64, 16, 14, 14}}) {
    const Tensor weight = randn({shape[1]});
    report("batch_norm", shape,
           [&](const Tensor& x) { return batch_norm(x, {}, {}, weight, weight, {.training = true}); });
  }
}
