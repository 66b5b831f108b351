// Real values to int8 codes. Compiled once per target: include it after <hwy/foreach_target.h>.
#if defined(SPOOL_QUANTIZE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_QUANTIZE_INL
#undef SPOOL_QUANTIZE_INL
#else
#define SPOOL_QUANTIZE_INL
#endif

#include "ops/elementwise/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

/// Quantizes a vector at a time.
template <class Reals>
class Coder {
 public:
  using Whole = hn::RebindToSigned<Reals>;
  using Codes = hn::Rebind<int8_t, Reals>;

  /// `parameters` is {scale, zero_point, min, max}.
  template <class T>
  HWY_INLINE explicit Coder(const T* parameters)
      : scale_(splat(Reals(), parameters[0])),
        low_(splat(Reals(), parameters[2] - parameters[1])),
        high_(splat(Reals(), parameters[3] - parameters[1])),
        code_zero_(hn::BitCast(Whole(), splat(Reals(), rounding_shift - parameters[1]))) {}

  HWY_INLINE hn::Vec<Codes> operator()(hn::Vec<Reals> x) const {
    // Clamping to whole bounds before rounding gives the same code, and keeps the rounding shift in range.
    const auto steps = hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(x), x / scale_), low_, high_);
    return hn::DemoteTo(Codes(), hn::BitCast(Whole(), steps + splat(Reals(), rounding_shift)) - code_zero_);
  }

 private:
  hn::Vec<Reals> scale_, low_, high_;
  hn::Vec<Whole> code_zero_;
};

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
