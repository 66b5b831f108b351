// The one list of elementwise ops that exported C and CUDA run by their formulas.
#pragma once
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/math.hpp"
#include "ops/internal/quantize.hpp"

// X(name, how many inputs, how many Parameters). The op is name_op, and its formulas are name_f32 and so on.
// clang-format off
#define SPOOL_FORMULAS_OF_ANY_DTYPE(X) \
  X(add, 2, 0) X(sub, 2, 0) X(mul, 2, 0) X(maximum, 2, 0) X(minimum, 2, 0) X(clamp, 1, 2) X(pow, 2, 0) \
  X(floor_divide, 2, 0) X(remainder, 2, 0) X(lt, 2, 0) X(le, 2, 0) X(eq, 2, 0) X(ne, 2, 0) X(where, 3, 0)
#define SPOOL_FORMULAS_OF_REALS(X) \
  X(div, 2, 0) X(affine, 1, 2) X(div_number, 1, 1) X(reciprocal, 1, 1) X(lerp, 3, 0) \
  X(abs, 1, 0) X(sign, 1, 0) X(floor, 1, 0) X(round, 1, 0) X(exp, 1, 0) X(expm1, 1, 0) X(log, 1, 0) \
  X(log1p, 1, 0) X(sqrt, 1, 0) X(rsqrt, 1, 0) X(sin, 1, 0) X(cos, 1, 0) X(erf, 1, 0) \
  X(tan, 1, 0) X(asin, 1, 0) X(acos, 1, 0) X(atan, 1, 0) X(sinh, 1, 0) X(cosh, 1, 0) \
  X(asinh, 1, 0) X(acosh, 1, 0) X(atanh, 1, 0) X(lgamma, 1, 0) X(atan2, 2, 0) \
  X(tanh, 1, 0) X(tanh_backward, 2, 0) X(sigmoid, 1, 0) X(sigmoid_backward, 2, 0) \
  X(relu, 1, 0) X(relu_backward, 2, 0) X(leaky_relu, 1, 1) X(leaky_relu_backward, 2, 1) \
  X(hardtanh, 1, 2) X(hardtanh_backward, 2, 2) X(softplus, 1, 2) X(softplus_backward, 2, 2) \
  X(prelu, 2, 0) X(prelu_backward, 3, 0) X(prelu_slopes_backward, 3, 0) X(silu, 1, 0) X(silu_backward, 2, 0) \
  X(gelu, 1, 0) X(gelu_backward, 2, 0) X(gelu_tanh, 1, 0) X(gelu_tanh_backward, 2, 0) \
  X(hardswish, 1, 0) X(hardswish_backward, 2, 0) X(elu, 1, 1) X(elu_backward, 2, 1)
// These are computed in f32, whatever their input.
#define SPOOL_FORMULAS_OF_F32(X) X(quantize, 1, 4) X(dequantize, 1, 2)
// clang-format on
