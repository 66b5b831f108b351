// Vectors along short image rows. Compiled once per target: include it after <hwy/foreach_target.h>.
#if defined(SPOOL_COLUMNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_COLUMNS_INL
#undef SPOOL_COLUMNS_INL
#else
#define SPOOL_COLUMNS_INL
#endif

#include <algorithm>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

// Unrolled, so that arrays of vectors stay in registers.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is being declared
#define SPOOL_EACH(index, count) _Pragma("GCC unroll 16") for (int64_t index = 0; index < (count); ++index)

/// Whether special cases are worth their build time: for f32, on a target with real vectors.
template <class T>
inline constexpr bool is_tuned = sizeof(T) == sizeof(float) && HWY_TARGET != HWY_EMU128;

/// Whether masked loads and stores cost no more than plain ones.
inline constexpr bool has_free_masks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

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

/// The same for a body that goes through FirstLanes, which lets one masked vector take a short row.
template <class D, class Body>
HWY_INLINE bool with_covering_vector(D d, int64_t columns, const Body& body) {
  if constexpr (has_free_masks && is_tuned<hn::TFromD<D>>) {
    2 * columns <= lanes_of<D> ? body(hn::Half<D>()) : body(d);
    return true;
  } else {
    return with_fitting_vector(d, columns, body);
  }
}

/// Moves the first `count` lanes of vectors. Without free masks, that must be all of them.
template <class D>
class FirstLanes {
 public:
  using T = hn::TFromD<D>;
  HWY_INLINE FirstLanes(D d, int64_t count)
      : mask_(hn::FirstN(d, static_cast<size_t>(std::clamp<int64_t>(count, 0, lanes_of<D>)))) {}

  HWY_INLINE hn::Vec<D> load(const T* from) const {
    if constexpr (has_free_masks) return hn::MaskedLoad(mask_, D(), from);
    return hn::LoadU(D(), from);
  }
  HWY_INLINE void store(hn::Vec<D> values, T* to) const {
    if constexpr (has_free_masks) return hn::BlendedStore(values, mask_, D(), to);
    hn::StoreU(values, D(), to);
  }

 private:
  hn::Mask<D> mask_;
};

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
