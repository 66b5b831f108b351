// The inner loops of the int8 products. Each adds to four sums, which stay in registers.
#pragma once
#include "targets/c/kernels/int8.h"

// --- odd_codes: SPOOL_INLINE SPOOL_INT8_DSP
#if defined(SPOOL_INT8_DSP) && !defined(SPOOL_INT8_HELIUM)
// Codes 1 and 3 of a word, as two halves. GCC has no intrinsic that rotates, and folds no rotation in.
// Volatile keeps it from loading so far ahead that it must spill the sums.
SPOOL_INLINE int32_t odd_codes(int32_t word) {
  int32_t halves;
  __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(halves) : "r"(word));
  return halves;
}
#endif

// --- int8_chunk int8_tile_chunk int8_halves chunk_at dot_chunk tile_chunk: odd_codes SPOOL_WRAPPING_SUM
// A chunk is as many codes as one load takes. These functions take `length` of them, at most a chunk, and
// read none beyond. tile_chunk() puts them into one of the four rows of a tile, which are interleaved.
// dot_chunk() adds their products with `count` rows that lie `step` apart, or with a tile if `step` is 0.
#if defined(SPOOL_INT8_HELIUM)
enum { int8_chunk = 16, int8_tile_chunk = 64 };

SPOOL_INLINE int8x16_t chunk_at(const int8_t* codes, int length) {
  return length == 16 ? vldrbq_s8(codes) : vldrbq_z_s8(codes, (mve_pred16_t)((1 << length) - 1));
}

SPOOL_INLINE void tile_chunk(const int8_t* codes, int length, int8_t* row) {
  vstrbq_s8(row, chunk_at(codes, length));
}

SPOOL_INLINE void dot_chunk(const int8_t* codes, int length, const int8_t* rows, ptrdiff_t step, int count,
                            int32_t* sums) {
  const int8x16_t a = chunk_at(codes, length);
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i)
    sums[i] =
        vmladavaq_s8(sums[i], a, step == 0 ? vldrbq_s8(rows + 16 * i) : chunk_at(rows + i * step, length));
}
#elif defined(SPOOL_INT8_DSP)
enum { int8_chunk = 4, int8_tile_chunk = 32 };

// SMLAD multiplies halves, so a tile holds a word's even codes and then its odd ones, widened once for all
// filters. Volatile keeps the two words in one LDRD.
typedef volatile uint64_t __attribute__((may_alias)) int8_halves;

SPOOL_INLINE int32_t chunk_at(const int8_t* codes, int length) {
  const uint8_t* bytes = (const uint8_t*)codes;
  if (length == 4) return *(const int8_word*)codes;
  return bytes[0] | (length > 1 ? bytes[1] << 8 : 0) | (length > 2 ? bytes[2] << 16 : 0);
}

SPOOL_INLINE void tile_chunk(const int8_t* codes, int length, int8_t* row) {
  const int32_t word = chunk_at(codes, length);
  *(int8_halves*)row = (uint64_t)(uint32_t)odd_codes(word) << 32 | (uint32_t)__sxtb16(word);
}

SPOOL_INLINE void dot_chunk(const int8_t* codes, int length, const int8_t* rows, ptrdiff_t step, int count,
                            int32_t* sums) {
  const int32_t a = chunk_at(codes, length), even = __sxtb16(a), odd = odd_codes(a);
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i) {
    if (step == 0) {
      const uint64_t b = ((const int8_halves*)rows)[i];
      sums[i] = __smlad(odd, (int32_t)(b >> 32), __smlad(even, (int32_t)b, sums[i]));
    } else {
      const int32_t b = chunk_at(rows + i * step, length);
      sums[i] = __smlad(even, __sxtb16(b), sums[i]);
      sums[i] = __smlad(odd, odd_codes(b), sums[i]);
    }
  }
}
#else
enum { int8_chunk = 1, int8_tile_chunk = 4 };

