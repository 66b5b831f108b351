// Arithmetic, comparisons, real functions and activations.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>

#include <cmath>
#include <numbers>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using Cases = std::vector<std::vector<Input>>;
using Values = std::vector<double>;
using T = const Tensor&;

Row unary(const char* name, Tensor (*call)(T), double (*formula)(double), double low = -4, double high = 4) {
  return {name,
          {{reals({3, 13}, low, high)}, {reals({}, low, high)}, {reals({2, 0})}},
          [=](const Tensors& x) { return call(x[0]); },
          [=](const Arrays& x) { return map_elements(x, [=](const Values& v) { return formula(v[0]); }); }};
}

/// `positive` keeps both operands away from 0.
Row binary(const char* name, Tensor (*call)(T, T), double (*formula)(double, double), bool positive = false) {
  const auto pair = [=](const Shape& a, const Shape& b) {
    return std::vector{reals(a, positive ? 0.5 : -2, 2), reals(b, positive ? 0.7 : -1.7, 1.9)};
  };
  return {
      name,
      {pair({3, 13}, {3, 13}), pair({2, 1, 5}, {3, 1}), pair({}, {7}), pair({0, 3}, {3})},
      [=](const Tensors& x) { return call(x[0], x[1]); },
      [=](const Arrays& x) { return map_elements(x, [=](const Values& v) { return formula(v[0], v[1]); }); },
      {{pair({2, 3}, {4}), "[2, 3]"}}};
}

Row ternary(const char* name, Tensor (*call)(T, T, T), double (*formula)(double, double, double),
            Cases cases) {
  return {name, std::move(cases), [=](const Tensors& x) { return call(x[0], x[1], x[2]); },
          [=](const Arrays& x) {
            return map_elements(x, [=](const Values& v) { return formula(v[0], v[1], v[2]); });
          }};
}

Row without_gradient(Row row) {
  row.differentiable = false;
  return row;
}

Row with_integers(Row row, double low = -9) {
  for (const DType dtype : {DType::i8, DType::i32, DType::i64}) {
    row.cases.emplace_back(row.cases[0].size(), integers({37}, low, 10, dtype));
  }
  return row;
}

Row relation(const char* name, Tensor (*call)(T, T), double (*formula)(double, double)) {
  Row row = without_gradient(with_integers(binary(name, call, formula)));
  row.cases.push_back({booleans({37}), booleans({37})});
  return row;
}

