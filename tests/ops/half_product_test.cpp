// Products with f16 and bf16 weights, which are read as they are stored.
#include <spool/spool.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

/// The product and its three gradients. Small whole numbers make every sum exact, in any order.
std::vector<Tensor> half_product_results(DType dtype, const Shape& sizes, bool turned) {
  manual_seed(1);
  const auto whole = [&](const Shape& shape) { return randint(-2, 3, shape).to(dtype).requires_grad_(); };
  const int64_t m = sizes[0], n = sizes[1], k = sizes[2];
  const Tensor x = whole({m, k}), w = turned ? whole({n, k}) : whole({k, n}), bias = whole({n});
  const Tensor y = linear(x, turned ? w : transpose(w, 0, 1), bias);
  std::vector<Tensor> results = grad(y, {x, w, bias}, {.seed = whole({m, n}).detach()});
  results.push_back(y.detach());
  return results;
}

TEST_CASE("half weights: results and gradients are those of f32, rounded once") {
  for (const Shape& sizes : {Shape{1, 1, 1}, {1, 37, 71}, {4, 130, 19}, {5, 37, 71}, {9, 203, 1100}}) {
    for (const bool turned : {false, true}) {
      const std::vector<Tensor> expected = half_product_results(DType::f32, sizes, turned);
      for (const DType dtype : {DType::f16, DType::bf16}) {
        INFO(to_string(sizes), turned ? " turned " : " ", std::string(name_of(dtype)));
        const ForcedWorkers workers(turned ? 3 : 2);
        const std::vector<Tensor> found = half_product_results(dtype, sizes, turned);
        for (size_t i = 0; i < found.size(); ++i) CHECK(is_close(found[i], expected[i].to(dtype), 0));
      }
    }
  }
}

TEST_CASE("half weights: infinities, NaN and subnormal numbers are widened as such") {
  const Tensor w = floats({INFINITY, -INFINITY, NAN, 0x1p-24F, -65504}, {1, 5}).to(DType::f16);
  for (const int64_t rows : {1, 6})
    CHECK(is_close(matmul(ones({rows, 1}, DType::f16), w), expand(w, {rows, 5}), 0));
}

TEST_CASE("half weights: a plan holds no f32 copy of them") {
  const Tensor w = ones({4096, 512}, DType::bf16);
  for (const int64_t rows : {1, 8}) {
    const ForcedWorkers one(1);
    const auto step = compile([&](const Tensor& x) { return linear(x, w); });
    step.prepare(ones({rows, 512}, DType::bf16));
    CHECK(step.report().arena_bytes < w.numel());
  }
}

}  // namespace
}  // namespace spool::test
