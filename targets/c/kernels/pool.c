// Pooling over planes of [height, width], and its gradients.
#include "targets/c/kernels/pool.h"

// Dtypes: f32 f64

// --- max_pool: pool_results window_span is_nan
// The winner is the first maximum, or the last NaN. `places` may be null.
static void TYPED(max_pool)(const pool_shape* shape, const scalar* image, scalar* result, int32_t* places) {
  for (int32_t at = 0; at < pool_results(shape); ++at) {
    const scalar* plane = image + pool_plane(shape, at);
    const window_span rows = span_of(&shape->rows, at / shape->columns.windows % shape->rows.windows);
    const window_span columns = span_of(&shape->columns, at % shape->columns.windows);
    int32_t best = rows.start * shape->columns.size + columns.start;
    for (int32_t row = 0; row < rows.count; ++row) {
      for (int32_t column = 0; column < columns.count; ++column) {
        const int32_t place = (rows.start + row * shape->rows.dilation) * shape->columns.size +
                              columns.start + column * shape->columns.dilation;
        if (plane[place] > plane[best] || TYPED(is_nan)(plane[place])) best = place;
      }
    }
    result[at] = plane[best];
    if (places != NULL) places[at] = best;
  }
}

// --- max_unpool: pool_results
static void TYPED(max_unpool)(const pool_shape* shape, const scalar* result, const int32_t* places,
                              scalar* image) {
  for (int32_t at = 0; at < shape->planes * shape->rows.size * shape->columns.size; ++at) image[at] = 0;
  for (int32_t at = 0; at < pool_results(shape); ++at)
    image[pool_plane(shape, at) + places[at]] += result[at];
}

// --- avg_pool: pool_results window_span averaged_span
static void TYPED(avg_pool)(const pool_shape* shape, const scalar* image, scalar* result) {
  for (int32_t at = 0; at < pool_results(shape); ++at) {
    int32_t divisor = 1;
    const window_span rows =
        averaged_span(shape, &shape->rows, at / shape->columns.windows % shape->rows.windows, &divisor);
    const window_span columns = averaged_span(shape, &shape->columns, at % shape->columns.windows, &divisor);
    scalar total = 0;
    for (int32_t row = rows.start; row < rows.start + rows.count; ++row) {
      const int32_t first = pool_plane(shape, at) + row * shape->columns.size + columns.start;
      for (int32_t i = 0; i < columns.count; ++i) total += image[first + i];
    }
    result[at] = total / (scalar)divisor;
  }
}

// --- avg_unpool: pool_results window_span averaged_span
static void TYPED(avg_unpool)(const pool_shape* shape, const scalar* result, scalar* image) {
  for (int32_t at = 0; at < shape->planes * shape->rows.size * shape->columns.size; ++at) image[at] = 0;
  for (int32_t at = 0; at < pool_results(shape); ++at) {
    int32_t divisor = 1;
    const window_span rows =
        averaged_span(shape, &shape->rows, at / shape->columns.windows % shape->rows.windows, &divisor);
    const window_span columns = averaged_span(shape, &shape->columns, at % shape->columns.windows, &divisor);
    for (int32_t row = rows.start; row < rows.start + rows.count; ++row) {
      const int32_t first = pool_plane(shape, at) + row * shape->columns.size + columns.start;
      for (int32_t i = 0; i < columns.count; ++i) image[first + i] += result[at] / (scalar)divisor;
    }
  }
}
