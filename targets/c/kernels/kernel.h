// What the C kernels share. They are templates like those of targets/formulas/formulas.h; the build compiles
// them as f32, and export_c writes out the definitions that a model uses: see ../library.hpp.
#pragma once
#include <string.h>

#include "targets/formulas/formulas.h"

#define scalar float
#define TYPED(name) name##_f32
#define MATH(name) name##f

// --- SPOOL_INLINE SPOOL_LAYER SPOOL_UNROLL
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
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__)
#define SPOOL_UNROLL _Pragma("GCC unroll 32")
#else
#define SPOOL_UNROLL
#endif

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
    scalar block = 0;
    for (size_t i = first; i < size && i < first + 256; ++i) block += x[i * stride];
    total += block;
  }
  return total;
}
