// Pooling of int8 codes, over four channels at a time.
#include "targets/c/kernels/int8.h"
#include "targets/c/kernels/pool.h"

// --- int8_pool_shape: pool_shape int8_steps
typedef struct {
  pool_shape pool;
  ptrdiff_t batch, channels;
  int8_steps in, out;
} int8_pool_shape;

// --- int8_window: int8_pool_shape SPOOL_INLINE SPOOL_INT8_HELIUM
// The sum or the maximum of each of `count` channels, from the window's first code on.
SPOOL_INLINE void int8_window(const int8_pool_shape* shape, const int8_t* x, int32_t rows, int32_t columns,
                              int adds, int count, int32_t* found) {
  const ptrdiff_t across = shape->in.pixel * shape->pool.columns.dilation;
  const ptrdiff_t down = shape->in.pixel * shape->pool.columns.size * shape->pool.rows.dilation;
#if defined(SPOOL_INT8_HELIUM)
  if (count == 4 && shape->in.channel == 1) {
    int32x4_t lanes = vdupq_n_s32(adds ? 0 : -128);
    for (int32_t i = 0; i < rows; ++i) {
      for (int32_t j = 0; j < columns; ++j) {
        const int32x4_t codes = vldrbq_s32(x + i * down + j * across);
        lanes = adds ? vaddq_s32(lanes, codes) : vmaxq_s32(lanes, codes);
      }
    }
    SPOOL_UNROLL
    for (int lane = 0; lane < 4; ++lane) found[lane] = lanes[lane];
    return;
  }
#endif
  SPOOL_UNROLL
  for (int lane = 0; lane < count; ++lane) found[lane] = adds ? 0 : -128;
  for (int32_t i = 0; i < rows; ++i) {
    for (int32_t j = 0; j < columns; ++j) {
      SPOOL_UNROLL
      for (int lane = 0; lane < count; ++lane) {
        const int32_t code = (int32_t)x[i * down + j * across + lane * shape->in.channel];
        found[lane] = adds ? found[lane] + code : code > found[lane] ? code : found[lane];
      }
    }
  }
}

// --- int8_pool: int8_window span_of averaged_span lanes_for lanes_from rescaled_code clamped_code
// An average has the settings of int8_avg_pool_op, and a maximum has none.
SPOOL_INLINE void int8_pool(const int8_pool_shape* shape, const int8_t* image, int averages,
                            const int32_t* settings, int8_t* result) {
  const pool_shape* const pool = &shape->pool;
  for (ptrdiff_t n = 0; n < shape->batch; ++n) {
    for (int32_t row = 0, pixel = 0; row < pool->rows.windows; ++row) {
      for (int32_t column = 0; column < pool->columns.windows; ++column, ++pixel) {
        int32_t divisor = 1;
        const window_span rows =
            averages ? averaged_span(pool, &pool->rows, row, &divisor) : span_of(&pool->rows, row);
        const window_span columns = averages ? averaged_span(pool, &pool->columns, column, &divisor)
                                             : span_of(&pool->columns, column);
        const int32_t zero = averages ? rows.count * columns.count * settings[0] : 0;
        const int32_t multiplier = averages ? settings[2] / divisor : 0;
        const int8_t* const x =
            image + n * shape->in.batch + (rows.start * pool->columns.size + columns.start) * shape->in.pixel;
        int8_t* const to = result + n * shape->out.batch + pixel * shape->out.pixel;
        for (ptrdiff_t next = 0; next < shape->channels; next += 4) {
          const ptrdiff_t first = lanes_from(next, shape->channels);
          int32_t found[4];
          int8_window(shape, x + first * shape->in.channel, rows.count, columns.count, averages,
                      lanes_for(shape->channels), found);
          SPOOL_UNROLL
          for (int i = 0; i < lanes_for(shape->channels); ++i) {
            if (averages) found[i] = rescaled_code(128 * (found[i] - zero), multiplier, settings[1]);
            to[(first + i) * shape->out.channel] =
                (int8_t)(averages ? clamped_code(found[i], -128, 127) : found[i]);
          }
        }
      }
    }
  }
}
