// The distributions. The op table holds each stream to its definition.
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include <cmath>
#include <numbers>

#include "ops/random/kernels/random.hpp"
#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

constexpr int64_t draws = 40001;

/// Whether `events` happen at this rate, within four standard deviations.
Verdict has_rate(const Tensor& events, double rate) {
  const double deviation = std::sqrt(rate * (1 - rate) / static_cast<double>(events.numel()));
  return has_values(mean(events.to(DType::f64)) - rate, {0}, 4 * deviation);
}

TEST_CASE("random: the generator gives Threefry's published answers") {
  const auto threefry = kernels::random_kernels().threefry;
  CHECK(threefry(0, 0) == 0x99BA4EFE6B200159);
  CHECK(threefry(UINT64_MAX, UINT64_MAX) == 0xBB002BE71CB996FC);
  CHECK(threefry(0x0370734413198A2E, 0x85A308D3243F6A88) == 0x483DF7A0C4923A9C);
}

TEST_CASE("random: a seed repeats its draws, and neither draws nor seeds repeat each other") {
  manual_seed(7);
  const Tensor first = rand({draws});
  const Tensor second = rand({draws});
  manual_seed(7);
  CHECK(refuses([] { rand({-1}); }, {"rand", "[-1]"}));
  CHECK(same_bits(rand({draws}), first));
  manual_seed(8);
  const Tensor other = rand({draws});
  CHECK(has_rate(eq(first < 0.5, second < 0.5), 0.5));
  CHECK(has_rate(eq(other < 0.5, first < 0.5), 0.5));
  CHECK(has_rate(eq(other < 0.5, second < 0.5), 0.5));
}

TEST_CASE("random: uniform and normal numbers follow their distributions in every dtype") {
  manual_seed(1);
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
    const Tensor unit = rand({draws}, dtype);
    CHECK(unit.dtype() == dtype);
    CHECK(has_rate(logical_and(unit >= 0, unit < 1), 1));
    CHECK(has_rate(unit < 0.25, 0.25));
    const Tensor wide = uniform_(zeros({draws}, dtype), -3, 5);
    CHECK(has_rate(logical_and(wide >= -3, wide < 5), 1));
    CHECK(has_rate(wide < 0, 0.375));
    const Tensor normal = normal_(zeros({draws}, dtype), 1, 2);
    for (const double z : {-3.0, -1.0, 0.0, 2.0})
      CHECK(has_rate(normal < 1 + 2 * z, std::erfc(-z * (std::numbers::sqrt2 / 2)) / 2));
  }
}

TEST_CASE("random: integers cover their range evenly") {
  manual_seed(2);
  const Tensor values = randint(-1, 2, {draws}, DType::i8);
  for (const int value : {-1, 0, 1}) CHECK(has_rate(eq(values, value), 1.0 / 3));
  CHECK(has_rate(randint(INT64_MIN, INT64_MAX, {draws}) < 0, 0.5));
  const Tensor order = randperm(1001);
  CHECK(same_bits(sort(order).values, arange(1001)));
  CHECK(has_rate(slice(order, 0, 1, 1001) > slice(order, 0, 0, 1000), 0.5));
}

TEST_CASE("random: dropout's gradient has the mask of its result") {
  manual_seed(3);
  const Tensor x = ones({draws}).requires_grad_();
  const Tensor y = dropout(x, 0.75);
  y.backward(ones_like(x));
  CHECK(has_rate(eq(y, 0), 0.75));
  CHECK(has_rate(eq(y, 4), 0.25));
  CHECK(same_bits(x.grad(), y));
  CHECK(has_rate(eq(dropout(x, 1), 0), 1));
  CHECK(dropout(x, 0.5, false).is_same(x));
  CHECK(has_rate(dropout(ones({201, 199}).to_sparse(), 0.25).to_dense() > 0, 0.75));
}

TEST_CASE("random: bernoulli and multinomial follow their weights") {
  manual_seed(4);
  CHECK(has_rate(bernoulli(full({draws}, 0.3)), 0.3));
  const std::vector<float> weights{0, 1, 0, 6, 3, 0};
  const Tensor repeated = multinomial(floats(weights), draws, true);
  const Tensor distinct = multinomial(expand(floats(weights), {4001, 6}), 3);
  for (size_t i = 0; i < weights.size(); ++i) {
    CHECK(has_rate(eq(repeated, i), weights[i] / 10));
    CHECK(has_rate(eq(select(distinct, 1, 0), i), weights[i] / 10));
  }
  CHECK(same_bits(sort(distinct).values, expand(longs({1, 3, 4}), {4001, 3})));
}

TEST_CASE("random: bad settings are refused") {
  CHECK(refuses([] { rand({2}, DType::i32); }, {"rand", "i32"}));
  CHECK(refuses([] { randint(3, 3, {2}); }, {"randint", "3 and 3"}));
  CHECK(refuses([] { randint(0, 257, {2}, DType::u8); }, {"randint", "256", "u8"}));
  CHECK(refuses([] { uniform_(zeros({2}), 2, 1); }, {"uniform_", "2 to 1"}));
  CHECK(refuses([] { normal_(zeros({2}), 0, -1); }, {"normal_", "-1"}));
  CHECK(refuses([] { normal_(zeros({2}).requires_grad_()); }, {"normal_", "leaf"}));
  CHECK(refuses([] { dropout(zeros({2}), 1.5); }, {"dropout", "1.5"}));
  CHECK(refuses([] { randperm(-1); }, {"randperm", "-1"}));
  CHECK(refuses([] { bernoulli(floats({0.5, 2, NAN})); }, {"bernoulli", "2 of the probabilities"}));
  CHECK(refuses([] { multinomial(floats({1, -1}), 1); }, {"multinomial", "1 of the weights"}));
  CHECK(refuses([] { multinomial(floats({1, 0}), 2); }, {"multinomial", "too few positive"}));
  CHECK(refuses([] { multinomial(floats({1, 1}), 3); }, {"multinomial", "3 of 2"}));
}

}  // namespace
}  // namespace spool::test
