// The f32 product on one thread, against this core's multiply-add limit and OpenBLAS.
// Usage: bench_products [BATCH OUTPUTS INPUTS]...   Times the three products of each dense layer: its result,
// the gradient of its input, and that of its weight.
#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <vector>

#include "bench/timing.hpp"
#include "ops/internal/kernels/gemm.hpp"

#ifdef SPOOL_OPENBLAS
#include <cblas.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/products.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Independent multiply-adds in registers. Returns how many operations that was.
double spin(float* sink) {
  constexpr int chains = 12, rounds = 10000;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, sink[0]);
  hn::Vec<decltype(d)> sums[chains];
#pragma GCC unroll 12
  for (int i = 0; i < chains; ++i) sums[i] = hn::Set(d, sink[i]);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(factor, factor, sum);
  }
#pragma GCC unroll 12
  for (int i = 0; i < chains; ++i) sink[i] = hn::GetLane(sums[i]);
  return 2.0 * chains * rounds * static_cast<double>(hn::Lanes(d));
}

}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench {
HWY_EXPORT(spin);
namespace {

/// The best of several timings, since another guest on the same core can halve any one of them.
template <class Call>
double least_microseconds(const Call& call) {
  constexpr int timings = 6;
  double least = microseconds(call, 0.3);
  for (int i = 1; i < timings; ++i) least = std::min(least, microseconds(call, 0.3));
  return least;
}

double limit_gflops() {
  float sink[12] = {};
  double operations = 0;
  double us = INFINITY;
  for (int i = 0; i < 20; ++i)
    us = std::min(us, least_microseconds([&] { operations = HWY_DYNAMIC_DISPATCH(spin)(sink); }));
  return operations / us / 1e3;
}

auto filled(int64_t count) {
  auto values = hwy::AllocateAligned<float>(static_cast<size_t>(count + 1));
  for (int64_t i = 0; i < count; ++i) values[static_cast<size_t>(i)] = static_cast<float>(i % 17 - 8) / 8;
  return values;
}

void compare(int m, int n, int k, bool turns_a, bool turns_b, double limit) {
  using spool::kernels::MatrixStrides;
  const spool::kernels::Gemm gemm({m, n, k, turns_a ? MatrixStrides{1, m} : MatrixStrides{k, 1},
                                   turns_b ? MatrixStrides{1, k} : MatrixStrides{n, 1}, n});
  const auto a = filled(int64_t{m} * k), b = filled(int64_t{k} * n), c = filled(int64_t{m} * n);
  const auto scratch = filled(gemm.scratch_bytes / 4);
  const double operations = 2e-3 * m * n * k;
  const double us = least_microseconds([&] { gemm.run({a.get(), b.get(), c.get()}, scratch.get()); });
  fmt::print("{:5} {:5} {:5}  {}{} {:10.3f} {:8.1f} {:7.0f}%", m, n, k, turns_a ? 'T' : 'N',
             turns_b ? 'T' : 'N', us, operations / us, 100 * operations / us / limit);
#ifdef SPOOL_OPENBLAS
  openblas_set_num_threads(1);
  const auto blas = [&] {
    cblas_sgemm(CblasRowMajor, turns_a ? CblasTrans : CblasNoTrans, turns_b ? CblasTrans : CblasNoTrans, m, n,
                k, 1, a.get(), turns_a ? m : k, b.get(), turns_b ? k : n, 0, c.get(), n);
  };
  fmt::print(" {:9.1f}", operations / least_microseconds(blas));
#endif
  fmt::print("\n");
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  std::vector<int> sizes;
  for (int i = 1; i < argc; ++i) sizes.push_back(std::max(std::atoi(argv[i]), 1));
  // Batch, outputs and inputs of dense layers.
  if (sizes.empty())
    sizes = {1, 32, 32, 16, 32, 32, 64, 10, 128, 64, 128, 256, 64, 256, 784, 61, 250, 777, 256, 1024, 1024};
  const double limit = bench::limit_gflops();
  fmt::print(
      "Multiply-add limit: {:.1f} GFLOP/s\n    M     N     K  form       us  GFLOP/s of limit  OpenBLAS\n",
      limit);
  for (size_t i = 0; i + 2 < sizes.size(); i += 3) {
    const int batch = sizes[i], outputs = sizes[i + 1], inputs = sizes[i + 2];
    bench::compare(batch, outputs, inputs, false, true, limit);
    bench::compare(batch, inputs, outputs, false, false, limit);
    bench::compare(outputs, inputs, batch, true, false, limit);
  }
}
#endif
