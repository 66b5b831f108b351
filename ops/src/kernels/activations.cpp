// Vector code for the activations and their backward passes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/src/kernels/activations.cpp"
#include <hwy/foreach_target.h>

#include "ops/src/kernels/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

template <class D, class V>
HWY_INLINE V if_positive(D d, V x, V yes, V no) {
  return hn::IfThenElse(x > hn::Zero(d), yes, no);
}

/// The standard normal distribution at |x|.
template <class D>
struct NormalTail {
  HWY_INLINE NormalTail(D d, hn::Vec<D> x) {
    // Beyond the limit both exponentials are 0, which inf must not be multiplied with.
    size = at_most(hn::Abs(x), splat(d, uses_libm<D> ? 40 : 13.26));
    if constexpr (uses_libm<D>) {
      bell = exp(d, size * size * splat(d, -0.5));
      tail = each_lane(d, size * splat(d, M_SQRT1_2), std::erfc) * splat(d, 0.5);
    } else {
      // In base 2, since the error of the square outweighs what a careful reduction would save.
      const auto exponent = size * splat(d, -0.5 * M_LOG2E) * size;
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
constexpr double gelu_linear = 2 * M_2_SQRTPI * M_SQRT1_2;
constexpr double gelu_cubic = 0.044715 * gelu_linear;

}  // namespace

const ActivationBlocks& activation_table() {
  static constexpr ActivationBlocks table{
      .relu = floats<1>([](auto d, auto x) HWY_ATTR { return at_least(x, hn::Zero(d)); }),
      .relu_backward = floats<2>([](auto d, auto x, auto dout)
                                     HWY_ATTR { return hn::IfThenElseZero(x > hn::Zero(d), dout); }),
      .leaky_relu =
          floats<1, 0>([](auto d, auto x, auto slope) HWY_ATTR { return if_positive(d, x, x, slope * x); }),
      .leaky_relu_backward = floats<2, 0>([](auto d, auto x, auto dout, auto slope)
                                              HWY_ATTR { return if_positive(d, x, dout, slope * dout); }),
      .hardtanh_backward = floats<2, 0, 1>([](auto, auto x, auto dout, auto low, auto high) HWY_ATTR {
        return hn::IfThenElseZero(hn::And(x > low, x < high), dout);
      }),
      .prelu = floats<2>([](auto d, auto x, auto slope) HWY_ATTR { return if_positive(d, x, x, slope * x); }),
      .prelu_backward = floats<3>([](auto d, auto x, auto slope, auto dout)
                                      HWY_ATTR { return if_positive(d, x, dout, slope * dout); }),
      .prelu_slopes_backward = floats<3>([](auto d, auto x, auto a, auto b)
                                             HWY_ATTR { return hn::IfThenZeroElse(x > hn::Zero(d), a * b); }),
      .gelu = floats<1>([](auto d, auto x) HWY_ATTR {
        const NormalTail normal(d, x);
        return hn::NegMulAdd(normal.size, normal.tail, at_least(x, hn::Zero(d)));
      }),
      .gelu_backward = floats<2>([](auto d, auto x, auto dout) HWY_ATTR {
        const NormalTail normal(d, x);
        const auto density_scale = splat(d, 0.5 * M_2_SQRTPI * M_SQRT1_2);
        const auto at_negative = hn::NegMulAdd(normal.size * density_scale, normal.bell, normal.tail);
        return dout * if_positive(d, x, splat(d, 1) - at_negative, at_negative);
      }),
      .gelu_tanh = floats<1>([](auto d, auto x) HWY_ATTR {
        const Gate gate(d, x * polynomial(d, x * x, gelu_linear, gelu_cubic));
        return at_least(x, splat(d, -gate_limit)) * gate.open;
      }),
      .gelu_tanh_backward = floats<2>([](auto d, auto unlimited, auto dout) HWY_ATTR {
        const auto x = within_gate(d, unlimited);
        const Gate gate(d, x * polynomial(d, x * x, gelu_linear, gelu_cubic));
        return dout *
               hn::MulAdd(x * polynomial(d, x * x, gelu_linear, 3 * gelu_cubic), gate.slope, gate.open);
      }),
      .silu = floats<1>([](auto d, auto x)
                            HWY_ATTR { return at_least(x, splat(d, -gate_limit)) * Gate(d, x).open; }),
      .silu_backward = floats<2>([](auto d, auto x, auto dout) HWY_ATTR {
        const Gate gate(d, x);
        return dout * hn::MulAdd(within_gate(d, x), gate.slope, gate.open);
      }),
      .elu = floats<1, 0>([](auto d, auto x, auto alpha)
                              HWY_ATTR { return if_positive(d, x, x, alpha * expm1(d, x)); }),
      .elu_backward = floats<2, 0>([](auto d, auto x, auto dout, auto alpha) HWY_ATTR {
        return if_positive(d, x, dout, dout * alpha * exp_nonpositive(d, at_most(x, hn::Zero(d))));
      }),
      .softplus = floats<1, 0, 1>([](auto d, auto x, auto beta, auto threshold) HWY_ATTR {
        const auto z = x * beta;
        const auto smooth = at_least(z, hn::Zero(d)) + log1p(d, exp_nonpositive(d, hn::Neg(hn::Abs(z))));
        return hn::IfThenElse(z > threshold, x, smooth / beta);
      }),
      .softplus_backward = floats<2, 0, 1>([](auto d, auto x, auto dout, auto beta, auto threshold) HWY_ATTR {
        return hn::IfThenElse(x * beta > threshold, dout, dout * Gate(d, x * beta).open);
      }),
      .hardswish = floats<1>([](auto d, auto x) HWY_ATTR {
        const auto limited = at_least(x, splat(d, -3));
        return hn::IfThenElse(x < splat(d, 3), limited * (limited + splat(d, 3)) / splat(d, 6), x);
      }),
      .hardswish_backward = floats<2>([](auto d, auto x, auto dout) HWY_ATTR {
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
HWY_EXPORT(activation_table);
const ActivationBlocks& activation_blocks() { return HWY_DYNAMIC_DISPATCH(activation_table)(); }
}  // namespace spool::kernels
#endif
