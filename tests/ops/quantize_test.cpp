#include <spool/ops/create.hpp>
#include <spool/ops/quantize.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

double code_of(float x, const Quantization& q) {
  const double code = std::nearbyint(x / static_cast<float>(q.scale)) + static_cast<double>(q.zero_point);
  return std::clamp(code, static_cast<double>(q.min), static_cast<double>(q.max));
}

std::vector<double> expected_codes(const QTensor& q, const Quantization& out,
                                   const std::function<float(float, size_t)>& activation) {
  std::vector<double> codes;
  for (const int64_t code : q.codes().to_vector<int64_t>()) {
    const auto steps = static_cast<float>(code - q.quantization().zero_point);
    codes.push_back(
        code_of(activation(steps * static_cast<float>(q.quantization().scale), codes.size()), out));
  }
  return codes;
}

TEST_CASE("quantize: ties go to the even code, and what is out of range saturates") {
  CHECK(has_values(quantize(floats({0.5, 1.5, 2.5, -2.5}), {}).codes(), {0, 2, 2, -2}));
  CHECK(has_values(quantize(floats({0.5, 1.5, 2.5, -2.5}), {.zero_point = 1}).codes(), {1, 3, 3, -1}));
  const Tensor extremes = floats({INFINITY, -INFINITY, 3e38F, -1e10F, NAN});
  CHECK(has_values(quantize(extremes, {.scale = 0.5, .zero_point = 10, .min = -100, .max = 90}).codes(),
                   {90, -100, 90, -100, 10}));
}

TEST_CASE("quantize: input and output may be quantized differently") {
  const QTensor q(longs({2, 10, 14}).to(DType::i8), {.scale = 0.5, .zero_point = 10});
  CHECK(has_values(dequantize(q), {-4, 0, 2}));
  CHECK(has_values(leaky_relu(q, 0.25, {.scale = 0.25, .zero_point = -20}).codes(), {-24, -20, -12}));
}

TEST_CASE("quantize: the int8 activations are exact for all 256 codes") {
  // Each code in each of three channels, with a tail after the last vector.
  const Tensor codes = reshape(arange(-128, 3 * 257 - 128).to(DType::i8), {257, 3});
  const std::vector<float> slopes{0.1F, -0.5F, 3};
  const std::vector<Quantization> all{
      {},        {0.5, 10},     {0.5, 10, 20, 60}, {0.0473, -128}, {1e-3, 127}, {0.1, -7, -127, 100},
      {1.2e-38}, {1.3e36, -128}};
  for (const Quantization& in : all) {
    const QTensor q(codes, in);
    for (const Quantization& out : all) {
      INFO("scales ", in.scale, " and ", out.scale);
      CHECK(has_values(relu(q, out).codes(),
                       expected_codes(q, out, [](float x, size_t) { return std::max(x, 0.0F); })));
      CHECK(has_values(relu6(q, -0.75, 6, out).codes(),
                       expected_codes(q, out, [](float x, size_t) { return std::clamp(x, -0.75F, 6.0F); })));
      const std::vector<double> leaky =
          expected_codes(q, out, [](float x, size_t) { return x > 0 ? x : 0.3F * x; });
      CHECK(has_values(leaky_relu(q, 0.3, out).codes(), leaky));
      CHECK(has_values(prelu(q, floats({0.3F}), out).codes(), leaky));
      CHECK(has_values(prelu(q, floats(slopes), out).codes(), expected_codes(q, out, [&](float x, size_t i) {
                         return x > 0 ? x : slopes[i % 3] * x;
                       })));
    }
  }
}

TEST_CASE("quantize: fake_quantize passes the gradient unless the code was clamped") {
  const Tensor x = floats({-1.3F, -1.2F, 0.3F, 1.2F, 1.3F}).requires_grad_();
  const Tensor y = fake_quantize(x, {.scale = 0.5, .zero_point = 1, .min = -1, .max = 3});
  y.backward(floats({1, 2, 3, 4, 5}));
  CHECK(has_values(y, {-1, -1, 0.5, 1, 1}));
  CHECK(has_values(x.grad(), {0, 2, 3, 4, 0}));
}

TEST_CASE("quantize: bad settings are refused") {
  const Tensor x = ones({2, 4});
  const QTensor q = quantize(x, {});
  CHECK(refuses([&] { quantize(x, {.scale = 0}); }, {"quantize", "scale", "got 0"}));
  CHECK(refuses([&] { relu(q, {.scale = NAN}); }, {"relu", "scale", "nan"}));
  CHECK(refuses([&] { leaky_relu(q, 0.1, {.zero_point = 128}); }, {"leaky_relu", "zero point", "128"}));
  CHECK(refuses([&] { fake_quantize(x, {.min = 5, .max = 4}); }, {"fake_quantize", "min 5 and max 4"}));
  CHECK(refuses([&] { relu6(q, 6, 0, {}); }, {"relu6", "6 to 0"}));
  CHECK(refuses([&] { prelu(q, ones({3}), {}); }, {"prelu", "3 slopes", "4 channels"}));
  CHECK(refuses([&] { return QTensor(x, {}); }, {"QTensor", "i8", "f32"}));
  CHECK(refuses([&] { dequantize(QTensor()); }, {"dequantize", "undefined"}));
}

}  // namespace
}  // namespace spool::test
