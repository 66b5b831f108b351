// Vectors along short image rows. Compiled once per target: include it after <hwy/foreach_target.h>.
#if defined(SPOOL_COLUMNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_COLUMNS_INL
#undef SPOOL_COLUMNS_INL
#else
#define SPOOL_COLUMNS_INL
#endif

#include "ops/src/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

/// Whether special cases are worth their build time: for f32, on a target with real vectors.
template <class T>
inline constexpr bool is_tuned = sizeof(T) == sizeof(float) && HWY_TARGET != HWY_EMU128;

/// Calls `body(d)` with the widest vector of at least 4 lanes that has no more than `columns` lanes, so that
/// a row can end in a vector that overlaps the one before. False if there is none, or its type is not tuned.
template <class D, class Body>
HWY_INLINE bool with_fitting_vector(D d, int64_t columns, const Body& body) {
  if constexpr (is_tuned<hn::TFromD<D>> && lanes_of<D> >= 4) {
    if (columns < lanes_of<D>) return with_fitting_vector(hn::Half<D>(), columns, body);
    body(d);
    return true;
  } else {
    return false;
  }
}

/// from[0], from[Step], ... for a step of 1 or 2, reading nothing beyond the last of them.
template <int Step, class D>
HWY_INLINE hn::Vec<D> load_every(D d, const hn::TFromD<D>* from) {
  if constexpr (Step == 1) {
    return hn::LoadU(d, from);
  } else {
    return hn::ConcatEven(d, hn::Reverse2(d, hn::LoadU(d, from + lanes_of<D> - 1)), hn::LoadU(d, from));
  }
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
