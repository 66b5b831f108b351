// Vector code for the functions of math-inl.hpp, the curved activations, and their fused backward passes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/kernels/math.cpp"
#include <hwy/foreach_target.h>

#include <numbers>

#include "ops/elementwise/kernels/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

namespace {

/// The standard normal distribution at |x|.
template <class D>
struct NormalTail {
  HWY_INLINE NormalTail(D d, hn::Vec<D> x) {
    // Beyond the limit both exponentials are 0, which inf must not be multiplied with.
    size = at_most(hn::Abs(x), splat(d, uses_libm<D> ? 40 : 13.26));
    if constexpr (uses_libm<D>) {
      bell = exp(d, size * size * splat(d, -0.5));
      tail = each_lane(d, size * splat(d, std::numbers::sqrt2 / 2), std::erfc) * splat(d, 0.5);
    } else {
      // In base 2, since the error of the square outweighs what a careful reduction would save.
      const auto exponent = size * splat(d, -0.5 * std::numbers::log2e) * size;
      const auto shifted = exponent + splat(d, exponent_shift);
      const auto r = exponent - (shifted - splat(d, exponent_shift));
      bell = power_of_two(d, shifted) *
             polynomial(d, r, 1, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647238);
      const auto t = splat(d, 3) / (splat(d, 3) + size);
      tail = bell * t *
             polynomial(d, t, 0.133408844, 0.126461312, 0.158136532, -0.0386669636, 0.273456961, -0.193030685,
                        0.0402338468);
    }
  }

  hn::Vec<D> size;  ///< |x|, limited.
  hn::Vec<D> bell;  ///< exp(-x^2 / 2).
  hn::Vec<D> tail;  ///< The probability of a value above |x|.
};

/// A sigmoid and its derivative, each accurate where it is small, down to 1e-38.
template <class D>
struct Gate {
  HWY_INLINE Gate(D d, hn::Vec<D> x) {
    const auto decay = exp_nonpositive(d, hn::Neg(hn::Abs(x)));
    const auto larger = splat(d, 1) / (splat(d, 1) + decay);
    open = if_positive(d, x, larger, decay * larger);
    slope = decay * larger * larger;
  }

  hn::Vec<D> open;
  hn::Vec<D> slope;  ///< The derivative of `open`.
};

/// Beyond this a gate is 0 or 1 even in f64. Limiting x keeps inf from being multiplied with 0.
constexpr double gate_limit = 750;

template <class D, class V>
HWY_INLINE V within_gate(D d, V x) {
  return at_most(at_least(x, splat(d, -gate_limit)), splat(d, gate_limit));
}

/// (1 + tanh(u)) / 2 is sigmoid(2 u), so these are twice the usual coefficients.
constexpr double gelu_linear = 2 * std::numbers::inv_sqrtpi * std::numbers::sqrt2;
constexpr double gelu_cubic = 0.044715 * gelu_linear;

/// f64 spends its time in libm, so one target's copy of it serves all.
template <size_t Inputs, size_t... Parameter, class Formula>
constexpr Blocks curves(Formula formula) {
  if constexpr (HWY_TARGET == HWY_STATIC_TARGET) {  // NOLINT(misc-redundant-expression)
    return floats<Inputs, Parameter...>(formula);
  } else {
    return {.f32 = formula_block<float, Formula, Inputs, Parameter...>};
  }
}

}  // namespace

