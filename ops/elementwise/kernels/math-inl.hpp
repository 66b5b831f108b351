// Functions of real numbers on vectors, as in `exp(d, x)`. Compiled once per target, like simd-inl.hpp.
// f32 is within 3 ulps for every input, inf, NaN and denormals included. The polynomials are minimax fits of
// the relative error. f64, and the portable target, call libm lane by lane.
#if defined(SPOOL_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_MATH_INL
#undef SPOOL_MATH_INL
#else
#define SPOOL_MATH_INL
#endif

#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

inline constexpr bool is_portable = HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR;
template <class D>
inline constexpr bool uses_libm = is_portable || sizeof(hn::TFromD<D>) == 8;

template <class D>
HWY_INLINE hn::Vec<D> splat(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

/// `x < low ? low : x` and `x > high ? high : x`, so a NaN in `x` stays. Only x86's Max and Min do just that.
template <class V>
HWY_INLINE V at_least(V x, V low) {
  if constexpr (HWY_ARCH_X86 && !is_portable) return hn::Max(low, x);
  return hn::IfThenElse(hn::Lt(x, low), low, x);
}
template <class V>
HWY_INLINE V at_most(V x, V high) {
  if constexpr (HWY_ARCH_X86 && !is_portable) return hn::Min(high, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

/// The coefficients run from the constant term up.
template <class D, class... Higher>
HWY_INLINE hn::Vec<D> polynomial(D d, hn::Vec<D> x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(d, lowest);
  } else {
    return hn::MulAdd(polynomial(d, x, higher...), x, splat(d, lowest));
  }
}

template <class D>
HWY_NOINLINE hn::Vec<D> each_lane(D d, hn::Vec<D> x, double (*function)(double)) {
  hn::TFromD<D> lanes[lanes_of<D>];
  hn::StoreU(x, d, lanes);
  for (auto& lane : lanes) lane = static_cast<hn::TFromD<D>>(function(lane));
  return hn::LoadU(d, lanes);
}

/// Adding this to an f32 below 2^22 rounds it to an integer, and leaves that in the lowest bits.
inline constexpr float rounding_shift = 0x1.8p23F;
/// The same, with the exponent's bias added to those bits.
inline constexpr float exponent_shift = rounding_shift + 127;
/// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float ln2_head = 0.693359375F;
inline constexpr float ln2_tail = -2.12194440e-4F;

/// 2^n from `n + exponent_shift`, for n from -126 to 127.
template <class D>
HWY_INLINE hn::Vec<D> power_of_two(D d, hn::Vec<D> shifted) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), shifted)));
}

/// The `fraction` in exp(x) = 2^n (1 + fraction). Sets `shifted` to `n + exponent_shift`.
template <class D>
HWY_INLINE hn::Vec<D> exp_fraction(D d, hn::Vec<D> x, hn::Vec<D>& shifted) {
  shifted = hn::MulAdd(x, splat(d, std::numbers::log2e), splat(d, exponent_shift));
  const auto n = hn::Sub(shifted, splat(d, exponent_shift));
  const auto r = hn::NegMulAdd(n, splat(d, ln2_tail), hn::NegMulAdd(n, splat(d, ln2_head), x));
  const auto rest = polynomial(d, r, 0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.00138825155);
  return hn::MulAdd(rest, hn::Mul(r, r), r);
}

