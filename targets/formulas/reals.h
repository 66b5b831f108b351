// A template: see formulas.h.
// Dtypes: f32 f64
#include "targets/formulas/relations.h"

// --- is_nan
SPOOL_FORMULA uint8_t TYPED(is_nan)(scalar x) { return (uint8_t)(isnan(x) != 0); }
// --- to_integer
// Saturates, and takes NaN as 0. A narrower integer is the low bits of this one.
SPOOL_FORMULA int64_t TYPED(to_integer)(scalar x) {
  if (x >= (scalar)0x1p63) return INT64_MAX;
  if (x > -(scalar)0x1p63) return (int64_t)x;
  return x < 0 ? INT64_MIN : 0;
}
// --- add
SPOOL_FORMULA scalar TYPED(add)(scalar a, scalar b) { return a + b; }
// --- sub
SPOOL_FORMULA scalar TYPED(sub)(scalar a, scalar b) { return a - b; }
// --- mul
SPOOL_FORMULA scalar TYPED(mul)(scalar a, scalar b) { return a * b; }
// --- div
SPOOL_FORMULA scalar TYPED(div)(scalar a, scalar b) { return a / b; }
// --- affine
SPOOL_FORMULA scalar TYPED(affine)(scalar x, scalar factor, scalar shift) { return x * factor + shift; }
// --- div_number
SPOOL_FORMULA scalar TYPED(div_number)(scalar x, scalar divisor) { return x / divisor; }
// --- reciprocal
SPOOL_FORMULA scalar TYPED(reciprocal)(scalar x, scalar dividend) { return dividend / x; }
// --- lerp
SPOOL_FORMULA scalar TYPED(lerp)(scalar start, scalar end, scalar weight) {
  return MATH(fabs)(weight) < (scalar)0.5 ? start + weight * (end - start)
                                          : end + (weight - 1) * (end - start);
}
// --- maximum: at_least
SPOOL_FORMULA scalar TYPED(maximum)(scalar a, scalar b) { return isnan(b) ? b : TYPED(at_least)(a, b); }
// --- minimum: at_most
SPOOL_FORMULA scalar TYPED(minimum)(scalar a, scalar b) { return isnan(b) ? b : TYPED(at_most)(a, b); }
// --- pow
SPOOL_FORMULA scalar TYPED(pow)(scalar base, scalar exponent) { return MATH(pow)(base, exponent); }
// --- remainder
SPOOL_FORMULA scalar TYPED(remainder)(scalar a, scalar b) {
  const scalar rest = MATH(fmod)(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
// --- floor_divide
SPOOL_FORMULA scalar TYPED(floor_divide)(scalar a, scalar b) {
  if (b == 0) return a / b;
  const scalar rest = MATH(fmod)(a, b);
  const scalar quotient = MATH(round)((a - rest) / b) - (scalar)(rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? MATH(copysign)(0, a / b) : quotient;
}
// --- abs
SPOOL_FORMULA scalar TYPED(abs)(scalar x) { return MATH(fabs)(x); }
// --- sign
SPOOL_FORMULA scalar TYPED(sign)(scalar x) { return (scalar)((x > 0) - (x < 0)); }
// --- round
SPOOL_FORMULA scalar TYPED(round)(scalar x) { return MATH(rint)(x); }
// --- floor
SPOOL_FORMULA scalar TYPED(floor)(scalar x) { return MATH(floor)(x); }
// --- exp
SPOOL_FORMULA scalar TYPED(exp)(scalar x) { return MATH(exp)(x); }
// --- expm1
SPOOL_FORMULA scalar TYPED(expm1)(scalar x) { return MATH(expm1)(x); }
// --- log
SPOOL_FORMULA scalar TYPED(log)(scalar x) { return MATH(log)(x); }
// --- log1p
SPOOL_FORMULA scalar TYPED(log1p)(scalar x) { return MATH(log1p)(x); }
// --- sqrt
SPOOL_FORMULA scalar TYPED(sqrt)(scalar x) { return MATH(sqrt)(x); }
// --- sin
SPOOL_FORMULA scalar TYPED(sin)(scalar x) { return MATH(sin)(x); }
// --- cos
SPOOL_FORMULA scalar TYPED(cos)(scalar x) { return MATH(cos)(x); }
// --- erf
SPOOL_FORMULA scalar TYPED(erf)(scalar x) { return MATH(erf)(x); }
// --- tanh
SPOOL_FORMULA scalar TYPED(tanh)(scalar x) { return MATH(tanh)(x); }
// --- tan
SPOOL_FORMULA scalar TYPED(tan)(scalar x) { return MATH(tan)(x); }
// --- asin
SPOOL_FORMULA scalar TYPED(asin)(scalar x) { return MATH(asin)(x); }
// --- acos
SPOOL_FORMULA scalar TYPED(acos)(scalar x) { return MATH(acos)(x); }
// --- atan
SPOOL_FORMULA scalar TYPED(atan)(scalar x) { return MATH(atan)(x); }
// --- sinh
SPOOL_FORMULA scalar TYPED(sinh)(scalar x) { return MATH(sinh)(x); }
// --- cosh
SPOOL_FORMULA scalar TYPED(cosh)(scalar x) { return MATH(cosh)(x); }
// --- asinh
SPOOL_FORMULA scalar TYPED(asinh)(scalar x) { return MATH(asinh)(x); }
// --- acosh
SPOOL_FORMULA scalar TYPED(acosh)(scalar x) { return MATH(acosh)(x); }
// --- atanh
SPOOL_FORMULA scalar TYPED(atanh)(scalar x) { return MATH(atanh)(x); }
// --- lgamma
SPOOL_FORMULA scalar TYPED(lgamma)(scalar x) { return MATH(lgamma)(x); }
// --- atan2
SPOOL_FORMULA scalar TYPED(atan2)(scalar y, scalar x) { return MATH(atan2)(y, x); }
// --- rsqrt
SPOOL_FORMULA scalar TYPED(rsqrt)(scalar x) { return 1 / MATH(sqrt)(x); }
// --- tanh_backward
SPOOL_FORMULA scalar TYPED(tanh_backward)(scalar y, scalar dout) { return dout * (1 - y * y); }
// --- sigmoid
SPOOL_FORMULA scalar TYPED(sigmoid)(scalar x) {
  const scalar decay = MATH(exp)(-MATH(fabs)(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}
// --- sigmoid_backward
SPOOL_FORMULA scalar TYPED(sigmoid_backward)(scalar y, scalar dout) { return dout * (1 - y) * y; }
// --- relu
SPOOL_FORMULA scalar TYPED(relu)(scalar x) { return x < 0 ? 0 : x; }
// --- relu_backward
SPOOL_FORMULA scalar TYPED(relu_backward)(scalar x, scalar dout) { return x > 0 ? dout : 0; }
// --- leaky_relu
SPOOL_FORMULA scalar TYPED(leaky_relu)(scalar x, scalar slope) { return x > 0 ? x : slope * x; }
// --- leaky_relu_backward
SPOOL_FORMULA scalar TYPED(leaky_relu_backward)(scalar x, scalar dout, scalar slope) {
  return x > 0 ? dout : slope * dout;
}
// --- hardtanh: clamp
SPOOL_FORMULA scalar TYPED(hardtanh)(scalar x, scalar low, scalar high) { return TYPED(clamp)(x, low, high); }
// --- hardtanh_backward
SPOOL_FORMULA scalar TYPED(hardtanh_backward)(scalar x, scalar dout, scalar low, scalar high) {
  return low < x && x < high ? dout : 0;
}
// --- prelu: leaky_relu
SPOOL_FORMULA scalar TYPED(prelu)(scalar x, scalar slope) { return TYPED(leaky_relu)(x, slope); }
// --- prelu_backward: leaky_relu_backward
SPOOL_FORMULA scalar TYPED(prelu_backward)(scalar x, scalar slope, scalar dout) {
  return TYPED(leaky_relu_backward)(x, dout, slope);
}
// --- prelu_slopes_backward
SPOOL_FORMULA scalar TYPED(prelu_slopes_backward)(scalar x, scalar a, scalar b) { return x > 0 ? 0 : a * b; }
// --- within_gate: clamp
// Beyond this a gate is 0 or 1 even in f64. Limiting x keeps inf from being multiplied with 0.
SPOOL_FORMULA scalar TYPED(within_gate)(scalar x) { return TYPED(clamp)(x, -750, 750); }
// --- sigmoid_slope
SPOOL_FORMULA scalar TYPED(sigmoid_slope)(scalar x) {
  const scalar decay = MATH(exp)(-MATH(fabs)(x));
  return decay / ((1 + decay) * (1 + decay));
}
// --- normal_below
SPOOL_FORMULA scalar TYPED(normal_below)(scalar x) { return MATH(erfc)(-x * (scalar)0.7071067811865476) / 2; }
// --- gelu: at_least normal_below
SPOOL_FORMULA scalar TYPED(gelu)(scalar x) { return TYPED(at_least)(x, -750) * TYPED(normal_below)(x); }
// --- gelu_backward: normal_below within_gate
SPOOL_FORMULA scalar TYPED(gelu_backward)(scalar x, scalar dout) {
  const scalar density = MATH(exp)(-x * x / 2) * (scalar)0.3989422804014327;
  return dout * (TYPED(normal_below)(x) + TYPED(within_gate)(x) * density);
}
// --- gelu_cubic
// (1 + tanh(u)) / 2 is sigmoid(2 u), and this is that 2 u.
SPOOL_FORMULA scalar TYPED(gelu_cubic)(scalar x) {
  return x * (scalar)1.5957691216057308 * (1 + (scalar)0.044715 * x * x);
}
// --- gelu_tanh: at_least sigmoid gelu_cubic
SPOOL_FORMULA scalar TYPED(gelu_tanh)(scalar x) {
  return TYPED(at_least)(x, -750) * TYPED(sigmoid)(TYPED(gelu_cubic)(x));
}
// --- gelu_tanh_backward: within_gate gelu_cubic sigmoid sigmoid_slope
SPOOL_FORMULA scalar TYPED(gelu_tanh_backward)(scalar unlimited, scalar dout) {
  const scalar x = TYPED(within_gate)(unlimited);
  const scalar gate = TYPED(gelu_cubic)(x);
  const scalar gate_slope = (scalar)1.5957691216057308 * (1 + 3 * (scalar)0.044715 * x * x);
  return dout * (TYPED(sigmoid)(gate) + x * gate_slope * TYPED(sigmoid_slope)(gate));
}
// --- silu: at_least sigmoid
SPOOL_FORMULA scalar TYPED(silu)(scalar x) { return TYPED(at_least)(x, -750) * TYPED(sigmoid)(x); }
// --- silu_backward: sigmoid within_gate sigmoid_slope
SPOOL_FORMULA scalar TYPED(silu_backward)(scalar x, scalar dout) {
  return dout * (TYPED(sigmoid)(x) + TYPED(within_gate)(x) * TYPED(sigmoid_slope)(x));
}
// --- elu
SPOOL_FORMULA scalar TYPED(elu)(scalar x, scalar alpha) { return x > 0 ? x : alpha * MATH(expm1)(x); }
// --- elu_backward
SPOOL_FORMULA scalar TYPED(elu_backward)(scalar x, scalar dout, scalar alpha) {
  return x > 0 ? dout : dout * alpha * MATH(exp)(x);
}
// --- softplus: relu
SPOOL_FORMULA scalar TYPED(softplus)(scalar x, scalar beta, scalar threshold) {
  const scalar z = x * beta;
  return z > threshold ? x : (TYPED(relu)(z) + MATH(log1p)(MATH(exp)(-MATH(fabs)(z)))) / beta;
}
// --- softplus_backward: sigmoid
SPOOL_FORMULA scalar TYPED(softplus_backward)(scalar x, scalar dout, scalar beta, scalar threshold) {
  return x * beta > threshold ? dout : dout * TYPED(sigmoid)(x * beta);
}
// --- hardswish
SPOOL_FORMULA scalar TYPED(hardswish)(scalar x) { return x <= -3 ? 0 : x < 3 ? x * (x + 3) / 6 : x; }
// --- hardswish_backward
SPOOL_FORMULA scalar TYPED(hardswish_backward)(scalar x, scalar dout) {
  return x <= -3 ? 0 : x >= 3 ? dout : dout * (x / 3 + (scalar)0.5);
}
// --- randn: rand positive_rand
SPOOL_FORMULA scalar TYPED(randn)(uint64_t stream, uint64_t i) {
  const scalar radius = MATH(sqrt)(-2 * MATH(log)(TYPED(positive_rand)(stream, i - i % 2)));
  const scalar angle = TYPED(rand)(stream, i | 1) * (scalar)6.283185307179586;
  return radius * (i % 2 == 0 ? MATH(cos)(angle) : MATH(sin)(angle));
}
// --- dropout: random_word
SPOOL_FORMULA scalar TYPED(dropout)(scalar x, uint64_t stream, uint64_t i, int32_t threshold, scalar scale) {
  return x * ((int32_t)(random_word(stream, i) >> 1) > threshold ? scale : 0);
}
