// The writers of elementwise ops. ops/internal/ gives each op's inputs and parameters.
#include <cmath>
#include <numbers>

#include "onnx/export/draft.hpp"

namespace spool::detail::onnx {
namespace {

Writer as_operator(const char* op, const Attributes& attributes = {}) {
  return [=](const Usage& u) { return u(op, u.in, attributes); };
}

Writer as_operator_or_logic(const char* op, const char* logic) {
  return [=](const Usage& u) {
    return (u.out.dtype == DType::boolean ? as_operator(logic) : through_i32(as_operator(op)))(u);
  };
}

Written write_affine(const Usage& u) {
  const double factor = u.parameter(0), shift = u.parameter(1);
  if (factor == 1) return u("Add", {u.in[0], u.number(shift)});
  if (factor != -1) return u("Mul", {u.in[0], u.number(factor)});
  return shift == 0 ? u("Neg", u.in) : u("Sub", {u.number(shift), u.in[0]});
}

Written write_inequality(const Usage& u) {
  if (u.in[0] == u.in[1] && is_floating(u.types[0].dtype)) return u("IsNaN", {u.in[0]});
  return u("Not", {u("Equal", u.in)});
}

Written write_clip(const Usage& u) {
  return u("Clip", {u.in[0], u.number(u.parameter(0)), u.number(u.parameter(1))});
}

/// With the divisor's sign, which Mod gives only to integers.
std::string remainder_node(const Usage& u) {
  if (!is_floating(u.types[0].dtype)) return u("Mod", u.in);
  const std::string rest = u("Mod", u.in, {{"fmod", int64_t{1}}});
  const std::string opposed = u("Less", {u("Mul", {u("Sign", {rest}), u.in[1]}), u.number(0)});
  return u("Where", {opposed, u("Add", {rest, u.in[1]}), rest});
}

Written write_floor_divide(const Usage& u) {
  std::string whole = u("Div", {u("Sub", {u.in[0], remainder_node(u)}), u.in[1]});
  if (!is_floating(u.types[0].dtype)) return whole;
  return u("Where", {u("IsNaN", {whole}), u("Floor", {u("Div", u.in)}), u("Round", {whole})});
}

Written write_atan2(const Usage& u) {
  const std::string &y = u.in[0], &x = u.in[1];
  const std::string slope = u("Atan", {u("Div", u.in)});
  const std::string turn =
      u("Where", {u("Less", {y, u.number(0)}), u.number(-std::numbers::pi), u.number(std::numbers::pi)});
  const std::string angle = u("Where", {u("Less", {x, u.number(0)}), u("Add", {slope, turn}), slope});
  const std::string upright = u("Mul", {u("Sign", {y}), u.number(std::numbers::pi / 2)});
  return u("Where", {u("Equal", {x, u.number(0)}), upright, angle});
}

Written write_softplus(const Usage& u) {
  const double beta = u.parameter(0), threshold = u.parameter(1);
  const std::string scaled = beta == 1 ? u.in[0] : u("Mul", {u.in[0], u.number(beta)});
  std::string y = u("Softplus", {scaled});
  if (beta != 1) y = u("Div", {y, u.number(beta)});
  // Beyond 20, f32 cannot tell the curve from the line.
  if (threshold >= 20 && u.out.dtype == DType::f32) return y;
  return u("Where", {u("Greater", {scaled, u.number(threshold)}), u.in[0], y});
}

Written write_quantize(const Usage& u) {
  std::string codes =
      u("QuantizeLinear", {u.in[0], u.number(u.parameter(0)), u.draft.scalar(u.parameter(1), DType::i8)});
  if (u.parameter(2) == -128 && u.parameter(3) == 127) return codes;
  return u("Clip",
           {codes, u.draft.scalar(u.parameter(2), DType::i8), u.draft.scalar(u.parameter(3), DType::i8)});
}

/// `passed` where the first input is above `low`.
std::string where_above(const Usage& u, double low, const std::string& passed, const std::string& otherwise) {
  return u("Where", {u("Greater", {u.in[0], u.number(low)}), passed, otherwise});
}

}  // namespace

Writers elementwise_writers() {
  using U = const Usage&;
  Writers writers{{"copy", [](U u) { return u.draft.cast(u.in[0], u.types[0].dtype, u.out.dtype); }},
                  {"add", through_i32(as_operator("Add"))},
                  {"sub", through_i32(as_operator("Sub"))},
                  {"mul", as_operator_or_logic("Mul", "And")},
                  {"maximum", as_operator_or_logic("Max", "Or")},
                  {"minimum", as_operator_or_logic("Min", "And")},
                  {"pow", through_i32(as_operator("Pow"))},
                  {"remainder", through_i32(remainder_node)},
                  {"floor_divide", through_i32(write_floor_divide)},
                  {"affine", write_affine},
                  {"div_number",
                   [](U u) {
                     return u("Div", {u.in[0], u.number(u.parameter(0))});
                   }},
                  {"reciprocal",
                   [](U u) {
                     return u("Div", {u.number(u.parameter(0)), u.in[0]});
                   }},
                  {"lerp",
                   [](U u) {
                     return u("Add", {u.in[0], u("Mul", {u.in[2], u("Sub", {u.in[1], u.in[0]})})});
                   }},
                  {"lt", through_i32(as_operator("Less"), false)},
                  {"le", through_i32(as_operator("LessOrEqual"), false)},
                  {"eq", through_i32(as_operator("Equal"), false)},
                  {"ne", through_i32(write_inequality, false)},
                  {"where", through_i32(as_operator("Where"))},
                  {"expm1",
                   [](U u) {
                     return u("Sub", {u("Exp", u.in), u.number(1)});
                   }},
                  {"log1p",
                   [](U u) {
                     return u("Log", {u("Add", {u.in[0], u.number(1)})});
                   }},
                  {"rsqrt", [](U u) { return u("Reciprocal", {u("Sqrt", u.in)}); }},
                  {"atan2", write_atan2},
                  {"clamp", write_clip},
                  {"hardtanh", write_clip},
                  {"leaky_relu",
                   [](U u) {
                     return u("LeakyRelu", u.in, {{"alpha", u.parameter(0)}});
                   }},
                  {"elu",
                   [](U u) {
                     return u("Elu", u.in, {{"alpha", u.parameter(0)}});
                   }},
                  {"gelu_tanh", as_operator("Gelu", {{"approximate", std::string("tanh")}})},
                  {"silu",
                   [](U u) {
                     return u("Mul", {u.in[0], u("Sigmoid", u.in)});
                   }},
                  {"softplus", write_softplus},
                  {"quantize", write_quantize},
                  {"dequantize",
                   [](U u) {
                     const std::string scale = u.draft.scalar(u.parameter(0), DType::f32);
                     return u("DequantizeLinear", {u.in[0], scale, u.number(u.parameter(1))});
                   }},
                  // For functions that call grad(). The smooth activations' backward ops have decompositions.
                  {"relu_backward", [](U u) { return where_above(u, 0, u.in[1], u.number(0)); }},
                  {"leaky_relu_backward",
                   [](U u) {
                     return where_above(u, 0, u.in[1], u("Mul", {u.in[1], u.number(u.parameter(0))}));
                   }},
                  {"tanh_backward",
                   [](U u) {
                     return u("Mul", {u.in[1], u("Sub", {u.number(1), u("Mul", {u.in[0], u.in[0]})})});
                   }},
                  {"sigmoid_backward",
                   [](U u) {
                     return u("Mul", {u("Mul", {u.in[1], u("Sub", {u.number(1), u.in[0]})}), u.in[0]});
                   }},
                  {"prelu", as_operator("PRelu")},
                  {"hardswish", as_operator("HardSwish")}};
  for (const char* name : {"div",  "abs",     "sign", "floor", "round", "exp",   "log",  "sqrt",
                           "tanh", "sigmoid", "sin",  "cos",   "erf",   "tan",   "asin", "acos",
                           "atan", "sinh",    "cosh", "asinh", "acosh", "atanh", "relu", "gelu"}) {
    std::string capitalized = name;
    capitalized[0] = static_cast<char>(capitalized[0] - 'a' + 'A');
    writers[name] = [capitalized](U u) { return u(capitalized, u.in); };
  }
  return writers;
}

}  // namespace spool::detail::onnx
