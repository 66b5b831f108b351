// What C++ has no standard way to ask of a compiler. GCC and Clang spell it one way, and MSVC another.
#pragma once
#include <cstdint>

#if defined(__GNUC__) || defined(__clang__)
#define SPOOL_GNU 1
#define SPOOL_ALWAYS_INLINE [[gnu::always_inline]]
#define SPOOL_NEVER_INLINE [[gnu::noinline]]
#define SPOOL_COLD [[gnu::cold]]
#define SPOOL_LAMBDA_IS_INLINED __attribute__((always_inline))
#else
#include <intrin.h>
#define SPOOL_GNU 0
#define SPOOL_ALWAYS_INLINE [[msvc::forceinline]]
#define SPOOL_NEVER_INLINE [[msvc::noinline]]
#define SPOOL_COLD [[msvc::noinline]]
#define SPOOL_LAMBDA_IS_INLINED [[msvc::forceinline]]
#endif

namespace spool::detail {

/// Multiplies `product` by `factor`, neither negative. False if that would overflow.
inline bool multiply_within_range(int64_t& product, int64_t factor) {
#if SPOOL_GNU
  return !__builtin_mul_overflow(product, factor, &product);
#else
  if (factor != 0 && product > INT64_MAX / factor) return false;
  product *= factor;
  return true;
#endif
}

enum class Prefetch { to_read, to_write, to_second_level };

template <Prefetch purpose = Prefetch::to_read>
SPOOL_ALWAYS_INLINE inline void prefetch_line(const void* address) {
#if SPOOL_GNU
  __builtin_prefetch(address, purpose == Prefetch::to_write, purpose == Prefetch::to_second_level ? 2 : 3);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address),
               purpose == Prefetch::to_second_level ? _MM_HINT_T1 : _MM_HINT_T0);
#else
  __prefetch(address);
#endif
}

}  // namespace spool::detail
