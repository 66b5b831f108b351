#include <spool/autograd/grad.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/references/lines.hpp"

using namespace spool;
using namespace spool::test;

namespace {

Tensor gradient_of(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  return grad(sum(f(x.requires_grad_())), {x})[0];
}

}  // namespace

TEST_CASE("f32 sums do not stall at 2^24") {
  const Tensor x = ones({int64_t{1} << 25, 2});
  CHECK(has_values(mean(x, 0), {1, 1}));
  CHECK(has_values(mean(x), {1}));
  // From 2^24 on, adding 1 to an f32 changes nothing.
  CHECK(has_values(cumsum(floats({0x1p24F, 1, 1, 1, 1}), 0),
                   {0x1p24, 0x1p24, 0x1p24 + 2, 0x1p24 + 4, 0x1p24 + 4}));
}

TEST_CASE("long sums and maxima are right, and the same at any worker count") {
  for (const Shape& shape :
       {Shape{2, 70001, 1}, Shape{2, 9001, 5}, Shape{1, 300, 557}, Shape{3, 130, 40}, Shape{3, 2100, 1}}) {
    CAPTURE(shape);
    const Tensor x = rand(shape);
    const std::vector<double> values = x.to_vector<double>();
    Line totals(static_cast<size_t>(shape[0] * shape[2]));
    Line maxima(totals.size());
    for (int64_t i = 0; i < x.numel(); ++i) {
      const auto place = static_cast<size_t>(i / (shape[1] * shape[2]) * shape[2] + i % shape[2]);
      totals[place] += values[static_cast<size_t>(i)];
      maxima[place] = std::max(maxima[place], values[static_cast<size_t>(i)]);
    }
    const Tensor result = sum(x, 1);
    CHECK(has_values(result, totals, 1e-6));
    CHECK(has_values(sum(x.to(DType::f64), 1), totals, 1e-12));
    CHECK(is_close(mean(x, 1), result / shape[1], 1e-6));
    const ForcedWorkers workers(3);
    CHECK(same_bits(sum(x, 1), result));
    CHECK(has_values(amax(x, 1), maxima));
    CHECK(has_values(-amin(-x, 1), maxima));
  }
}

TEST_CASE("reductions give PyTorch's dtypes and empty results") {
  CHECK(sum(ones({300}, DType::u8)).dtype() == DType::i64);
  CHECK(has_values(sum(ones({300}, DType::boolean)), {300}));
  CHECK(amax(ones({3}, DType::i8)).dtype() == DType::i8);
  CHECK(any(ones({3})).dtype() == DType::boolean);
  CHECK(cumsum(ones({3}, DType::i32), 0).dtype() == DType::i64);
  CHECK(has_values(sum(ones({3, 2, 4097}, DType::f16), {0, 2}), {12288, 12288}));  // 12291, rounded once
  CHECK(has_values(mean(zeros({0})), {NAN}));
  CHECK(has_values(var(floats({3})), {NAN}));
  CHECK(has_values(logsumexp(zeros({0}), 0), {-HUGE_VAL}));
  CHECK(refuses([] { sum(ones({2, 3}), {1, -1}); }, {"sum", "dim 1 appears twice"}));
  CHECK(refuses([] { argmax(zeros({0})); }, {"argmax", "no element"}));
}

TEST_CASE("a NaN at any place wins an extreme and spoils a softmax") {
  for (int64_t place = 0; place < 67; ++place) {
    const Tensor x = rand({67});
    select(x, 0, place).fill_(NAN);
    CHECK(has_values(max(x), {NAN}));
    CHECK(has_values(min(x), {NAN}));
    CHECK(has_values(amax(stack({x, x}, 1), 0), {NAN, NAN}));
    CHECK(argmin(x).item<int64_t>() == place);
    CHECK(has_values(softmax(x, 0), Line(67, NAN)));
  }
}

TEST_CASE("integers and places are reduced across many columns as along a line") {
  manual_seed(3);
  const Tensor values = round(randn({2, 9, 600}) * 3),
               odd = where(values > 6, NAN, where(values < 0, -INFINITY, values));
  for (const Tensor& x : {values.to(DType::i64), values.to(DType::i8), values > 4, odd, odd.to(DType::f64)}) {
    const Tensor lines = transpose(x, 1, 2).to(DType::f32);
    CHECK(is_close(amax(x, 1).to(DType::f32), amax(lines, 2), 0));
    CHECK(is_close(amin(x, 1).to(DType::f32), amin(lines, 2), 0));
    CHECK(is_close(sum(x, 1).to(DType::f32), sum(lines, 2), 0));
    CHECK(same_bits(argmax(x, 1), argmax(lines, 2)));
    CHECK(same_bits(argmin(x, 1), argmin(lines, 2)));
  }
  CHECK(has_values(argmax(floats({-INFINITY, NAN, -INFINITY, NAN}, {2, 2}), 0), {0, 0}));
}

