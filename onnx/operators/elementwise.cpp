#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Tensor&, const Tensor&);

Compute of_one(Unary function) {
  return [=](const Args& a) {
    const Tensor x = a[0];
    return function(x).to(x.dtype());
  };
}

/// ONNX promotes nothing.
void require_one_dtype(const Tensor& x, const Tensor& y) {
  if (x.dtype() != y.dtype()) refuse("dtypes differ: {} and {}", x.dtype(), y.dtype());
}

Tensor folded_over(const std::vector<Tensor>& all, Binary function) {
  Tensor result = all[0];
  for (size_t i = 1; i < all.size(); ++i) {
    require_one_dtype(all[0], all[i]);
    result = function(result, all[i]);
  }
  return result;
}

Compute of_several(Binary function) {
  return [=](const Args& a) { return folded_over(a.all(), function); };
}

template <Unary function>
Compute unary(Setup& /*n*/) {
  return of_one(function);
}
template <Binary function>
Compute binary(Setup& /*n*/) {
  return of_several(function);
}

/// Integers round towards zero.
Tensor quotient(const Tensor& x, const Tensor& y) {
  if (is_floating(x.dtype())) return x / y;
  const Tensor floored = floor_divide(x, y);
  return where(ne(floored * y, x) & (floored < 0), floored + 1, floored);
}

/// With the sign of `x`.
Tensor c_remainder(const Tensor& x, const Tensor& y) {
  if (!is_floating(x.dtype())) return x - quotient(x, y) * y;
  const Tensor size = remainder(abs(x), abs(y));
  return where(x < 0, -size, size);
}

Compute mod_node(Setup& n) { return n.flag("fmod") ? of_several(c_remainder) : of_several(remainder); }

Tensor mean_of_inputs(const Args& a) {
  const std::vector<Tensor> all = a.all();
  return (folded_over(all, operator+) / std::ssize(all)).to(all[0].dtype());
}

Tensor power(const Args& a) {
  const Tensor x = a[0], y = a[1];
  if (!is_floating(x.dtype()))
    return (is_floating(y.dtype()) ? pow(x.to(DType::f64), y.to(DType::f64)) : pow(x, y)).to(x.dtype());
  if (a.is_known(1) && y.numel() == 1 && y.dim() <= x.dim()) return pow(x, a.number(1));
  return pow(x, y).to(x.dtype());
}

Tensor choose(const Args& a) {
  const Tensor x = a[1], y = a[2];
  require_one_dtype(x, y);
  return where(a[0], x, y);
}

Tensor is_nan(const Args& a) { return isnan(a[0]); }

Compute is_inf_node(Setup& n) {
  return [negative = n.flag("detect_negative", true),
          positive = n.flag("detect_positive", true)](const Args& a) {
    const Tensor x = a[0];
    if (negative == positive) return negative ? isinf(x) : zeros(x.shape(), DType::boolean, x.device());
    return isinf(x) & (negative ? x < 0 : x > 0);
  };
}

/// These two only concern floats of 8 bits.
void skip_float8_settings(Setup& n) {
  n.flag("saturate");
  n.choice("round_mode", {"up", "down", "nearest"});
}

Compute cast_node(Setup& n) {
  skip_float8_settings(n);
  const std::optional<DType> to = n.dtype("to");
  if (!to) refuse("it lacks the attribute to");
  return [to = *to](const Args& a) { return a[0].to(a.dtype(to)); };
}

Compute cast_like_node(Setup& n) {
  skip_float8_settings(n);
  return [](const Args& a) { return a[0].to(a[1].dtype()); };
}

Compute clip_node(Setup& n) {
  n.require_one_of("min", 1);
  n.require_one_of("max", 2);
  const auto attribute = [&](const char* name) {
    return n.has(name) ? std::optional<Number>(n.get<double>(name)) : std::nullopt;
  };
  return [min = attribute("min"), max = attribute("max")](const Args& a) {
    const std::optional<Number> low = a.is_known(1) ? a.number(1) : min,
                                high = a.is_known(2) ? a.number(2) : max;
    Tensor x = a[0];
    if (low && high) return low->real() == 0 && high->real() == 6 ? relu6(x) : clamp(x, *low, *high);
    x = low ? clamp_min(x, *low) : a.has(1) ? maximum(x, reshape(a[1], {})) : x;
    return high ? clamp_max(x, *high) : a.has(2) ? minimum(x, reshape(a[2], {})) : x;
  };
}

Tensor parametric_relu(const Args& a) {
  const Tensor x = a[0], slope = a[1];
  const int64_t channel = slope.dim() - x.dim() + 1;
  const bool is_by_channel =
      x.dim() > 1 && channel >= 0 && channel <= 1 && slope.size(channel) == slope.numel();
  if (is_floating(x.dtype()) && (is_by_channel || slope.numel() == 1)) return prelu(x, reshape(slope, {-1}));
  return where(x > 0, x, x * slope);
}

Tensor softsign(const Tensor& x) { return x / (abs(x) + 1); }
Tensor exact_softplus(const Tensor& x) { return softplus(x, 1, 40); }
Tensor itself(const Tensor& x) { return x; }

Compute celu_node(Setup& n) {
  const double alpha = n.real("alpha", 1);
  if (alpha <= 0) refuse("alpha = {}", alpha);
  return [=](const Args& a) { return alpha == 1 ? elu(a[0]) : elu(a[0] / alpha) * alpha; };
}

