// The int8 products whose weights and scales are known at export. A linear layer is a convolution with a
// window of one, whose pixels are its rows.
#include "targets/c/kernels/conv.h"
#include "targets/c/kernels/int8_sums.h"

// --- int8_shape: conv_shape int8_steps
// The kernels also get each filter's offset, from which its sum starts, and `factors`, which is rows of one
// number for each filter. With integers alone: multipliers, and negative ones if it is leaky. Otherwise:
// scales, bias, slopes if it is leaky, and then the scale of the result's codes.
typedef struct {
  conv_shape conv;
  int8_steps in, out;
  int gathers;  // Else a pixel's channels are its whole patch, and are read where they lie.
  int tiles;    // Four pixels at a time meet each filter.
  int leaky, gives_reals;
  int32_t zero_point, out_zero_point, low, high;
  float real_low, real_high;
} int8_shape;

// --- int8_finish_i32: int8_shape rescaled_code clamped_code store_lanes
// Writes the results of `count` sums, `step` apart. With `across` they are of as many filters, else of one.
SPOOL_INLINE void int8_finish_i32(const int8_shape* shape, const int32_t* factors, ptrdiff_t filter,
                                  ptrdiff_t across, int32_t* sums, int count, void* result, ptrdiff_t at,
                                  ptrdiff_t step) {
  const int32_t* const positive = factors + filter;
  const int32_t* const negative = positive + (shape->leaky ? shape->conv.filters : 0);
  int8_t* const to = (int8_t*)result + at;
#if defined(SPOOL_INT8_HELIUM)
  if (count == 4) {
    const int32x4_t lanes = {sums[0], sums[1], sums[2], sums[3]};
    int32x4_t multipliers = across ? vldrwq_s32(positive) : vdupq_n_s32(*positive);
    if (shape->leaky) {
      multipliers = vpselq_s32(across ? vldrwq_s32(negative) : vdupq_n_s32(*negative), multipliers,
                               vcmpltq_n_s32(lanes, 0));
    }
    store_lanes(to, step, vaddq_n_s32(vrmulhq_s32(lanes, multipliers), shape->out_zero_point), shape->low,
                shape->high);
    return;
  }
#endif
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i)
    sums[i] = rescaled_code(sums[i], (sums[i] < 0 ? negative : positive)[i * across], shape->out_zero_point);
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i) to[i * step] = clamped_code(sums[i], shape->low, shape->high);
}

// --- int8_finish_f32: int8_shape rounded_code unfused_product
SPOOL_INLINE void int8_finish_f32(const int8_shape* shape, const float* factors, ptrdiff_t filter,
                                  ptrdiff_t across, int32_t* sums, int count, void* result, ptrdiff_t at,
                                  ptrdiff_t step) {
  const ptrdiff_t filters = shape->conv.filters;
  const float out_scale = factors[(2 + shape->leaky) * filters];
  float y[4];
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i) {
    const float* const own = factors + filter + i * across;
    y[i] = unfused_product((float)sums[i], own[0]) + own[filters];
    if (shape->leaky && y[i] <= 0) y[i] *= own[2 * filters];
  }
  SPOOL_UNROLL
  for (int i = 0; i < count; ++i) {
    if (shape->gives_reals) {
      ((float*)result)[at + i * step] = y[i] < shape->real_low    ? shape->real_low
                                        : y[i] > shape->real_high ? shape->real_high
                                                                  : y[i];
    } else {
      ((int8_t*)result)[at + i * step] =
          rounded_code(y[i] / out_scale, shape->out_zero_point, shape->low, shape->high);
    }
  }
}

// --- copy_codes: SPOOL_INLINE SPOOL_INT8_DSP
SPOOL_INLINE void copy_codes(int8_t* to, const int8_t* from, ptrdiff_t step, ptrdiff_t count) {
#if defined(SPOOL_INT8_DSP)
  // These runs are too short for a call to pay, and some C libraries copy a byte at a time.
  if (step == 1) {
    for (const int8_t* end = from + count / 16 * 16; from != end; from += 16, to += 16) {
#if defined(SPOOL_INT8_HELIUM)
      vstrbq_s8(to, vldrbq_s8(from));
#else
      SPOOL_UNROLL
      for (int i = 0; i < 4; ++i) ((int8_word*)to)[i] = ((const int8_word*)from)[i];
#endif
    }
    SPOOL_UNROLL
    for (int i = 0; i < count % 16 / 4; ++i) ((int8_word*)to)[i] = ((const int8_word*)from)[i];
    SPOOL_UNROLL
    for (int i = count % 16 / 4 * 4; i < count % 16; ++i) to[i] = from[i];
    return;
  }
#endif
  for (ptrdiff_t i = 0; i < count; ++i) to[i] = from[i * step];
}

// --- gather_patch: int8_shape copy_codes
// The codes that a pixel of the result meets, as [rows, columns, channels], with the padding.
SPOOL_INLINE void gather_patch(const int8_shape* shape, const int8_t* image, ptrdiff_t channels,
                               ptrdiff_t pixel, int8_t* patch) {
  const window_axis *const rows = &shape->conv.rows, *const columns = &shape->conv.columns;
  const int32_t top = (int32_t)((size_t)pixel / (size_t)columns->windows) * rows->stride - rows->padding;
  const int32_t left =
      (int32_t)((size_t)pixel % (size_t)columns->windows) * columns->stride - columns->padding;
  const int is_one_run = shape->in.channel == 1 && shape->in.pixel == channels && columns->dilation == 1 &&
                         left >= 0 && left <= columns->size - columns->taps;
  for (int32_t i = 0, y = top; i < rows->taps; ++i, y += rows->dilation, patch += columns->taps * channels) {
    if (y < 0 || y >= rows->size) {
      memset(patch, (int)shape->zero_point, (size_t)(columns->taps * channels));
      continue;
    }
    const int8_t* const row = image + y * shape->in.pixel * columns->size;
    if (is_one_run) {
      copy_codes(patch, row + left * channels, 1, columns->taps * channels);
      continue;
    }
    for (int32_t j = 0, x = left; j < columns->taps; ++j, x += columns->dilation) {
      if (x < 0 || x >= columns->size) {
        memset(patch + j * channels, (int)shape->zero_point, (size_t)channels);
      } else {
        copy_codes(patch + j * channels, row + x * shape->in.pixel, shape->in.channel, channels);
      }
    }
  }
}

