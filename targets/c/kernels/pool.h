// Which elements a window of pooling covers.
#pragma once
#include "targets/c/kernels/kernel.h"

// --- pool_shape: window_axis
typedef struct {
  int32_t planes;
  window_axis rows, columns;
  int counts_padding;  // In the divisor of an average.
  int adaptive;        // The windows follow from the two sizes alone.
} pool_shape;

// --- pool_results pool_plane: pool_shape
static int32_t pool_results(const pool_shape* shape) {
  return shape->planes * shape->rows.windows * shape->columns.windows;
}

// Where the image's plane starts that holds the window of this element of the result.
static int32_t pool_plane(const pool_shape* shape, int32_t result) {
  return result / (shape->rows.windows * shape->columns.windows) * shape->rows.size * shape->columns.size;
}

// --- averaged_span: window_span pool_shape
// Also multiplies `divisor` by this axis's part of it.
static window_span averaged_span(const pool_shape* shape, const window_axis* axis, int32_t window,
                                 int32_t* divisor) {
  window_span span = span_of(axis, window);
  if (shape->adaptive) {
    span.start = (int32_t)((int64_t)window * axis->size / axis->windows);
    span.count =
        (int32_t)((((int64_t)window + 1) * axis->size + axis->windows - 1) / axis->windows) - span.start;
  }
  const int32_t room = axis->size + 2 * axis->padding - window * axis->stride;
  *divisor *= !shape->counts_padding ? span.count : room < axis->taps ? room : axis->taps;
  return span;
}
