// What the C kernels share. They are templates like those of targets/formulas/formulas.h; the build compiles
// them as f32, and export_c writes out the definitions that a model uses: see ../library.hpp.
#pragma once
#include <string.h>

#include "targets/formulas/formulas.h"

#define scalar float
#define TYPED(name) name##_f32
#define MATH(name) name##f

// --- SPOOL_INLINE SPOOL_LAYER SPOOL_UNROLL SPOOL_UNROLL_4
// Each layer has a function of its own, into which its kernel is inlined with the sizes as constants. The
// loops over a tile are then unrolled, so that the tile stays in registers, under -Os too.
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define SPOOL_INLINE static inline __attribute__((always_inline))
#define SPOOL_LAYER static __attribute__((noinline))
#else
#define SPOOL_INLINE static inline
#define SPOOL_LAYER static
#endif
#if defined(__clang__) && defined(__OPTIMIZE__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define SPOOL_UNROLL _Pragma("clang loop unroll(full)")
#define SPOOL_UNROLL_4 _Pragma("clang loop unroll_count(4)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__)
#define SPOOL_UNROLL _Pragma("GCC unroll 32")
#define SPOOL_UNROLL_4 _Pragma("GCC unroll 4")
#else
#define SPOOL_UNROLL
#define SPOOL_UNROLL_4
#endif

// --- SPOOL_OPAQUE
// Hides where a pointer came from. GCC would otherwise derive it from another, with an add for each load, or
// keep on the stack all that it has derived from it.
#if defined(__GNUC__) && defined(__arm__)
#define SPOOL_OPAQUE(pointer) __asm__ volatile("" : "+r"(pointer))
#else
#define SPOOL_OPAQUE(pointer) (void)0
#endif

// --- piece_start: SPOOL_INLINE
// Pieces all have one size, so the last moves back until it fits.
SPOOL_INLINE size_t piece_start(size_t next, size_t piece, size_t total) {
  return total % piece == 0 || next + piece <= total ? next : total - piece;
}

// --- multiply_add_f32: SPOOL_INLINE
// Spelled out, since -std=c99 keeps GCC from fusing the two by itself.
SPOOL_INLINE float multiply_add_f32(float a, float b, float c) {
#if defined(__GNUC__) && (defined(__FP_FAST_FMAF) || (defined(__ARM_FEATURE_FMA) && defined(__ARM_FP)))
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

// --- multiply_add_f64: SPOOL_INLINE
SPOOL_INLINE double multiply_add_f64(double a, double b, double c) { return a * b + c; }

// --- index_at
// Element i of a list of i32 or i64.
static inline int64_t index_at(const void* indices, size_t index_bytes, size_t i) {
  return index_bytes == sizeof(int32_t) ? ((const int32_t*)indices)[i] : ((const int64_t*)indices)[i];
}

// --- line_start
// In an array [outer, size, inner], where a line of `size` elements starts. There are outer * inner lines.
static inline size_t line_start(size_t line, size_t size, size_t inner) {
  return line / inner * size * inner + line % inner;
}

// --- window_axis
// Window w meets the image at w * stride + tap * dilation - padding.
typedef struct {
  int32_t size, windows, taps, stride, padding, dilation;
} window_axis;

// --- window_span span_of: window_axis
// The taps of one window that are within the image, and where the first of them meets it.
typedef struct {
  int32_t first_tap, count, start;
} window_span;

static inline window_span span_of(const window_axis* axis, int32_t window) {
  const int32_t origin = window * axis->stride - axis->padding;
  const int32_t first = origin < 0 ? (axis->dilation - 1 - origin) / axis->dilation : 0;
  const int32_t end = (axis->size - origin + axis->dilation - 1) / axis->dilation;
  const window_span span = {first, (end < axis->taps ? end : axis->taps) - first,
                            origin + first * axis->dilation};
  return span;
}

// Dtypes: f32 f64

// --- line_sum
// In blocks, so that a long sum does not stall.
static inline scalar TYPED(line_sum)(const scalar* x, size_t size, size_t stride) {
  scalar total = 0;
  for (size_t first = 0; first < size; first += 256) {
    const size_t end = (size - first < 256 ? size : first + 256) * stride;
    scalar block = 0;
    for (size_t at = first * stride; at < end; at += stride) block += x[at];
    total += block;
  }
  return total;
}