const MathBlocks& math_table() {
  static constexpr MathBlocks table{
      .exp = curves<1>([](auto d, auto x) HWY_ATTR { return exp(d, x); }),
      .expm1 = curves<1>([](auto d, auto x) HWY_ATTR { return expm1(d, x); }),
      .log = curves<1>([](auto d, auto x) HWY_ATTR { return log(d, x); }),
      .log1p = curves<1>([](auto d, auto x) HWY_ATTR { return log1p(d, x); }),
      .sqrt = curves<1>([](auto, auto x) HWY_ATTR { return hn::Sqrt(x); }),
      .rsqrt = curves<1>([](auto d, auto x) HWY_ATTR { return splat(d, 1) / hn::Sqrt(x); }),
      .tanh = curves<1>([](auto d, auto x) HWY_ATTR { return tanh(d, x); }),
      .tanh_backward = curves<2>([](auto d, auto y, auto dout)
                                     HWY_ATTR { return dout * hn::NegMulAdd(y, y, splat(d, 1)); }),
      .sigmoid = curves<1>([](auto d, auto x) HWY_ATTR { return sigmoid(d, x); }),
      .sigmoid_backward =
          curves<2>([](auto d, auto y, auto dout) HWY_ATTR { return dout * (splat(d, 1) - y) * y; }),
      .sin = curves<1>([](auto d, auto x) HWY_ATTR { return sin(d, x); }),
      .cos = curves<1>([](auto d, auto x) HWY_ATTR { return cos(d, x); }),
      .erf = curves<1>([](auto d, auto x) HWY_ATTR { return erf(d, x); }),
      .gelu = curves<1>([](auto d, auto x) HWY_ATTR {
        const NormalTail normal(d, x);
        return hn::NegMulAdd(normal.size, normal.tail, at_least(x, hn::Zero(d)));
      }),
      .gelu_backward = curves<2>([](auto d, auto x, auto dout) HWY_ATTR {
        const NormalTail normal(d, x);
        const auto density_scale = splat(d, std::numbers::inv_sqrtpi * std::numbers::sqrt2 / 2);
        const auto at_negative = hn::NegMulAdd(normal.size * density_scale, normal.bell, normal.tail);
        return dout * if_positive(d, x, splat(d, 1) - at_negative, at_negative);
      }),
      .gelu_tanh = curves<1>([](auto d, auto x) HWY_ATTR {
        const Gate gate(d, x * polynomial(d, x * x, gelu_linear, gelu_cubic));
        return at_least(x, splat(d, -gate_limit)) * gate.open;
      }),
      .gelu_tanh_backward = curves<2>([](auto d, auto unlimited, auto dout) HWY_ATTR {
        const auto x = within_gate(d, unlimited);
        const Gate gate(d, x * polynomial(d, x * x, gelu_linear, gelu_cubic));
        return dout *
               hn::MulAdd(x * polynomial(d, x * x, gelu_linear, 3 * gelu_cubic), gate.slope, gate.open);
      }),
      .silu = curves<1>([](auto d, auto x)
                            HWY_ATTR { return at_least(x, splat(d, -gate_limit)) * Gate(d, x).open; }),
      .silu_backward = curves<2>([](auto d, auto x, auto dout) HWY_ATTR {
        const Gate gate(d, x);
        return dout * hn::MulAdd(within_gate(d, x), gate.slope, gate.open);
      }),
      .elu = curves<1, 0>([](auto d, auto x, auto alpha)
                              HWY_ATTR { return if_positive(d, x, x, alpha * expm1(d, x)); }),
      .elu_backward = curves<2, 0>([](auto d, auto x, auto dout, auto alpha) HWY_ATTR {
        return if_positive(d, x, dout, dout * alpha * exp_nonpositive(d, at_most(x, hn::Zero(d))));
      }),
      .softplus = curves<1, 0, 1>([](auto d, auto x, auto beta, auto threshold) HWY_ATTR {
        const auto z = x * beta;
        const auto smooth = at_least(z, hn::Zero(d)) + log1p(d, exp_nonpositive(d, hn::Neg(hn::Abs(z))));
        return hn::IfThenElse(z > threshold, x, smooth / beta);
      }),
      .softplus_backward = curves<2, 0, 1>([](auto d, auto x, auto dout, auto beta, auto threshold) HWY_ATTR {
        return hn::IfThenElse(x * beta > threshold, dout, dout * Gate(d, x * beta).open);
      }),
      .hardswish = curves<1>([](auto d, auto x) HWY_ATTR {
        const auto limited = at_least(x, splat(d, -3));
        return hn::IfThenElse(x < splat(d, 3), limited * (limited + splat(d, 3)) / splat(d, 6), x);
      }),
      .hardswish_backward = curves<2>([](auto d, auto x, auto dout) HWY_ATTR {
        const auto inside = dout * polynomial(d, x, 0.5, 1.0 / 3);
        return hn::IfThenZeroElse(x <= splat(d, -3), hn::IfThenElse(x >= splat(d, 3), dout, inside));
      }),
  };
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(math_table);
const MathBlocks& math_blocks(DType dtype) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the same only in a build with one target
  return dtype == DType::f64 ? HWY_STATIC_DISPATCH(math_table)() : HWY_DYNAMIC_DISPATCH(math_table)();
}
}  // namespace spool::kernels
#endif