// Dtypes: f32 i32

// --- int8_group: int8_finish gather_patch fill_tile_row int8_dots lanes_for lanes_from
// The filters of one group, from `first` on, over one image. The weight is [filters, rows, columns,
// channels].
SPOOL_INLINE void TYPED(int8_group)(const int8_shape* shape, const int8_t* image, ptrdiff_t first,
                                    const int8_t* weight, const int32_t* offsets, const scalar* factors,
                                    int8_t* scratch, void* result, ptrdiff_t start) {
  const conv_shape* const conv = &shape->conv;
  const ptrdiff_t channels = conv->channels / conv->groups, filters = conv->filters / conv->groups;
  const ptrdiff_t depth = channels * conv->rows.taps * conv->columns.taps;
  const ptrdiff_t pixels = (ptrdiff_t)conv->rows.windows * conv->columns.windows;
  const ptrdiff_t tiled = shape->tiles ? pixels / 4 * 4 : 0;
  // The scratch holds the patch if it is gathered, and then the tile, aligned to 8 bytes.
  int8_t* tile = shape->gathers ? scratch + depth : scratch;
  if (shape->tiles) tile += -(uintptr_t)tile & 7;
  for (ptrdiff_t pixel = 0; pixel < pixels; ++pixel) {
    const ptrdiff_t at = start + pixel * shape->out.pixel;
    const int8_t* const patch = shape->gathers ? scratch : image + pixel * shape->in.pixel;
    if (shape->gathers) gather_patch(shape, image, channels, pixel, scratch);
    if (tiled < pixels && pixel >= tiled) {
      for (ptrdiff_t next = 0; next < filters; next += 4) {
        const ptrdiff_t filter = first + lanes_from(next, filters);
        int32_t sums[4];
        SPOOL_UNROLL
        for (int i = 0; i < lanes_for(filters); ++i) sums[i] = offsets[filter + i];
        int8_dots(patch, depth, weight + filter * depth, depth, lanes_for(filters), sums);
        TYPED(int8_finish)
        (shape, factors, filter, 1, sums, lanes_for(filters), result, at + filter * shape->out.channel,
         shape->out.channel);
      }
      continue;
    }
    fill_tile_row(patch, depth, tile, pixel & 3);
    if ((pixel & 3) != 3) continue;
    for (ptrdiff_t filter = first; filter < first + filters; ++filter) {
      int32_t sums[4] = {offsets[filter], offsets[filter], offsets[filter], offsets[filter]};
      int8_dots(weight + filter * depth, depth, tile, 0, 4, sums);
      TYPED(int8_finish)
      (shape, factors, filter, 0, sums, 4, result, at - 3 * shape->out.pixel + filter * shape->out.channel,
       shape->out.pixel);
    }
  }
}

// --- int8_conv: int8_group
SPOOL_INLINE void TYPED(int8_conv)(const int8_shape* shape, const int8_t* image, const int8_t* weight,
                                   const int32_t* offsets, const scalar* factors, void* scratch,
                                   void* result) {
  const conv_shape* const conv = &shape->conv;
  for (ptrdiff_t n = 0; n < conv->batch; ++n) {
    for (ptrdiff_t group = 0; group < conv->groups; ++group) {
      const ptrdiff_t channel = group * (conv->channels / conv->groups);
      TYPED(int8_group)
      (shape, image + n * shape->in.batch + channel * shape->in.channel,
       group * (conv->filters / conv->groups), weight, offsets, factors, scratch, result,
       n * shape->out.batch);
    }
  }
}

// --- int8_depthwise: int8_finish gather_patch int8_lane_products lanes_from
// One filter for each of at least four channels. The weight is [fours of channels, rows, columns, 4].
SPOOL_INLINE void TYPED(int8_depthwise)(const int8_shape* shape, const int8_t* image, const int8_t* weight,
                                        const int32_t* offsets, const scalar* factors, void* scratch,
                                        void* result) {
  const conv_shape* const conv = &shape->conv;
  const ptrdiff_t channels = conv->channels, taps = (ptrdiff_t)conv->rows.taps * conv->columns.taps;
  for (ptrdiff_t n = 0; n < conv->batch; ++n) {
    for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)conv->rows.windows * conv->columns.windows; ++pixel) {
      const ptrdiff_t at = n * shape->out.batch + pixel * shape->out.pixel;
      gather_patch(shape, image + n * shape->in.batch, channels, pixel, scratch);
      for (ptrdiff_t next = 0; next < channels; next += 4) {
        const ptrdiff_t first = lanes_from(next, channels);
        int32_t sums[4];
        int8_lane_products((const int8_t*)scratch + first, channels, weight + next * taps, taps,
                           offsets + first, sums);
        TYPED(int8_finish)
        (shape, factors, first, 1, sums, 4, result, at + first * shape->out.channel, shape->out.channel);
      }
    }
  }
}