/// A cheaper exp for x up to 88, such as a difference from a maximum. Where that is below 1.3e-38 it may
/// give 0.
template <class D>
HWY_INLINE hn::Vec<D> exp_nonpositive(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::exp);
  } else {
    hn::Vec<D> shifted;
    const auto fraction = exp_fraction(d, at_least(x, splat(d, -88)), shifted);
    const auto scale = power_of_two(d, shifted);  // 0 at -88, where n is -127
    return hn::MulAdd(fraction, scale, scale);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::exp);
  } else {
    hn::Vec<D> shifted;
    const auto fraction = exp_fraction(d, at_most(at_least(x, splat(d, -104)), splat(d, 89)), shifted);
    // 2^n in two factors, since it may itself be out of range.
    const auto n = hn::Sub(shifted, splat(d, exponent_shift));
    const auto half = hn::MulAdd(n, splat(d, 0.5), splat(d, exponent_shift));
    const auto other_half = hn::Add(hn::Sub(shifted, half), splat(d, exponent_shift));
    const auto scale = power_of_two(d, half);
    return hn::Mul(hn::MulAdd(fraction, scale, scale), power_of_two(d, other_half));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> expm1(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::expm1);
  } else {
    hn::Vec<D> shifted;
    const auto fraction = exp_fraction(d, at_most(at_least(x, splat(d, -18)), splat(d, 89)), shifted);
    const auto half_scale = power_of_two(d, hn::Sub(shifted, splat(d, 1)));  // n may be 128
    const auto half = hn::MulAdd(fraction, half_scale, hn::Sub(half_scale, splat(d, 0.5)));
    return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(d, 0x1p-25)), x, hn::Add(half, half));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::tanh);
  } else {
    const auto size = at_most(hn::Abs(x), splat(d, 10));
    hn::Vec<D> shifted;
    const auto fraction = exp_fraction(d, hn::Add(size, size), shifted);
    const auto scale = power_of_two(d, shifted);
    const auto excess = hn::MulAdd(fraction, scale, hn::Sub(scale, splat(d, 1)));  // expm1(2 |x|)
    return hn::CopySignToAbs(hn::Div(excess, hn::Add(excess, splat(d, 2))), x);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  const auto one = splat(d, 1);
  const auto small = exp(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
}

template <class D>
HWY_INLINE hn::Vec<D> log(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::log);
  } else {
    using Limits = std::numeric_limits<float>;
    const hn::RebindToSigned<D> di;
    const auto denormal = hn::Lt(x, splat(d, Limits::min()));
    const auto bits = hn::BitCast(di, hn::IfThenElse(denormal, hn::Mul(x, splat(d, 0x1p23)), x));
    // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    const auto exponent =
        hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(di, splat(d, std::numbers::sqrt2 / 2))));
    const auto f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), splat(d, 1));
    const auto n = hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(denormal, splat(d, 23)));
    const auto rest = polynomial(d, f, -0.499999881, 0.333333254, -0.250015855, 0.200019851, -0.166090563,
                                 0.141816348, -0.132429808, 0.129055023, -0.0762306079);
    const auto small = hn::MulAdd(rest, hn::Mul(f, f), hn::Mul(n, splat(d, ln2_tail)));
    const auto regular = hn::MulAdd(n, splat(d, ln2_head), hn::Add(f, small));
    const auto inf = splat(d, Limits::infinity());
    const auto not_positive =
        hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(inf), splat(d, Limits::quiet_NaN()));
    return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), hn::IfThenElse(hn::Eq(x, inf), x, regular), not_positive);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> log1p(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::log1p);
  } else {
    const auto one = splat(d, 1);
    const auto sum = hn::Add(one, x);
    const auto lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);  // by rounding the sum; NaN at -1 and inf
    const auto result = hn::Add(log(d, sum), hn::IfThenElseZero(hn::Eq(lost, lost), lost));
    return hn::IfThenElse(hn::Eq(sum, one), x, result);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> erf(D d, hn::Vec<D> x) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, std::erf);
  } else {
    const auto one = splat(d, 1);
    const auto size = at_most(hn::Abs(x), splat(d, 4));
    const auto excess = polynomial(d, hn::Mul(size, size), 0.128379166, -0.37612626, 0.112835854,
                                   -0.0268538166, 0.00518833473, -0.000801024784, 7.85402663e-05);
    const auto log_erfc = polynomial(d, size, -0.000353708921, -1.12704003, -0.638225615, -0.103037432,
                                     0.0218053516, -0.00293961563, 0.0001855749);
    const auto outer = hn::Sub(one, exp_nonpositive(d, log_erfc));
    return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, one), hn::MulAdd(excess, size, size), outer), x);
  }
}

/// sin(x + Quarters * pi / 2). Lanes too large for the short reduction go to `exact`.
template <int Quarters, class D>
HWY_INLINE hn::Vec<D> turned_sine(D d, hn::Vec<D> x, double (*exact)(double)) {
  if constexpr (uses_libm<D>) {
    return each_lane(d, x, exact);
  } else {
    const hn::RebindToSigned<D> di;
    const auto shifted =
        hn::MulAdd(x, splat(d, 2 * std::numbers::inv_pi), splat(d, rounding_shift + Quarters));
    const auto n = hn::Sub(shifted, splat(d, rounding_shift + Quarters));
    // pi / 2 in parts of 12 bits, whose products with an n below 4096 are exact.
    auto r = hn::NegMulAdd(n, splat(d, 0x1.922p0), x);
    r = hn::NegMulAdd(n, splat(d, -0x1.2aep-18), r);
    r = hn::NegMulAdd(n, splat(d, -0x1.deap-31), r);
    r = hn::NegMulAdd(n, splat(d, 0x1.184698p-44), r);
    const auto square = hn::Mul(r, r);
    const auto sine_rest = polynomial(d, square, -0.166666538, 0.00833213329, -0.000195114582);
    const auto sine = hn::MulAdd(hn::Mul(sine_rest, square), r, r);
    const auto cosine = polynomial(d, square, 1, -0.5, 0.0416666195, -0.00138866284, 2.43786017e-05);
    const auto quarter = hn::BitCast(di, shifted);
    const auto odd = hn::RebindMask(d, hn::TestBit(quarter, hn::Set(di, 1)));
    const auto sign = hn::And(hn::BitCast(d, hn::ShiftLeft<30>(quarter)), hn::SignBit(d));
    auto result = hn::Xor(hn::IfThenElse(odd, cosine, sine), sign);
    if constexpr (Quarters == 0) result = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, result);  // keeps -0
    const auto large = hn::Gt(hn::Abs(x), splat(d, 6000));
    if (HWY_LIKELY(hn::AllFalse(d, large))) return result;
    return hn::IfThenElse(large, each_lane(d, x, exact), result);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> sin(D d, hn::Vec<D> x) {
  return turned_sine<0>(d, x, std::sin);
}
template <class D>
HWY_INLINE hn::Vec<D> cos(D d, hn::Vec<D> x) {
  return turned_sine<1>(d, x, std::cos);
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
