// The BlockFn of each elementwise op. Its header in ops/internal gives the formula, inputs and parameters.
#pragma once
#include <spool/core/dtype.hpp>

#include "core/internal/kernel.hpp"

namespace spool::kernels {

using detail::BlockFn;

/// One formula in each dtype that it takes. Booleans are computed as u8.
struct Blocks {
  BlockFn operator[](DType dtype) const {
    switch (dtype) {
      case DType::f64: return f64;
      case DType::i8: return i8;
      case DType::u8:
      case DType::boolean: return u8;
      case DType::i32: return i32;
      case DType::i64: return i64;
      default: return f32;
    }
  }

  BlockFn f32 = nullptr;
  BlockFn f64 = nullptr;
  BlockFn i8 = nullptr;
  BlockFn u8 = nullptr;
  BlockFn i32 = nullptr;
  BlockFn i64 = nullptr;
};

/// Vector code, mostly for floats.
struct ArithmeticBlocks {
  Blocks add, sub, mul, div, affine, div_number, reciprocal, lerp, maximum, minimum, clamp;
  Blocks abs, sign, floor, round;
  Blocks lt, le, eq, ne, where;
  Blocks relu, relu_backward, leaky_relu, leaky_relu_backward, hardtanh_backward;
  Blocks prelu, prelu_backward, prelu_slopes_backward;
};
const ArithmeticBlocks& arithmetic_blocks();

/// Plain loops for the dtypes and formulas that have no vector code.
struct PlainBlocks {
  Blocks add, sub, mul, floor_divide, remainder, maximum, minimum, pow;
  Blocks lt, le, eq, ne, where;
};
const PlainBlocks& plain_blocks();

struct MathBlocks {
  Blocks exp, expm1, log, log1p, sqrt, rsqrt, tanh, tanh_backward, sigmoid, sigmoid_backward, sin, cos, erf;
  Blocks gelu, gelu_backward, gelu_tanh, gelu_tanh_backward, silu, silu_backward, elu, elu_backward;
  Blocks softplus, softplus_backward, hardswish, hardswish_backward;
};
/// A table that has the blocks for `dtype`.
const MathBlocks& math_blocks(DType dtype);

}  // namespace spool::kernels
