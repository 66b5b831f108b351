#include "ops/quant/kernels/int8.hpp"

#include <spool/core/settings.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/int8.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <cmath>
#include <random>

#include "core/internal/context.hpp"
#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

/// Random operands, and the definition in terms of f64 sums, which are exact.
struct Int8Trial {
  explicit Int8Trial(uint32_t seed) : workers(seed % 12 == 0 ? 3 : 1), engine(seed) { manual_seed(seed); }
  int64_t from(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine()) % (high - low + 1); }

  void draw(const Shape& x_shape, const Shape& weight_shape) {
    const int64_t outputs = weight_shape[0];
    x = QTensor(randint(-128, 128, x_shape, DType::i8), {0.013, from(0, 1) == 0 ? -128 : from(-128, 127)});
    weight = {randint(-128, 128, weight_shape, DType::i8), rand({outputs}) * 0.003};
    bias = from(0, 2) == 0 ? Tensor() : randn({outputs});
    activation = {from(0, 1) == 0 ? -HUGE_VAL : -0.3, from(0, 1) == 0 ? HUGE_VAL : 2.7};
    if (from(0, 1) == 0) activation.slopes = randn({from(0, 1) == 0 ? 1 : outputs});
  }
  Tensor steps() const { return x.codes().to(DType::f64) - x.quantization().zero_point; }

  /// The channels of `sums` are dim 1.
  Tensor finish(const Tensor& sums) const {
    const auto by_channel = [&](const Tensor& t) { return sums.dim() == 2 ? t : reshape(t, {-1, 1, 1}); };
    Tensor y = sums.to(DType::f32) * by_channel(weight.scales * 0.013F);
    y = bias.defined() ? y + by_channel(bias) : y + 0;
    if (activation.slopes.defined()) y = prelu(y, activation.slopes);
    return clamp(y, activation.low, activation.high);
  }

  const ForcedWorkers workers;
  std::mt19937 engine;
  QTensor x;
  QWeight weight;
  Tensor bias;
  FusedActivation activation;
  Quantization out{0.021, -9, -127, 120};
};

void with_each_form(const std::function<void()>& test) {
  for (const bool bytes : {true, false}) {
    INFO("byte products: ", bytes);
    const detail::ScopedValue form(kernels::use_byte_products, bytes);
    test();
  }
}

TEST_CASE("int8: linear is exact at every size") {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Int8Trial t(seed);
    const int64_t depth = t.from(1, 200);
    t.draw({t.from(1, seed % 4 == 0 ? 70 : 9), depth}, {t.from(1, seed % 3 == 0 ? 140 : 20), depth});
    INFO("seed ", seed);
    const Tensor expected = t.finish(linear(t.steps(), t.weight.codes.to(DType::f64)));
    with_each_form([&] {
      CHECK(same_bits(linear(t.x, t.weight, t.bias, t.activation), expected));
      CHECK(same_bits(linear(t.x, t.weight, t.bias, t.activation, t.out).codes(),
                      quantize(expected, t.out).codes()));
    });
  }
}

TEST_CASE("int8: conv2d is exact for any windows") {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Int8Trial t(seed);
    const auto pair = [&](int64_t low, int64_t high) { return Size2d{t.from(low, high), t.from(low, high)}; };
    const Conv2dOptions options{pair(1, seed % 2 == 0 ? 1 : 4), pair(0, 4), pair(1, 2), t.from(1, 3)};
    const Size2d window = pair(1, 4);
    const auto size = [&](int64_t Size2d::*side, int64_t extra) {
      const int64_t span = (window.*side - 1) * options.dilation.*side + 1;
      return std::max<int64_t>(1, span - 2 * options.padding.*side) + t.from(0, extra);
    };
    const int64_t channels = t.from(1, 9);
    t.draw({t.from(1, 2), channels * options.groups, size(&Size2d::height, 9),
            size(&Size2d::width, seed % 3 == 0 ? 40 : 3)},
           {t.from(1, 9) * options.groups, channels, window.height, window.width});
    INFO("seed ", seed);
    const Tensor expected = t.finish(conv2d(t.steps(), t.weight.codes.to(DType::f64), {}, options));
    with_each_form([&] {
      CHECK(same_bits(conv2d(t.x, t.weight, t.bias, options, t.activation), expected));
      CHECK(same_bits(conv2d(t.x, t.weight, t.bias, options, t.activation, t.out).codes(),
                      quantize(expected, t.out).codes()));
    });
  }
}

