// The random ops, against the definition in ops/internal/random.hpp, and the int8 ops.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/quantize.hpp>
#include <spool/ops/random.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

uint64_t threefry(uint64_t key, uint64_t counter) {
  constexpr int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[] = {uint32_t(key), uint32_t(key >> 32), uint32_t(key ^ key >> 32) ^ 0x1BD11BDA};
  uint32_t a = uint32_t(counter) + keys[0];
  uint32_t b = uint32_t(counter >> 32) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    a += b;
    b = std::rotl(b, rotations[(round - 1) % 8]) ^ a;
    if (round % 4 != 0) continue;
    a += keys[round / 4 % 3];
    b += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return uint64_t{b} << 32 | a;
}

/// Of the first draw after the table has set its seed.
uint64_t block(int64_t j) { return threefry(threefry(7, 0), uint64_t(j)); }
uint32_t word(int64_t i) { return uint32_t(block(i / 2) >> (i % 2 * 32)); }
double uniform_f32(int64_t i) { return (word(i) >> 8) * 0x1p-24; }
double uniform_f64(int64_t i) { return double(block(i) >> 11) * 0x1p-53; }

double box_muller(int64_t i, double u, double v) {
  return std::sqrt(-2 * std::log(u)) *
         (i % 2 == 0 ? std::cos(2 * std::numbers::pi * v) : std::sin(2 * std::numbers::pi * v));
}

/// `element(x, i)` is the result at flat index `i`, where the input is `x`.
Row indexed(const char* name, Tensor (*call)(const Tensor&), double (*element)(double, int64_t),
            double low = -2, double high = 2) {
  return {.name = name,
          .cases = {{reals({3, 347}, low, high)}, {reals({}, low, high)}, {reals({0, 2})}},
          .call = [=](const Tensors& x) { return call(x[0]); },
          .reference =
              [=](const Arrays& x) {
                Array result = x[0];
                for (int64_t i = 0; i < result.shape.numel(); ++i) result[i] = element(result[i], i);
                return result;
              },
          .differentiable = false,
          .all_floats = false};
}

/// Of the categories 0 and 1, with weights 1 and 3.
Row multinomial_row() {
  return {.name = "multinomial",
          .cases = {{given({2}, {1, 3}, DType::f32)}},
          .call = [](const Tensors& x) { return multinomial(x[0], 9, true); },
          .reference =
              [](const Arrays&) {
                return generate({9}, [](const Index& i) { return uniform_f64(i[0]) >= 0.25; });
              },
          .refusals = {{{reals({2, 2, 2}, 1, 2)}, "a vector or a matrix of weights, got shape [2, 2, 2]"}},
          .differentiable = false};
}

Row randperm_row() {
  return {.name = "randperm",
          .cases = {{fixed_reals({37})}, {fixed_reals({0})}},
          .call = [](const Tensors& x) { return randperm(x[0].size(0), x[0].device()); },
          .reference =
              [](const Arrays& x) {
                Array order = generate(x[0].shape, [](const Index& i) { return double(i[0]); });
                std::ranges::sort(order.values, {}, [](double i) { return block(int64_t(i)); });
                return order;
              },
          .differentiable = false};
}

std::vector<Row> random_rows() {
  using T = const Tensor&;
  Row dropping = indexed(
      "dropout", [](T x) { return dropout(x, 0.25); },
      [](double x, int64_t i) { return word(i) >> 30 == 0 ? 0 : x / 0.75; });
  dropping.differentiable = dropping.all_floats = true;
  return {
      indexed("rand", rand_like, [](double, int64_t i) { return uniform_f32(i); }),
      indexed(
          "rand in f64", [](T x) { return rand(x.shape(), DType::f64, x.device()); },
          [](double, int64_t i) { return uniform_f64(i); }),
      indexed("randn", randn_like,
              [](double, int64_t i) {
                return box_muller(i, (word(i & ~1) >> 1 | 1) * 0x1p-31, uniform_f32(i | 1));
              }),
      indexed(
          "randn in f64", [](T x) { return randn(x.shape(), DType::f64, x.device()); },
          [](double, int64_t i) { return box_muller(i, uniform_f64(i & ~1), uniform_f64(i | 1)); }),
      indexed(
          "randint", [](T x) { return randint_like(x, -5, 1000); },
          [](double, int64_t i) { return double(block(i) % 1005) - 5; }),
      indexed(
          "uniform_", [](T x) { return uniform_(x.clone(), -1, 3); },
          [](double, int64_t i) { return 4 * uniform_f32(i) - 1; }),
      indexed(
          "bernoulli", bernoulli, [](double p, int64_t i) -> double { return uniform_f32(i) < p; }, 0, 1),
      dropping,
      multinomial_row(),
      randperm_row(),
  };
}

constexpr Quantization eighths{.scale = 0.125, .zero_point = 3, .min = -9, .max = 12};
double on_grid(double x) { return std::clamp(std::nearbyint(x * 8), -12.0, 9.0) / 8; }

std::vector<Row> int8_rows() {
  using T = const Tensor&;
  return {
      indexed(
          "quantize", [](T x) { return quantize(x, eighths).codes(); },
          [](double x, int64_t) { return on_grid(x) * 8 + 3; }),
      // Its gradient is not the derivative, by design, so tests/ops/quantize_test.cpp checks that.
      indexed(
          "fake_quantize", [](T x) { return fake_quantize(x, eighths); },
          [](double x, int64_t) { return on_grid(x); }),
      indexed(
          "fake_quantize by tensors",
          [](T x) {
            return fake_quantize(x, full({}, 0.125).to(x.device()), full({}, 3).to(x.device()), -9, 12);
          },
          [](double x, int64_t) { return on_grid(x); }),
      indexed(
          "relu of int8", [](T x) { return dequantize(relu(quantize(x, eighths), eighths)); },
          [](double x, int64_t) { return std::fmax(on_grid(x), 0); }),
      indexed(
          "leaky_relu of int8",
          [](T x) { return dequantize(leaky_relu(quantize(x, eighths), 0.5, eighths)); },
          [](double x, int64_t) { return x > 0 ? on_grid(x) : on_grid(on_grid(x) / 2); }),
  };
}

const Rows draws(random_rows);
const Rows codes(int8_rows);

}  // namespace
}  // namespace spool::test
