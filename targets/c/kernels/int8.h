// What the int8 kernels share: the instruction sets, where codes lie, and how they are loaded and stored.
#pragma once
#include "targets/c/kernels/kernel.h"

// --- SPOOL_INT8_DSP SPOOL_INT8_HELIUM int8_word
#if defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN) && (defined(__clang__) || __GNUC__ >= 10)
#include <arm_acle.h>
#define SPOOL_INT8_DSP
#if defined(__ARM_FEATURE_MVE)
#include <arm_mve.h>
#define SPOOL_INT8_HELIUM
#endif

// Four codes at any address.
typedef int32_t __attribute__((may_alias, aligned(1))) int8_word;
#endif

// --- SPOOL_WRAPPING_SUM
#define SPOOL_WRAPPING_SUM(a, b) ((int32_t)((uint32_t)(a) + (uint32_t)(b)))

// --- int8_steps
// From an element of a batch of images to the next along each axis. The rows of a plane follow each other.
typedef struct {
  ptrdiff_t batch, channel, pixel;
} int8_steps;

// --- clamped_code: SPOOL_INLINE SPOOL_INT8_DSP
SPOOL_INLINE int8_t clamped_code(int32_t code, int32_t low, int32_t high) {
#if defined(SPOOL_INT8_DSP)
  if (__builtin_constant_p(low) && low == -128 && high == 127) return (int8_t)__ssat(code, 8);
#endif
  return (int8_t)(code < low ? low : code > high ? high : code);
}

// --- unfused_product: SPOOL_INLINE
// No compiler may fuse this product with a sum, which would round once where the host rounds twice.
SPOOL_INLINE float unfused_product(float a, float b) {
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
  float product = a * b;
  __asm__("" : "+t"(product));
#else
  const volatile float product = a * b;
#endif
  return product;
}

// --- rounded_code: clamped_code
// Of any number of steps but NaN. Adding 1.5 * 2^23 rounds it to even, and leaves it in the low bits.
SPOOL_INLINE int8_t rounded_code(float steps, int32_t zero_point, int32_t low, int32_t high) {
  const union {
    float real;
    int32_t bits;
  } shifted = {steps + 0x1.8p23F};
#if defined(SPOOL_INT8_DSP)
  return clamped_code(__qadd(shifted.bits, zero_point - 0x4B400000), low, high);
#else
  return clamped_code((shifted.bits < 0 ? 0 : shifted.bits) + (zero_point - 0x4B400000), low, high);
#endif
}

// --- rescaled_code: SPOOL_INLINE SPOOL_INT8_DSP
// zero_point + rescaled(sum, multiplier) of ops/internal/int8.hpp. SMMLAR has no intrinsic.
SPOOL_INLINE int32_t rescaled_code(int32_t sum, int32_t multiplier, int32_t zero_point) {
#if defined(SPOOL_INT8_DSP)
  int32_t code;
  __asm__("smmlar %0, %1, %2, %3" : "=r"(code) : "r"(sum), "r"(multiplier), "r"(zero_point));
  return code;
#else
  return (int32_t)(((int64_t)sum * multiplier + 0x80000000) >> 32) + zero_point;
#endif
}

// --- store_lanes: SPOOL_INLINE SPOOL_INT8_HELIUM
#if defined(SPOOL_INT8_HELIUM)
SPOOL_INLINE void store_lanes(int8_t* to, ptrdiff_t step, int32x4_t codes, int32_t low, int32_t high) {
  const uint32x4_t places = {0, (uint32_t)step, 2 * (uint32_t)step, 3 * (uint32_t)step};
  codes = vminq_s32(vmaxq_s32(codes, vdupq_n_s32(low)), vdupq_n_s32(high));
  if (step == 1) {
    vstrbq_s32(to, codes);
  } else {
    vstrbq_scatter_offset_s32(to, places, codes);
  }
}
#endif

// --- lanes_for: SPOOL_INLINE
// Channels go four at a time.
SPOOL_INLINE int lanes_for(ptrdiff_t channels) { return channels < 4 ? (int)channels : 4; }

// --- lanes_from: SPOOL_INLINE
// The last four overlap those before them, so that no code deals with a rest.
SPOOL_INLINE ptrdiff_t lanes_from(ptrdiff_t first, ptrdiff_t channels) {
  return channels > 4 && channels % 4 != 0 && first > channels - 4 ? channels - 4 : first;
}