TEST_CASE("int8: max pooling of codes is that of their values") {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Int8Trial t(seed);
    const Size2d window{t.from(1, 3), t.from(1, 4)};
    const MaxPool2dOptions options{{t.from(0, 3), t.from(0, 3)},
                                   {t.from(0, window.height / 2), t.from(0, window.width / 2)},
                                   t.from(1, 2),
                                   seed % 2 == 0};
    t.draw({2, t.from(5, 12), t.from(7, 20)}, {1});
    INFO("seed ", seed);
    CHECK(same_bits(dequantize(max_pool2d(t.x, window, options)),
                    max_pool2d(dequantize(t.x), window, options)));
    CHECK(same_bits(dequantize(max_pool1d(t.x, window.width)), max_pool1d(dequantize(t.x), window.width)));
  }
}

TEST_CASE("int8: the longest sum of the largest products is exact, and a longer one is refused") {
  const auto product = [](int64_t depth, int code, int zero_point, int weight) {
    return linear(QTensor(full({depth}, code, DType::i8), {1, zero_point}),
                  {full({1, depth}, weight, DType::i8), ones({1})});
  };
  with_each_form([&] {
    CHECK(has_values(product(65536, 127, -128, -128), {-255.0 * 128 * 65536}));
    CHECK(has_values(product(65536, -128, 127, -128), {255.0 * 128 * 65536}));
    CHECK(has_values(product(65536, 127, 127, 127), {0}));
  });
  CHECK(refuses([&] { product(65537, 0, 0, 0); }, {"linear", "65536", "65537"}));
}

TEST_CASE("int8: each channel of a weight has its own scale") {
  const QWeight weight =
      quantize_weight(floats({127, -63.5, 1, 0, 0, 0, -0.254F, 0.1F, 0.003F}, {3, 3}).requires_grad_());
  CHECK(has_values(weight.codes, {127, -64, 1, 0, 0, 0, -127, 50, 2}));
  CHECK(has_values(dequantize(weight), {127, -64, 1, 0, 0, 0, -0.254, 0.1, 0.004}, 1e-7));
}

TEST_CASE("int8: fake_quantize by tensors rounds by channel, and passes the gradient within the bounds") {
  const Tensor x = floats({-1.3F, 0.3F, 1.2F, -1.3F, 0.3F, 1.2F}, {2, 3}).requires_grad_();
  const Tensor scale = floats({0.5, 0.25}, {2, 1}).requires_grad_();
  const Tensor y = fake_quantize(x, scale, floats({1}), -2, 3);
  y.backward(floats({1, 2, 3, 4, 5, 6}, {2, 3}));
  CHECK(has_values(y, {-1.5, 0.5, 1, -0.75, 0.25, 0.5}));
  CHECK(has_values(x.grad(), {1, 2, 3, 0, 5, 0}));
  CHECK(!scale.grad().defined());
  CHECK(refuses(
      [&] {
        fake_quantize(x, ones({2, 2, 1}), zeros({}));
      },
      {"fake_quantize", "[2, 2, 1]", "[2, 3]"}));
}

TEST_CASE("int8: bad operands are refused") {
  const QTensor x = quantize(ones({2, 4}), {});
  const QWeight weight = quantize_weight(ones({3, 4}));
  CHECK(refuses([&] { linear(x, {ones({3, 4}), ones({3})}); }, {"linear", "i8", "f32"}));
  CHECK(refuses([&] { linear(x, {weight.codes, ones({4})}); }, {"linear", "scales", "[3]", "[4]"}));
  CHECK(refuses([&] { linear(x, weight, ones({2})); }, {"linear", "bias", "[3]", "[2]"}));
  CHECK(refuses([&] { linear(x, weight, {}, {.slopes = ones({2})}); }, {"linear", "slopes", "[2]"}));
  CHECK(refuses([&] { linear(x, weight, {}, {1, 0}); }, {"linear", "1 to 0"}));
  CHECK(refuses([&] { linear(x, weight, {}, {}, {.scale = 0}); }, {"linear", "scale"}));
  CHECK(refuses([&] { linear(x, weight, ones({3}).requires_grad_()); }, {"linear", "no gradient"}));
  CHECK(refuses([&] { linear(QTensor(), weight); }, {"linear", "undefined"}));
  CHECK(refuses([&] { quantize_weight(ones({})); }, {"quantize_weight", "[]"}));
}

}  // namespace
}  // namespace spool::test
