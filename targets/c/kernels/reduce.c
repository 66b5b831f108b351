// Reductions of the middle dim of [outer, size, inner].
#include "targets/c/kernels/kernel.h"

// Dtypes: f32 f64

// --- sum: line_sum
static void TYPED(sum)(const scalar* x, scalar* y, size_t outer, size_t size, size_t inner) {
  for (size_t slab = 0; slab < outer; ++slab, x += size * inner) {
    if (inner == 1) *y++ = TYPED(line_sum)(x, size, 1);
    for (size_t i = 0; inner > 1 && i < inner; ++i) *y++ = TYPED(line_sum)(x + i, size, inner);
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

// --- precedes sift_down argsort: line_start is_nan
// Whether place i of a line comes before place j. NaN is the largest, and ties keep their order.
static int TYPED(precedes)(const scalar* x, size_t inner, int descending, int64_t i, int64_t j) {
  const scalar a = x[(size_t)(descending ? j : i) * inner], b = x[(size_t)(descending ? i : j) * inner];
  if (TYPED(is_nan)(a) != TYPED(is_nan)(b)) return TYPED(is_nan)(b);
  return a < b || (!(b < a) && i < j);
}

// Puts `place` into the gap `at` of a heap, whose top comes last in the order.
static void TYPED(sift_down)(const scalar* x, size_t inner, int descending, int64_t* heap, size_t count,
                             size_t at, int64_t place) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    if (child + 1 < count &&
        TYPED(precedes)(x, inner, descending, heap[child * inner], heap[(child + 1) * inner]))
      ++child;
    if (!TYPED(precedes)(x, inner, descending, place, heap[child * inner])) break;
    heap[at * inner] = heap[child * inner];
  }
  heap[at * inner] = place;
}

// The first `count` places of each line's order, by a heap in the result itself.
static void TYPED(argsort)(const scalar* x, int64_t* places, size_t outer, size_t size, size_t inner,
                           size_t count, int descending) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const scalar* values = x + line_start(line, size, inner);
    int64_t* heap = places + line_start(line, count, inner);
    for (size_t i = count; i-- > 0;) TYPED(sift_down)(values, inner, descending, heap, count, i, (int64_t)i);
    for (size_t i = count; i < size; ++i) {
      if (TYPED(precedes)(values, inner, descending, (int64_t)i, heap[0]))
        TYPED(sift_down)(values, inner, descending, heap, count, 0, (int64_t)i);
    }
    for (size_t i = count; i-- > 1;) {
      const int64_t last = heap[0];
      TYPED(sift_down)(values, inner, descending, heap, i, 0, heap[i * inner]);
      heap[i * inner] = last;
    }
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
