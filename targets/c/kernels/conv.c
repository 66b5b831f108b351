// Convolutions of [batch, channels, height, width], and their two gradients, as products. What a few windows
// meet is copied into a panel, so the products know nothing of strides and borders. With one channel to a
// group there is no product to speak of: those kernels work on a padded copy of one plane.
#include "targets/c/kernels/conv.h"
#include "targets/c/kernels/matmul.h"

// --- conv_plan: conv_shape product_shape
typedef struct {
  conv_shape conv;
  product_shape product;
  size_t plane, pixels, taps;  // Of the image, of the result and of a window.
  size_t channels, filters;    // Of a group.
  size_t stretch;              // How many windows are done at once.
  int is_pointwise;            // The image serves as the panel.
  size_t padded_rows, padded_columns;
} conv_plan;

// --- tap_place: SPOOL_INLINE conv_plan
// Where a tap of a window meets the image's plane, or -1 in the padding.
SPOOL_INLINE int32_t tap_place(const conv_plan* plan, size_t window, size_t tap) {
  const window_axis *rows = &plan->conv.rows, *columns = &plan->conv.columns;
  const size_t across = (size_t)columns->windows, taps = (size_t)columns->taps;
  const int32_t y = (int32_t)(window / across) * rows->stride + (int32_t)(tap / taps) * rows->dilation;
  const int32_t x = (int32_t)(window % across) * columns->stride + (int32_t)(tap % taps) * columns->dilation;
  const uint32_t row = (uint32_t)(y - rows->padding), column = (uint32_t)(x - columns->padding);
  if (row >= (uint32_t)rows->size || column >= (uint32_t)columns->size) return -1;
  return (int32_t)row * columns->size + (int32_t)column;
}

// --- padded_place: SPOOL_INLINE conv_plan
SPOOL_INLINE size_t padded_place(const conv_plan* plan, size_t row, size_t column) {
  return row * plan->padded_columns + column;
}

// Dtypes: f32 f64

// --- copy_channels: SPOOL_INLINE conv_plan
// Copies one place of each of a group's planes. A place of -1 gives zeros.
SPOOL_INLINE void TYPED(copy_channels)(const conv_plan* plan, const scalar* image, int32_t place, scalar* to,
                                       size_t stride) {
  const size_t channels = plan->channels;
  if (place < 0) {
    for (size_t c = 0; c < channels; ++c) to[c * stride] = 0;
  } else {
    SPOOL_UNROLL_4
    for (size_t c = 0; c < channels; ++c) to[c * stride] = (image + place)[c * plan->plane];
  }
}

// --- conv: SPOOL_INLINE conv_plan piece_start tap_place copy_channels matmul
// The panel is [channels, taps, stretch].
SPOOL_INLINE void TYPED(conv)(const conv_plan* plan, const scalar* image, const scalar* weight,
                              const scalar* scale, const scalar* shift, const scalar* addend, scalar* result,
                              scalar* panel) {
  const product_shape* product = &plan->product;
  const size_t groups = (size_t)plan->conv.groups, stretch = plan->stretch;
  for (size_t part = 0; part < (size_t)plan->conv.batch * groups; ++part) {
    const scalar* planes = image + part * plan->channels * plan->plane;
    const size_t filter = part % groups * plan->filters;
    for (size_t next = 0; next < plan->pixels; next += stretch) {
      const size_t first = piece_start(next, stretch, plan->pixels);
      const size_t at = part * plan->filters * plan->pixels + first;
      for (size_t i = 0; !plan->is_pointwise && i < stretch; ++i) {
        for (size_t tap = 0; tap < plan->taps; ++tap) {
          TYPED(copy_channels)
          (plan, planes, tap_place(plan, first + i, tap), panel + tap * stretch + i, plan->taps * stretch);
        }
      }
      TYPED(matmul)
      (product, weight + filter * product->k, plan->is_pointwise ? planes : panel,
       product->scales ? scale + filter : NULL, product->shifts ? shift + filter : NULL,
       product->adds ? addend + at : NULL, result + at);
    }
  }
}

