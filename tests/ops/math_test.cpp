// The f32 functions against libm in double, over all magnitudes.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/views.hpp>

#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

/// Bit patterns at a prime stride, the special values, and a closer look at where functions bend or overflow.
const std::vector<float>& sweep() {
  static const std::vector<float> values = [] {
    std::vector<float> all{0,         1,         INFINITY, NAN, FLT_MAX, FLT_MIN, FLT_TRUE_MIN,
                           88.72283F, 88.72284F, 103.97F};
    for (uint32_t bits = 0; bits < 0x7F800000; bits += 199999) all.push_back(std::bit_cast<float>(bits));
    for (int i = 0; i < 4000; ++i) all.push_back(static_cast<float>(i * 0.0271));
    for (int i = 1; i < 4200; ++i) all.push_back(static_cast<float>(i * std::numbers::pi / 2));
    for (size_t i = 0, count = all.size(); i < count; ++i) all.push_back(-all[i]);
    return all;
  }();
  return values;
}

double ulps_between(float actual, double expected) {
  const auto rounded = static_cast<float>(expected);
  if (std::isnan(expected) || std::isnan(actual))
    return std::isnan(expected) && std::isnan(actual) ? 0 : HUGE_VAL;
  if (std::signbit(actual) != std::signbit(expected)) return HUGE_VAL;
  if (actual == rounded) return 0;
  return std::abs(actual - expected) /
         std::ldexp(1.0, std::ilogb(std::fmax(std::abs(expected), FLT_MIN)) - 23);
}

struct Function {
  std::string name;
  Tensor (*call)(const Tensor&);
  double (*exact)(double);
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

const std::vector<Function>& functions() {
  static const std::vector<Function> all{
      {"exp", exp, std::exp},    {"expm1", expm1, std::expm1},
      {"log", log, std::log},    {"log1p", log1p, std::log1p},
      {"sqrt", sqrt, std::sqrt}, {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }},
      {"tanh", tanh, std::tanh}, {"sigmoid", sigmoid, logistic},
      {"sin", sin, std::sin},    {"cos", cos, std::cos},
      {"erf", erf, std::erf},    {"floor", floor, std::floor},
      {"ceil", ceil, std::ceil}, {"round", round, std::nearbyint}};
  return all;
}

TEST_CASE("math: f32 functions are within 3 ulps everywhere, and keep the sign of zero") {
  const std::vector<float>& x = sweep();
  for (const Function& function : functions()) {
    const std::vector<float> y = function.call(floats(x)).to_vector<float>();
    double worst = 0;
    float worst_at = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double ulps = ulps_between(y[i], function.exact(x[i]));
      if (ulps > worst) worst_at = x[i];
      worst = std::fmax(worst, ulps);
    }
    INFO(function.name, " at ", worst_at);
    CHECK(worst <= 3);
  }
}

TEST_CASE("math: a result does not depend on its place or its neighbours") {
  const Tensor x =
      floats({0.3F, 1e30F, -2.5F, NAN, 7, 1e-40F, 5000, -0.7F, 11, 7e3F, 0.01F, 2, 3, 4, 5, 6, 7, 8, 9});
  for (const Function& function : functions()) {
    INFO(function.name);
    const Tensor all = function.call(x);
    for (int64_t i = 0; i < x.numel(); ++i)
      CHECK(same_bits(function.call(select(x, 0, i)), select(all, 0, i)));
  }
}

TEST_CASE("math: the curved activations and their gradients agree with f64 at every magnitude") {
  const std::vector<Function> activations{{"gelu", [](const Tensor& x) { return gelu(x); }},
                                          {"gelu tanh", [](const Tensor& x) { return gelu(x, "tanh"); }},
                                          {"silu", silu},
                                          {"elu", [](const Tensor& x) { return elu(x); }},
                                          {"softplus", [](const Tensor& x) { return softplus(x); }},
                                          {"hardswish", hardswish},
                                          {"logsigmoid", logsigmoid}};
  for (const Function& activation : activations) {
    INFO(activation.name);
    const Tensor narrow = slice(floats(sweep()), 0, 0, INT64_MAX, 3).clone().requires_grad_();
    const Tensor wide = narrow.detach().to(DType::f64).requires_grad_();
    for (const Tensor& x : {narrow, wide}) activation.call(x).backward(ones_like(x));
    CHECK(is_close(activation.call(narrow).to(DType::f64), activation.call(wide), 3e-7));
    CHECK(is_close(narrow.grad().to(DType::f64), wide.grad(), 5e-7));
  }
}

TEST_CASE("math: the curved activations reach their limits, and keep small results") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = floats({-INFINITY, INFINITY, NAN}).to(dtype);
    for (const Tensor& y : {gelu(x), gelu(x, "tanh"), silu(x), softplus(x), hardswish(x), -logsigmoid(-x)}) {
      CHECK(has_values(y, {0, HUGE_VAL, NAN}));
    }
    CHECK(has_values(elu(x), {-1, HUGE_VAL, NAN}));
  }
  CHECK(has_values(gelu(floats({-10})) / -7.619853e-23, {1}, 1e-5));
  CHECK(has_values(softplus(floats({-80})) / std::exp(-80.0), {1}, 1e-6));
}

}  // namespace
}  // namespace spool::test