TEST_CASE("tied maxima share the gradient, unless their place is asked for") {
  CHECK(has_values(gradient_of([](const Tensor& x) { return amax(x); }, floats({5, 5, 1})), {0.5, 0.5, 0}));
  CHECK(has_values(gradient_of(
                       [](const Tensor& x) {
                         return amin(x, {0, 2});
                       },
                       floats({1, 1, 1, 2}, {2, 1, 2})),
                   {1.0 / 3, 1.0 / 3, 1.0 / 3, 0}, 1e-7));
  CHECK(has_values(gradient_of([](const Tensor& x) { return max(x, 0).values; }, floats({5, 5, 1})),
                   {1, 0, 0}));
}

TEST_CASE("statistics hold at their edges") {
  CHECK(has_values(var(floats({49999, 50001})), {2}));
  CHECK(has_values(logsumexp(floats({1e4, 1e4, -INFINITY, -INFINITY, INFINITY, 0}, {3, 2}), 1),
                   {1e4 + std::log(2.0), -HUGE_VAL, HUGE_VAL}, 1e-7));
  CHECK(has_values(norm(floats({0, 2, -3}), 0), {2}));
  CHECK(has_values(gradient_of([](const Tensor& x) { return norm(x); }, zeros({2})), {0, 0}));
  CHECK(has_values(gradient_of([](const Tensor& x) { return norm(x, 0.5); }, floats({0, 4})), {0, 1}, 1e-6));
  CHECK(has_values(gradient_of([](const Tensor& x) { return stddev(x); }, ones({2})), {0, 0}));
  CHECK(has_values(normalize(zeros({1, 2})), {0, 0}));
}

TEST_CASE("sorting is stable, and puts NaN above all") {
  const Tensor x = floats({0.0F, NAN, -INFINITY, -0.0F, INFINITY, -NAN, 0.0F, -1});
  CHECK(has_values(argsort(x), {2, 7, 0, 3, 6, 4, 1, 5}));
  CHECK(has_values(argsort(x, 0, true), {1, 5, 4, 0, 3, 6, 7, 2}));
  const auto [values, indices] = topk(x, 3, 0, false);
  CHECK(has_values(values, {-HUGE_VAL, -1, 0}));
  CHECK(has_values(indices, {2, 7, 0}));
  CHECK(has_values(topk(ones({100}), 3).indices, {0, 1, 2}));
  CHECK(topk(x, 0).values.numel() == 0);
  CHECK(has_values(argsort(longs({INT64_MAX, INT64_MAX - 1, INT64_MIN})), {2, 1, 0}));
}

TEST_CASE("softmax neither overflows nor loses a small logarithm") {
  for (const int64_t dim : {1, 0}) {
    const auto lines = [&](const std::vector<float>& values) {
      return transpose(floats(values, {2, 3}), 1, dim);
    };
    const Tensor x = lines({1e4, -1e4, 1e4, -INFINITY, 0, -INFINITY});
    CHECK(is_close(softmax(x, dim), lines({0.5, 0, 0.5, 0, 1, 0}), 1e-7));
    CHECK(is_close(log_softmax(x, dim),
                   lines({-0.6931472F, -20000.693F, -0.6931472F, -INFINITY, 0, -INFINITY}), 1e-6));
    CHECK(has_values(softmax(full({2, 2}, -INFINITY), dim), Line(4, NAN)));
  }
}

TEST_CASE("softmax of f32 agrees with f64 at every row length") {
  for (const int64_t size : {1, 2, 4, 7, 8, 9, 15, 16, 17, 32, 33, 129, 513, 4500}) {
    CAPTURE(size);
    const Tensor x = randn({size < 1000 ? 19 : 2, size}) * 3;
    const Tensor wide = x.to(DType::f64);
    const Tensor expected = wide - logsumexp(wide, 1, true);
    CHECK(has_values(log_softmax(x, 1), expected.to_vector<double>(), 1e-6));
    CHECK(has_values(softmax(x, 1), softmax(expected, 1).to_vector<double>(), 1e-6));
    CHECK(
        has_values(transpose(log_softmax(transpose(x, 0, 1), 0), 0, 1), expected.to_vector<double>(), 2e-6));
  }
}
