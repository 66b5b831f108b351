// Matrix products, a tile at a time, whose sums stay in registers. Convolutions and recurrences are made of
// them.
#pragma once
#include "targets/c/kernels/kernel.h"

// --- product_shape
// A is [m, k], B is [k, n] and C is [m, n], with these strides.
typedef struct {
  size_t m, n, k, a_row, a_column, b_row, b_column, c_row, c_column;
  size_t tile_rows, tile_columns;  // At most m and n, and 24 elements together.
  // What becomes of a sum, in this order. Its channel picks its scale and its shift.
  size_t channel_row, channel_column;
  int scales, shifts, adds, has_low, has_high;
  float low, high;
} product_shape;

// --- vector_sums_f32: SPOOL_INLINE product_shape
// With Helium, a tile's row of four is one vector. Gives 0 if the tile is left to plain C.
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#include <arm_mve.h>

// memcpy() moves the vectors, since GCC 12 lets scalar loads overtake vst1q().
SPOOL_INLINE int vector_sums_f32(const product_shape* shape, const float* a, const float* b, float* sums) {
  const size_t rows = shape->tile_rows;
  float32x4_t four, totals[6];
  if (shape->tile_columns != 4 || shape->b_column != 1) return 0;
  SPOOL_UNROLL
  for (size_t i = 0; i < rows; ++i) totals[i] = vdupq_n_f32(0);
  for (size_t p = 0; p < shape->k; ++p) {
    memcpy(&four, b + p * shape->b_row, sizeof four);
    SPOOL_UNROLL
    for (size_t i = 0; i < rows; ++i) {
      totals[i] = vfmaq_n_f32(totals[i], four, (a + p * shape->a_column)[i * shape->a_row]);
    }
  }
  SPOOL_UNROLL
  for (size_t i = 0; i < 4 * rows; ++i) sums[i] = totals[i / 4][i % 4];
  return 1;
}
#else
#define vector_sums_f32(shape, a, b, sums) 0
#endif

// --- vector_sums_f64
#define vector_sums_f64(shape, a, b, sums) 0

// Dtypes: f32 f64

// --- finished: SPOOL_INLINE product_shape multiply_add
// Only what the shape asks for is read.
SPOOL_INLINE scalar TYPED(finished)(const product_shape* shape, scalar sum, const scalar* scale,
                                    const scalar* shift, const scalar* addend, size_t channel, size_t at) {
  if (shape->shifts || shape->adds) {
    const scalar term = shape->shifts ? shift[channel] : addend[at];
    sum = shape->scales ? TYPED(multiply_add)(sum, scale[channel], term) : sum + term;
  }
  if (shape->shifts && shape->adds) sum += addend[at];
  if (shape->has_low && sum < (scalar)shape->low) sum = (scalar)shape->low;
  if (shape->has_high && sum > (scalar)shape->high) sum = (scalar)shape->high;
  return sum;
}

// --- point_at_lines: SPOOL_INLINE SPOOL_OPAQUE
// A load reaches 255 floats beyond its register, so lines within that share one.
SPOOL_INLINE void TYPED(point_at_lines)(const scalar** lines, size_t count, const scalar* first,
                                        size_t stride) {
  const size_t sharing = stride == 0 ? count : 255 / stride + 1;
  SPOOL_UNROLL
  for (size_t i = 0; i < count; ++i) {
    lines[i] = i == 0 ? first : lines[i - 1] + stride;
    if (i % sharing == 0) SPOOL_OPAQUE(lines[i]);
  }
}

// --- tile_sums: SPOOL_INLINE product_shape point_at_lines multiply_add vector_sums
SPOOL_INLINE void TYPED(tile_sums)(const product_shape* shape, const scalar* a, const scalar* b,
                                   scalar* sums) {
  const size_t columns = shape->tile_columns, count = shape->tile_rows * columns;
  const scalar *of_a[8], *of_b[8];
  if (TYPED(vector_sums)(shape, a, b, sums)) return;
  TYPED(point_at_lines)(of_a, shape->tile_rows, a, shape->a_row);
  TYPED(point_at_lines)(of_b, columns, b, shape->b_column);
  SPOOL_UNROLL
  for (size_t i = 0; i < count; ++i) sums[i] = 0;
  for (size_t p = 0; p < shape->k; ++p) {
    SPOOL_UNROLL
    for (size_t i = 0; i < count; ++i) {
      const scalar left = of_a[i / columns][p * shape->a_column], right = of_b[i % columns][p * shape->b_row];
      sums[i] = shape->k == 1 ? left * right : TYPED(multiply_add)(left, right, sums[i]);
    }
  }
}

// --- store_tile: SPOOL_INLINE product_shape
SPOOL_INLINE void TYPED(store_tile)(const product_shape* shape, const scalar* sums, size_t first_row,
                                    size_t first_column, scalar* tile) {
  const size_t columns = shape->tile_columns, count = shape->tile_rows * columns;
  SPOOL_UNROLL
  for (size_t i = 0; i < count; ++i) {
    const size_t down = i / columns, across = i % columns;
    if (down >= first_row && across >= first_column)
      tile[down * shape->c_row + across * shape->c_column] = sums[i];
  }
}

// --- matmul: SPOOL_INLINE product_shape piece_start tile_sums finished store_tile
// The addend is laid out like C, and may be C.
SPOOL_INLINE void TYPED(matmul)(const product_shape* shape, const scalar* a, const scalar* b,
                                const scalar* scale, const scalar* shift, const scalar* addend, scalar* c) {
  const size_t rows = shape->tile_rows, columns = shape->tile_columns, count = rows * columns;
  for (size_t next_row = 0; next_row < shape->m; next_row += rows) {
    for (size_t next_column = 0; next_column < shape->n; next_column += columns) {
      const size_t row = piece_start(next_row, rows, shape->m);
      const size_t column = piece_start(next_column, columns, shape->n);
      const size_t channel = row * shape->channel_row + column * shape->channel_column;
      const size_t at = row * shape->c_row + column * shape->c_column;
      const scalar* its_scale = shape->scales ? scale + channel : NULL;
      const scalar* its_shift = shape->shifts ? shift + channel : NULL;
      const scalar* its_addend = shape->adds ? addend + at : NULL;
      scalar sums[24], *tile = c + at;
      TYPED(tile_sums)(shape, a + row * shape->a_row, b + column * shape->b_column, sums);
      SPOOL_UNROLL
      for (size_t i = 0; i < count; ++i) {
        const size_t down = i / columns, across = i % columns;
        sums[i] = TYPED(finished)(shape, sums[i], its_scale, its_shift, its_addend,
                                  down * shape->channel_row + across * shape->channel_column,
                                  down * shape->c_row + across * shape->c_column);
      }
      // Where the last tile overlaps another, adding again would be wrong.
      if (shape->adds && (row != next_row || column != next_column)) {
        TYPED(store_tile)(shape, sums, next_row - row, next_column - column, tile);
      } else {
        TYPED(store_tile)(shape, sums, 0, 0, tile);
      }
    }
  }
}