SPOOL_INLINE void tile_chunk(const int8_t* codes, int length, int8_t* row) {
  (void)length;
  *row = *codes;
}

SPOOL_INLINE void dot_chunk(const int8_t* codes, int length, const int8_t* rows, ptrdiff_t step, int count,
                            int32_t* sums) {
  (void)length;
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i)
    sums[i] = SPOOL_WRAPPING_SUM(sums[i], *codes * rows[step == 0 ? i : i * step]);
}
#endif

// --- fill_tile_row: tile_chunk
SPOOL_INLINE void fill_tile_row(const int8_t* codes, ptrdiff_t depth, int8_t* tile, ptrdiff_t row) {
  const int8_t* const end = codes + depth / int8_chunk * int8_chunk;
  tile += row * (int8_tile_chunk / 4);
  for (; codes != end; codes += int8_chunk, tile += int8_tile_chunk) tile_chunk(codes, int8_chunk, tile);
  if (depth % int8_chunk != 0) tile_chunk(codes, (int)(depth % int8_chunk), tile);
}

// --- int8_dots: dot_chunk
// dot_chunk() over rows of `depth` codes.
SPOOL_INLINE void int8_dots(const int8_t* codes, ptrdiff_t depth, const int8_t* rows, ptrdiff_t step,
                            int count, int32_t* sums) {
  const ptrdiff_t chunk = int8_chunk, rows_chunk = step == 0 ? int8_tile_chunk : chunk,
                  chunks = depth / chunk;
  const int8_t* const end = codes + chunks / 2 * 2 * chunk;
  if (chunks >= 2) {
    do {
      dot_chunk(codes, int8_chunk, rows, step, count, sums);
      dot_chunk(codes + chunk, int8_chunk, rows + rows_chunk, step, count, sums);
      codes += 2 * chunk, rows += 2 * rows_chunk;
    } while (codes != end);
  }
  if (chunks % 2 != 0) {
    dot_chunk(codes, int8_chunk, rows, step, count, sums);
    codes += chunk, rows += rows_chunk;
  }
  if (depth % chunk != 0) dot_chunk(codes, (int)(depth % chunk), rows, step, count, sums);
}

// --- int8_lane_products: odd_codes SPOOL_WRAPPING_SUM
// Four channels, each with weights of its own. A tap's codes lie `step` after the last one's, its weights 4.
SPOOL_INLINE void int8_lane_products(const int8_t* x, ptrdiff_t step, const int8_t* weight, ptrdiff_t taps,
                                     const int32_t* offsets, int32_t* sums) {
#if defined(SPOOL_INT8_HELIUM)
  int32x4_t lanes = vldrwq_s32(offsets);
  SPOOL_UNROLL
  for (ptrdiff_t tap = 0; tap < taps; ++tap)
    lanes = vaddq_s32(lanes, vmulq_s32(vldrbq_s32(x + tap * step), vldrbq_s32(weight + 4 * tap)));
  SPOOL_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = lanes[i];  // GCC 12 takes vstrwq_s32() for no write to `sums`.
#else
  SPOOL_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = offsets[i];
  SPOOL_UNROLL
  for (ptrdiff_t tap = 0; tap < taps; ++tap, weight += 4) {
#if defined(SPOOL_INT8_DSP)
    const int32_t a = *(const int8_word*)(x + tap * step), b = *(const int8_word*)weight;
    sums[0] = __smlabb(__sxtb16(a), __sxtb16(b), sums[0]);
    sums[2] = __smlatt(__sxtb16(a), __sxtb16(b), sums[2]);
    sums[1] = __smlabb(odd_codes(a), odd_codes(b), sums[1]);
    sums[3] = __smlatt(odd_codes(a), odd_codes(b), sums[3]);
#else
    SPOOL_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = SPOOL_WRAPPING_SUM(sums[i], x[tap * step + i] * weight[i]);
#endif
  }
#endif
}
