// Vector code for the functions of math-inl.hpp, and the backward passes that are worth fusing.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/src/kernels/math.cpp"
#include <hwy/foreach_target.h>

#include "ops/src/kernels/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

const MathBlocks& math_table() {
  static constexpr MathBlocks table{
      .exp = floats<1>([](auto d, auto x) HWY_ATTR { return exp(d, x); }),
      .expm1 = floats<1>([](auto d, auto x) HWY_ATTR { return expm1(d, x); }),
      .log = floats<1>([](auto d, auto x) HWY_ATTR { return log(d, x); }),
      .log1p = floats<1>([](auto d, auto x) HWY_ATTR { return log1p(d, x); }),
      .sqrt = floats<1>([](auto, auto x) HWY_ATTR { return hn::Sqrt(x); }),
      .rsqrt = floats<1>([](auto d, auto x) HWY_ATTR { return splat(d, 1) / hn::Sqrt(x); }),
      .tanh = floats<1>([](auto d, auto x) HWY_ATTR { return tanh(d, x); }),
      .tanh_backward = floats<2>([](auto d, auto y, auto dout)
                                     HWY_ATTR { return dout * hn::NegMulAdd(y, y, splat(d, 1)); }),
      .sigmoid = floats<1>([](auto d, auto x) HWY_ATTR { return sigmoid(d, x); }),
      .sigmoid_backward =
          floats<2>([](auto d, auto y, auto dout) HWY_ATTR { return dout * (splat(d, 1) - y) * y; }),
      .sin = floats<1>([](auto d, auto x) HWY_ATTR { return sin(d, x); }),
      .cos = floats<1>([](auto d, auto x) HWY_ATTR { return cos(d, x); }),
      .erf = floats<1>([](auto d, auto x) HWY_ATTR { return erf(d, x); }),
  };
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(math_table);
const MathBlocks& math_blocks() { return HWY_DYNAMIC_DISPATCH(math_table)(); }
}  // namespace spool::kernels
#endif
