// Helpers for vector kernels. Compiled once per target: include it after <hwy/foreach_target.h>.
#if defined(SPOOL_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_INL
#undef SPOOL_SIMD_INL
#else
#define SPOOL_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

#include "ops/internal/kernels/sizes.hpp"

// For the lambdas given to a walk: once they are inlined, a full Piece has no branch left.
#undef SPOOL_INLINE_LAMBDA
#define SPOOL_INLINE_LAMBDA HWY_ATTR SPOOL_LAMBDA_IS_INLINED

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Every target that Spool builds has a fixed width, so this is a constant.
template <class D>
inline constexpr int64_t lanes_of = static_cast<int64_t>(hn::MaxLanes(D{}));

/// Whether masked loads and stores leave the other lanes' memory untouched.
template <class D>
inline constexpr bool has_masked_access = HWY_ARCH_X86&& HWY_TARGET <= HWY_AVX2 &&
                                          sizeof(hn::TFromD<D>) >= 4 && sizeof(hn::Vec<D>) >= 32;

inline constexpr int vector_registers =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) || HWY_ARCH_ARM_A64 ? 32 : 16;

/// Hides where a pointer came from. GCC would otherwise rebuild it from a neighbour on every pass of a loop,
/// or keep an offset for each element behind it and run out of registers.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
#if SPOOL_GNU
  asm("" : "+r"(pointer));
#endif
  return pointer;
}

/// The first `count` lanes from memory, and zeros after them.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, int64_t count) {
  if constexpr (has_masked_access<D>) {
    return hn::MaskedLoad(hn::FirstN(d, static_cast<size_t>(count)), d, from);
  } else {
    hn::TFromD<D> padded[lanes_of<D>] = {};
    for (int64_t i = 0; i < lanes_of<D>; ++i) {
      if (i < count) padded[i] = from[i];
    }
    return hn::LoadU(d, padded);
  }
}

/// Stores the first `count` lanes. AVX2's masked store is slower on AMD than a few plain ones.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if constexpr (has_masked_access<D> && HWY_TARGET != HWY_AVX2) {
    hn::BlendedStore(v, hn::FirstN(d, static_cast<size_t>(count)), d, to);
  } else {
    hn::TFromD<D> padded[lanes_of<D>];
    hn::StoreU(v, d, padded);
    const hn::TFromD<D>* from = padded;
#pragma GCC unroll 8
    for (size_t piece = lanes_of<D>; piece > 0; piece /= 2) {
      if ((static_cast<size_t>(count) & piece) == 0) continue;
      std::memcpy(to, from, piece * sizeof(*to));
      to += piece;
      from += piece;
    }
  }
}

/// The sum of the vector's blocks of four lanes.
template <class D>
HWY_INLINE auto sum_of_quads(D /*d*/, hn::Vec<D> v) {
  if constexpr (lanes_of<D> == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return sum_of_quads(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

/// The totals of four vectors of 32-bit lanes, each added up in the same order.
template <class D, class V>
HWY_INLINE auto four_totals(D d, V a, V b, V c, V e) {
  const V even = hn::Add(hn::InterleaveLower(d, a, c), hn::InterleaveUpper(d, a, c));
  const V odd = hn::Add(hn::InterleaveLower(d, b, e), hn::InterleaveUpper(d, b, e));
  return sum_of_quads(d, hn::Add(hn::InterleaveLower(d, even, odd), hn::InterleaveUpper(d, even, odd)));
}

/// out[i] = formula(in[i]...), with the tail through the same vector code.
template <class T, class Formula, class... In>
HWY_INLINE void map_lanes(T* out, int64_t count, const Formula& formula, const In*... in) {
  using D = hn::ScalableTag<T>;
  const D d;
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + lanes_of<D> <= count; i += lanes_of<D>) hn::StoreU(formula(hn::LoadU(d, in + i)...), d, out + i);
  if (i < count) store_first(formula(load_first(d, in + i, count - i)...), d, out + i, count - i);
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