// --- conv_input_grad: SPOOL_INLINE conv_plan piece_start tap_place matmul
// The panel is [channels, stretch], for one tap. `bias` may be null.
SPOOL_INLINE void TYPED(conv_input_grad)(const conv_plan* plan, const scalar* result, const scalar* weight,
                                         const scalar* bias, scalar* image, scalar* panel) {
  const size_t groups = (size_t)plan->conv.groups, channels = plan->channels, stretch = plan->stretch;
  for (size_t part = 0; part < (size_t)plan->conv.batch * groups; ++part) {
    scalar* planes = image + part * plan->channels * plan->plane;
    const scalar* filters = weight + part % groups * plan->filters * plan->channels * plan->taps;
    const scalar* gradient = result + part * plan->filters * plan->pixels;
    const scalar* shift = bias != NULL ? bias + part % groups * plan->channels : NULL;
    if (plan->is_pointwise) {
      TYPED(matmul)(&plan->product, filters, gradient, NULL, shift, NULL, planes);
      continue;
    }
    for (size_t c = 0; c < plan->channels; ++c) {
      for (size_t i = 0; i < plan->plane; ++i) planes[c * plan->plane + i] = bias != NULL ? shift[c] : 0;
    }
    for (size_t next = 0; next < plan->pixels; next += stretch) {
      const size_t first = piece_start(next, stretch, plan->pixels);
      for (size_t tap = 0; tap < plan->taps; ++tap) {
        TYPED(matmul)(&plan->product, filters + tap, gradient + first, NULL, NULL, NULL, panel);
        for (size_t i = next - first; i < stretch; ++i) {
          const int32_t place = tap_place(plan, first + i, tap);
          if (place < 0) continue;
          SPOOL_UNROLL_4
          for (size_t c = 0; c < channels; ++c) {
            (planes + place)[c * plan->plane] += (panel + i)[c * stretch];
          }
        }
      }
    }
  }
}

// --- conv_weight_grad: SPOOL_INLINE conv_plan piece_start tap_place copy_channels matmul
// The panel is [stretch, channels], for one tap. This adds to `weight`.
SPOOL_INLINE void TYPED(conv_weight_grad)(const conv_plan* plan, const scalar* image, const scalar* result,
                                          scalar* weight, scalar* panel) {
  const size_t groups = (size_t)plan->conv.groups, stretch = plan->stretch;
  for (size_t part = 0; part < (size_t)plan->conv.batch * groups; ++part) {
    const scalar* planes = image + part * plan->channels * plan->plane;
    scalar* filters = weight + part % groups * plan->filters * plan->channels * plan->taps;
    for (size_t next = 0; next < plan->pixels; next += stretch) {
      const size_t first = piece_start(next, stretch, plan->pixels);
      for (size_t tap = 0; tap < plan->taps; ++tap) {
        for (size_t i = 0; !plan->is_pointwise && i < stretch; ++i) {
          const int32_t place = first + i < next ? -1 : tap_place(plan, first + i, tap);
          TYPED(copy_channels)(plan, planes, place, panel + i * plan->channels, 1);
        }
        TYPED(matmul)
        (&plan->product, result + part * plan->filters * plan->pixels + first,
         plan->is_pointwise ? planes : panel, NULL, NULL, filters + tap, filters + tap);
      }
    }
  }
}

// --- pad_plane: SPOOL_INLINE conv_plan padded_place
// The first plane of a call clears the border for all.
SPOOL_INLINE void TYPED(pad_plane)(const conv_plan* plan, const scalar* image, size_t plane, scalar* padded) {
  const size_t rows = (size_t)plan->conv.rows.size, columns = (size_t)plan->conv.columns.size;
  if (plane == 0) memset(padded, 0, plan->padded_rows * plan->padded_columns * sizeof *padded);
  padded += padded_place(plan, (size_t)plan->conv.rows.padding, (size_t)plan->conv.columns.padding);
  for (size_t y = 0; y < rows; ++y) {
    for (size_t x = 0; x < columns; ++x)
      padded[padded_place(plan, y, x)] = image[plane * plan->plane + y * columns + x];
  }
}