double bounded(double x, double low, double high) { return std::min(std::max(x, low), high); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double floored_remainder(double a, double b) { return a - std::floor(a / b) * b; }

std::vector<Row> arithmetic_rows() {
  const Cases triples = {{reals({3, 7}), reals({7}, -1.7, 0.3), reals({3, 1}, -0.1, 1.3)},
                         {reals({0}), reals({}), reals({1})}};
  return {
      with_integers(binary(
          "add", [](T a, T b) { return a + b; }, [](double a, double b) { return a + b; })),
      with_integers(binary(
          "sub", [](T a, T b) { return sub(a, b, 2); }, [](double a, double b) { return a - 2 * b; })),
      with_integers(binary("mul", mul, [](double a, double b) { return a * b; })),
      with_integers(binary(
                        "div", div, [](double a, double b) { return a / b; }, true),
                    1),
      with_integers(
          binary(
              "floor_divide", floor_divide, [](double a, double b) { return std::floor(a / b); }, true),
          1),
      with_integers(binary("remainder", remainder, floored_remainder, true), 1),
      with_integers(binary("maximum", maximum, std::fmax)),
      with_integers(binary("minimum", minimum, std::fmin)),
      binary("pow", pow, std::pow, true),
      with_integers(unary(
          "add a number", [](T x) { return 3 + x; }, [](double x) { return 3 + x; })),
      with_integers(unary(
          "sub a number", [](T x) { return x - 0.25; }, [](double x) { return x - 0.25; })),
      with_integers(unary(
          "sub from a number", [](T x) { return 2 - x; }, [](double x) { return 2 - x; })),
      with_integers(unary(
          "mul by a number", [](T x) { return x * -3; }, [](double x) { return x * -3; })),
      with_integers(unary(
          "div by a number", [](T x) { return x / 3; }, [](double x) { return x / 3; })),
      unary(
          "div of a number", [](T x) { return 3 / x; }, [](double x) { return 3 / x; }, 0.5),
      unary(
          "reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.5),
      with_integers(unary("neg", neg, [](double x) { return -x; })),
      with_integers(unary("square", square, [](double x) { return x * x; })),
      unary(
          "pow 3", [](T x) { return pow(x, 3); }, [](double x) { return x * x * x; }),
      unary(
          "pow -2", [](T x) { return pow(x, -2); }, [](double x) { return 1 / (x * x); }, 0.5),
      unary(
          "pow 1.7", [](T x) { return pow(x, 1.7); }, [](double x) { return std::pow(x, 1.7); }, 0.1),
      unary(
          "pow of a number", [](T x) { return pow(1.7, x); }, [](double x) { return std::pow(1.7, x); }),
      with_integers(unary("abs", abs, std::fabs)),
      with_integers(unary("sign", sign, [](double x) { return x == 0 ? 0 : std::copysign(1, x); })),
      with_integers(unary("floor", floor, std::floor)),
      unary("ceil", ceil, std::ceil),
      unary("round", round, std::nearbyint),
      with_integers(unary(
          "clamp", [](T x) { return clamp(x, -1, 2); }, [](double x) { return bounded(x, -1, 2); })),
      with_integers(unary(
          "clamp_min", [](T x) { return clamp_min(x, 0.5); }, [](double x) { return std::fmax(x, 0.5); })),
      with_integers(unary(
          "clamp_max", [](T x) { return clamp_max(x, 1); }, [](double x) { return std::fmin(x, 1); })),
      ternary("clamp by tensors", clamp, bounded, triples),
      ternary(
          "lerp", lerp, [](double a, double b, double weight) { return a + weight * (b - a); }, triples),
      binary(
          "lerp by a number", [](T a, T b) { return lerp(a, b, 0.7); },
          [](double a, double b) { return a + 0.7 * (b - a); }),
      unary(
          "mul_ after add_, sub_ and div_",
          [](T x) {
            const Tensor y = x.clone();
            y += 2;
            y -= x * 0.5;
            y /= x;
            return y *= y;
          },
          [](double x) { return std::pow(0.5 + 2 / x, 2); }, 1),
  };
}

Row triangle(const char* name, Tensor (*call)(T), bool (*keeps)(int64_t diagonal)) {
  return {name,
          {{reals({2, 3, 5})}, {reals({5, 2})}, {integers({4, 4}, 1, 9, DType::u8)}, {reals({0, 3})}},
          [=](const Tensors& x) { return call(x[0]); },
          [=](const Arrays& x) {
            return generate(x[0].shape, [&](const Index& i) {
              return keeps(i.back() - i[i.rank() - 2]) ? x[0].at(i) : 0;
            });
          },
          {{{reals({4})}, "at least 2 dims, got shape [4]"}}};
}

std::vector<Row> compare_rows() {
  Row choice = ternary("where", where, [](double c, double a, double b) { return c != 0 ? a : b; },
                       {{booleans({3, 13}), reals({3, 13}), reals({13})},
                        {booleans({5, 1}), reals({}), reals({3})},
                        {booleans({19}), integers({19}, -9, 9), integers({19}, -9, 9, DType::i32)},
                        {booleans({0}), reals({0}), reals({})}});
  choice.refusals = {{{reals({3}), reals({3}), reals({3})}, "where: the condition must be boolean, got f32"}};
  Row fill = binary(
      "masked_fill", [](T x, T mask) { return masked_fill(x, mask, -7); },
      [](double x, double mask) { return mask != 0 ? -7 : x; });
  fill.cases = {{reals({3, 13}), booleans({13})},
                {integers({9}, 0, 9, DType::i8), booleans({9})},
                {reals({0}), booleans({})}};
  fill.refusals = {{{integers({3}, 0, 9, DType::u8), booleans({3})}, "the value -7 does not fit dtype u8"}};
  return {
      relation(
          "lt", [](T a, T b) { return a < b; }, [](double a, double b) -> double { return a < b; }),
      relation(
          "le", [](T a, T b) { return a <= b; }, [](double a, double b) -> double { return a <= b; }),
      relation(
          "gt", [](T a, T b) { return a > b; }, [](double a, double b) -> double { return a > b; }),
      relation(
          "ge", [](T a, T b) { return a >= b; }, [](double a, double b) -> double { return a >= b; }),
      relation("eq", eq, [](double a, double b) -> double { return a == b; }),
      relation("ne", ne, [](double a, double b) -> double { return a != b; }),
      relation("logical_and", logical_and, [](double a, double b) -> double { return a != 0 && b != 0; }),
      relation("logical_or", logical_or, [](double a, double b) -> double { return a != 0 || b != 0; }),
      relation("logical_xor", logical_xor, [](double a, double b) -> double { return (a != 0) != (b != 0); }),
      without_gradient(
          with_integers(unary("logical_not", logical_not, [](double x) -> double { return x == 0; }))),
      without_gradient(with_integers(unary(
          "lt with a number", [](T x) { return 1 < x; }, [](double x) -> double { return 1 < x; }))),
      without_gradient(unary(
          "isnan", [](T x) { return isnan(sqrt(x)); }, [](double x) -> double { return x < 0; })),
      without_gradient(unary(
          "isinf", [](T x) { return isinf(1 / relu(x)); }, [](double x) -> double { return x <= 0; })),
      without_gradient(unary(
          "isfinite", [](T x) { return isfinite(log(x)); }, [](double x) -> double { return x > 0; })),
      choice,
      fill,
      triangle(
          "tril", [](T x) { return tril(x, 1); }, [](int64_t diagonal) { return diagonal <= 1; }),
      triangle(
          "triu", [](T x) { return triu(x, -1); }, [](int64_t diagonal) { return diagonal >= -1; }),
  };
}

std::vector<Row> math_rows() {
  return {
      with_integers(unary("exp", exp, std::exp)),
      unary("expm1", expm1, std::expm1),
      unary("log", log, std::log, 0.1),
      unary("log1p", log1p, std::log1p, -0.9),
      unary("sqrt", sqrt, std::sqrt, 0.1),
      unary(
          "rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0.1),
      unary("tanh", tanh, std::tanh),
      unary("sigmoid", sigmoid, logistic),
      unary("sin", sin, std::sin),
      unary("cos", cos, std::cos),
      unary("erf", erf, std::erf),
  };
}

Row prelu_row() {
  return {"prelu",
          {{reals({3, 13}), reals({13})},
           {reals({2, 3, 2, 5}), reals({3})},
           {reals({4, 5}), reals({1})},
           {reals({7}), reals({})},
           {reals({}), reals({1})},
           {reals({0, 3}), reals({3})}},
          [](const Tensors& x) { return prelu(x[0], x[1]); },
          [](const Arrays& x) {
            return generate(x[0].shape, [&](const Index& i) {
              const double value = x[0].at(i);
              return value > 0 ? value : value * x[1][x[1].values.size() > 1 ? i[1] : 0];
            });
          },
          {{{reals({2, 4}), reals({3})}, "prelu: got 3 slopes for 4 channels"},
           {{reals({2, 4}), reals({1, 4})}, "0 or 1 dims"},
           {{integers({2}, 0, 9), reals({1})}, "floating"}}};
}

std::vector<Row> activation_rows() {
  return {
      with_integers(unary("relu", relu, [](double x) { return std::fmax(x, 0); })),
      unary(
          "relu_", [](T x) { return relu_(x.clone()); }, [](double x) { return std::fmax(x, 0); }),
      binary("relu_backward", relu_backward, [](double x, double dout) { return x > 0 ? dout : 0; }),
      unary(
          "leaky_relu", [](T x) { return leaky_relu(x); }, [](double x) { return x > 0 ? x : 0.01 * x; }),
      unary(
          "leaky_relu_", [](T x) { return leaky_relu_(x.clone(), -0.5); },
          [](double x) { return x > 0 ? x : -0.5 * x; }),
      prelu_row(),
      with_integers(unary(
          "relu6", [](T x) { return relu6(x); }, [](double x) { return bounded(x, 0, 6); }, -3, 9)),
      unary(
          "relu6_", [](T x) { return relu6_(x.clone(), 0.1, 2); },
          [](double x) { return bounded(x, 0.1, 2); }),
      unary(
          "hardtanh", [](T x) { return hardtanh(x); }, [](double x) { return bounded(x, -1, 1); }),
      unary(
          "gelu", [](T x) { return gelu(x); },
          [](double x) { return x * std::erfc(-x * (std::numbers::sqrt2 / 2)) / 2; }),
      unary(
          "gelu tanh", [](T x) { return gelu(x, "tanh"); },
          [](double x) {
            return x * (1 + std::tanh(std::sqrt(2 * std::numbers::inv_pi) * (x + 0.044715 * x * x * x))) / 2;
          }),
      unary("silu", silu, [](double x) { return x * logistic(x); }),
      unary(
          "silu_", [](T x) { return silu_(x.clone()); }, [](double x) { return x * logistic(x); }),
      unary(
          "elu", [](T x) { return elu(x, 1.5); }, [](double x) { return x > 0 ? x : 1.5 * std::expm1(x); }),
      unary(
          "softplus", [](T x) { return softplus(x, 2, 5); },
          [](double x) { return 2 * x > 5 ? x : std::log1p(std::exp(2 * x)) / 2; }),
      unary("hardswish", hardswish, [](double x) { return x * bounded(x + 3, 0, 6) / 6; }),
      unary("logsigmoid", logsigmoid, [](double x) { return std::log(logistic(x)); }),
  };
}

const Rows arithmetic(arithmetic_rows);
const Rows comparisons(compare_rows);
const Rows functions(math_rows);
const Rows activations(activation_rows);

}  // namespace
}  // namespace spool::test
