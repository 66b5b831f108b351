// Turns a formula on vectors into BlockFns. Compiled once per target, like simd-inl.hpp.
#if defined(SPOOL_BLOCKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_BLOCKS_INL
#undef SPOOL_BLOCKS_INL
#else
#define SPOOL_BLOCKS_INL
#endif

#include <utility>

#include "ops/elementwise/kernels/math-inl.hpp"
#include "ops/internal/kernels/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

/// The portable target's own Floor and Round go through an integer, which loses the sign of zero.
template <class D>
HWY_INLINE hn::Vec<D> round_down(D d, hn::Vec<D> x) {
  if constexpr (is_portable) return each_lane(d, x, std::floor);
  return hn::Floor(x);
}
template <class D>
HWY_INLINE hn::Vec<D> round_to_even(D d, hn::Vec<D> x) {
  if constexpr (is_portable) return each_lane(d, x, std::nearbyint);
  return hn::Round(x);
}

/// A full vector, but one lane on the portable target, whose emulated vectors gain little and compile slowly.
template <class T>
using ElementTag = std::conditional_t<is_portable, hn::CappedTag<T, 1>, hn::ScalableTag<T>>;

template <class D, class V>
HWY_INLINE V if_positive(D d, V x, V yes, V no) {
  return hn::IfThenElse(x > hn::Zero(d), yes, no);
}

template <class T, class Formula, size_t... Input, class... Parameter>
HWY_INLINE void map_inputs(void* out, const void* const* in, int64_t count, std::index_sequence<Input...>,
                           Parameter... parameters) {
  const ElementTag<T> d;
  if constexpr (is_portable) {
    for (int64_t i = 0; i < count; ++i) {
      const auto result = Formula()(d, hn::LoadU(d, static_cast<const T*>(in[Input]) + i)..., parameters...);
      hn::StoreU(result, d, static_cast<T*>(out) + i);
    }
  } else {
    const auto formula = [&](auto... x) HWY_ATTR { return Formula()(d, x..., parameters...); };
    map_lanes(static_cast<T*>(out), count, formula, static_cast<const T*>(in[Input])...);
  }
}

template <class T, class Formula, size_t Inputs, size_t... Parameter>
HWY_FLATTEN void formula_block(void* out, const void* const* in, int64_t count,
                               [[maybe_unused]] const double* parameters) {
  map_inputs<T, Formula>(out, in, count, std::make_index_sequence<Inputs>(),
                         splat(ElementTag<T>(), parameters[Parameter])...);
}

/// The f32 and f64 blocks of `formula(d, inputs..., parameters...)`, a lambda that captures nothing.
/// `Parameter` lists the indices of the parameters that it takes.
template <size_t Inputs, size_t... Parameter, class Formula>
constexpr Blocks floats(Formula /*formula*/) {
  return {.f32 = formula_block<float, Formula, Inputs, Parameter...>,
          .f64 = formula_block<double, Formula, Inputs, Parameter...>};
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