// --- depthwise: SPOOL_INLINE conv_plan pad_plane padded_place multiply_add finished
SPOOL_INLINE void TYPED(depthwise)(const conv_plan* plan, const scalar* image, const scalar* weight,
                                   const scalar* scale, const scalar* shift, const scalar* addend,
                                   scalar* restrict result, scalar* padded) {
  const window_axis *rows = &plan->conv.rows, *columns = &plan->conv.columns;
  const size_t filters = (size_t)plan->conv.filters;
  const size_t height = (size_t)rows->taps, width = (size_t)columns->taps;
  for (size_t plane = 0, at = 0; plane < (size_t)plan->conv.batch * filters; ++plane) {
    const size_t filter = plane % filters;
    if (plane % plan->filters == 0) TYPED(pad_plane)(plan, image, plane / plan->filters, padded);
    for (size_t y = 0; y < (size_t)rows->windows; ++y) {
      for (size_t x = 0; x < (size_t)columns->windows; ++x, ++at) {
        const scalar* window =
            padded + padded_place(plan, y * (size_t)rows->stride, x * (size_t)columns->stride);
        scalar sum = 0;
        SPOOL_UNROLL_4
        for (size_t i = 0; i < height; ++i) {
          const scalar* taps = weight + (filter * height + i) * width;
          const scalar* row = window + padded_place(plan, i * (size_t)rows->dilation, 0);
          SPOOL_UNROLL
          for (size_t j = 0; j < width; ++j) {
            sum = TYPED(multiply_add)(taps[j], row[j * (size_t)columns->dilation], sum);
          }
        }
        result[at] = TYPED(finished)(&plan->product, sum, scale, shift, addend, filter, at);
      }
    }
  }
}

// --- depthwise_input_grad: SPOOL_INLINE conv_plan padded_place multiply_add
SPOOL_INLINE void TYPED(depthwise_input_grad)(const conv_plan* plan, const scalar* result,
                                              const scalar* weight, const scalar* bias, scalar* image,
                                              scalar* restrict padded) {
  const window_axis *rows = &plan->conv.rows, *columns = &plan->conv.columns;
  const size_t channels = (size_t)plan->conv.channels;
  const size_t height = (size_t)rows->taps, width = (size_t)columns->taps;
  for (size_t plane = 0; plane < (size_t)plan->conv.batch * channels; ++plane) {
    const size_t channel = plane % channels;
    memset(padded, 0, plan->padded_rows * plan->padded_columns * sizeof *padded);
    for (size_t filter = channel * plan->filters; filter < (channel + 1) * plan->filters; ++filter) {
      for (size_t y = 0; y < (size_t)rows->windows; ++y) {
        for (size_t x = 0; x < (size_t)columns->windows; ++x) {
          scalar* window = padded + padded_place(plan, y * (size_t)rows->stride, x * (size_t)columns->stride);
          const scalar gradient = *result++;
          SPOOL_UNROLL_4
          for (size_t i = 0; i < height; ++i) {
            const scalar* taps = weight + (filter * height + i) * width;
            scalar* row = window + padded_place(plan, i * (size_t)rows->dilation, 0);
            SPOOL_UNROLL
            for (size_t j = 0; j < width; ++j) {
              scalar* sum = row + j * (size_t)columns->dilation;
              *sum = TYPED(multiply_add)(taps[j], gradient, *sum);
            }
          }
        }
      }
    }
    for (size_t y = 0; y < (size_t)rows->size; ++y) {
      const scalar* row = padded + padded_place(plan, y + (size_t)rows->padding, (size_t)columns->padding);
      for (size_t x = 0; x < (size_t)columns->size; ++x)
        *image++ = bias != NULL ? row[x] + bias[channel] : row[x];
    }
  }
}

// --- depthwise_weight_grad: SPOOL_INLINE conv_plan pad_plane padded_place matmul
// A product is one row of the result by what one row of taps meets there. This adds to `weight`.
SPOOL_INLINE void TYPED(depthwise_weight_grad)(const conv_plan* plan, const scalar* image,
                                               const scalar* result, scalar* weight, scalar* padded) {
  const window_axis* rows = &plan->conv.rows;
  const size_t filters = (size_t)plan->conv.filters;
  for (size_t plane = 0; plane < (size_t)plan->conv.batch * filters; ++plane) {
    if (plane % plan->filters == 0) TYPED(pad_plane)(plan, image, plane / plan->filters, padded);
    for (size_t tap = 0; tap < (size_t)rows->taps; ++tap) {
      scalar* sums = weight + plane % filters * plan->taps + tap * plan->product.n;
      for (size_t y = 0; y < (size_t)rows->windows; ++y) {
        const size_t row = y * (size_t)rows->stride + tap * (size_t)rows->dilation;
        TYPED(matmul)
        (&plan->product, result + plane * plan->pixels + y * plan->product.k,
         padded + padded_place(plan, row, 0), NULL, NULL, sums, sums);
      }
    }
  }
}