Compute elu_node(Setup& n) {
  return [alpha = n.real("alpha", 1)](const Args& a) { return elu(a[0], alpha); };
}

Compute gelu_node(Setup& n) {
  return [is_tanh = n.choice("approximate", {"none", "tanh"}) == 1](const Args& a) {
    return gelu(a[0], is_tanh ? "tanh" : "none");
  };
}

Compute hard_sigmoid_node(Setup& n) {
  return [alpha = n.real("alpha", 0.2F), beta = n.real("beta", 0.5)](const Args& a) {
    return std::abs(alpha - 1.0 / 6) < 1e-8 && beta == 0.5 ? hardsigmoid(a[0])
                                                           : hardtanh(a[0] * alpha + beta, 0, 1);
  };
}

Compute leaky_relu_node(Setup& n) {
  return [alpha = n.real("alpha", 0.01F)](const Args& a) { return leaky_relu(a[0], alpha); };
}

Compute selu_node(Setup& n) {
  return [alpha = n.real("alpha", 1.6732632F), gamma = n.real("gamma", 1.050701F)](const Args& a) {
    return elu(a[0], alpha) * gamma;
  };
}

Compute shrink_node(Setup& n) {
  return [bias = n.real("bias", 0), limit = n.real("lambd", 0.5)](const Args& a) {
    const Tensor x = a[0];
    return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).to(x.dtype());
  };
}

Compute swish_node(Setup& n) {
  return [alpha = n.real("alpha", 1)](const Args& a) {
    return alpha == 1 ? silu(a[0]) : a[0] * sigmoid(a[0] * alpha);
  };
}

Compute thresholded_relu_node(Setup& n) {
  return [alpha = n.real("alpha", 1)](const Args& a) { return where(a[0] > alpha, a[0], 0); };
}

constexpr Operator elementwise_rows[] = {{"Abs", unary<abs>},
                                         {"Acos", unary<acos>},
                                         {"Acosh", unary<acosh>},
                                         {"Add", binary<(operator+)>, {2}},
                                         {"And", binary<logical_and>, {2}},
                                         {"Asin", unary<asin>},
                                         {"Asinh", unary<asinh>},
                                         {"Atan", unary<atan>},
                                         {"Atanh", unary<atanh>},
                                         {"Cast", cast_node},
                                         {"CastLike", cast_like_node, {2}},
                                         {"Ceil", unary<ceil>},
                                         {"Celu", celu_node},
                                         {"Clip", clip_node, {1, 3}},
                                         {"Cos", unary<cos>},
                                         {"Cosh", unary<cosh>},
                                         {"Div", binary<quotient>, {2}},
                                         {"Elu", elu_node},
                                         {"Equal", binary<eq>, {2}},
                                         {"Erf", unary<erf>},
                                         {"Exp", unary<exp>},
                                         {"Floor", unary<floor>},
                                         {"Gelu", gelu_node},
                                         {"Greater", binary<(operator>)>, {2}},
                                         {"GreaterOrEqual", binary<(operator>=)>, {2}},
                                         {"HardSigmoid", hard_sigmoid_node},
                                         {"HardSwish", unary<hardswish>},
                                         {"Identity", unary<itself>},
                                         {"IsInf", is_inf_node},
                                         {"IsNaN", plain<is_nan>},
                                         {"LeakyRelu", leaky_relu_node},
                                         {"Less", binary<(operator<)>, {2}},
                                         {"LessOrEqual", binary<(operator<=)>, {2}},
                                         {"Log", unary<log>},
                                         {"Max", binary<maximum>, {1, any_number}},
                                         {"Mean", plain<mean_of_inputs>, {1, any_number}},
                                         {"Min", binary<minimum>, {1, any_number}},
                                         {"Mish", unary<mish>},
                                         {"Mod", mod_node, {2}},
                                         {"Mul", binary<mul>, {2}},
                                         {"Neg", unary<neg>},
                                         {"Not", unary<logical_not>},
                                         {"Or", binary<logical_or>, {2}},
                                         {"Pow", plain<power>, {2}},
                                         {"PRelu", plain<parametric_relu>, {2}, 7},
                                         {"Reciprocal", unary<reciprocal>},
                                         {"Relu", unary<relu>},
                                         {"Round", unary<round>},
                                         {"Selu", selu_node, {}, 6},
                                         {"Shrink", shrink_node},
                                         {"Sigmoid", unary<sigmoid>},
                                         {"Sign", unary<sign>},
                                         {"Sin", unary<sin>},
                                         {"Sinh", unary<sinh>},
                                         {"Softplus", unary<exact_softplus>},
                                         {"Softsign", unary<softsign>},
                                         {"Sqrt", unary<sqrt>},
                                         {"Sub", binary<(operator-)>, {2}},
                                         {"Sum", binary<(operator+)>, {1, any_number}},
                                         {"Swish", swish_node},
                                         {"Tan", unary<tan>},
                                         {"Tanh", unary<tanh>},
                                         {"ThresholdedRelu", thresholded_relu_node},
                                         {"Where", plain<choose>, {3}},
                                         {"Xor", binary<logical_xor>, {2}}};

}  // namespace

Operators elementwise_operators() { return elementwise_rows; }

}  // namespace spool::detail::onnx
