// Reductions of the middle dim of [outer, size, inner].
#include "targets/c/kernels/kernel.h"

// Dtypes: f32 f64

// --- sum: line_sum line_start
static void TYPED(sum)(const scalar* x, scalar* y, size_t outer, size_t size, size_t inner) {
  for (size_t line = 0; line < outer * inner; ++line) {
    y[line] = TYPED(line_sum)(x + line_start(line, size, inner), size, inner);
  }
}

// --- mean: sum
static void TYPED(mean)(const scalar* x, scalar* y, size_t outer, size_t size, size_t inner) {
  TYPED(sum)(x, y, outer, size, inner);
  for (size_t line = 0; line < outer * inner; ++line) y[line] /= (scalar)size;
}

// Dtypes: i8 u8 i32 i64

// --- whole_sum: line_start
static void TYPED(whole_sum)(const scalar* x, int64_t* y, size_t outer, size_t size, size_t inner) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const size_t start = line_start(line, size, inner);
    uint64_t total = 0;
    for (size_t i = 0; i < size; ++i) total += (uint64_t)x[start + i * inner];
    y[line] = (int64_t)total;
  }
}

// Dtypes: f32 f64 i8 u8 i32 i64

// --- extremes: line_start is_nan
// Of each line, the first NaN or else the first extreme. Either result may be null.
static void TYPED(extremes)(const scalar* x, scalar* values, int64_t* places, size_t outer, size_t size,
                            size_t inner, int largest) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const scalar* first = x + line_start(line, size, inner);
    size_t best = 0;
    for (size_t i = 1; i < size && !TYPED(is_nan)(first[best * inner]); ++i) {
      const scalar value = first[i * inner], held = first[best * inner];
      if (TYPED(is_nan)(value) || (largest ? value > held : value < held)) best = i;
    }
    if (values != NULL) values[line] = first[best * inner];
    if (places != NULL) places[line] = (int64_t)best;
  }
}

// --- cumsum: line_start add
static void TYPED(cumsum)(const scalar* x, scalar* y, size_t outer, size_t size, size_t inner, int reverse) {
  for (size_t line = 0; line < outer * inner; ++line) {
    scalar total = 0;
    for (size_t i = 0; i < size; ++i) {
      const size_t at = line_start(line, size, inner) + (reverse ? size - 1 - i : i) * inner;
      y[at] = total = TYPED(add)(total, x[at]);
    }
  }
}
