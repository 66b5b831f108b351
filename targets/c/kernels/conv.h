// Which elements meet in a convolution.
#pragma once
#include "targets/c/kernels/kernel.h"

// --- conv_shape: window_axis
typedef struct {
  int32_t batch, channels, filters, groups;
  window_axis rows, columns;
} conv_shape;

// --- conv_patch conv_results patch_of patch_image patch_weight: conv_shape span_of
// The pairs of an image element and a weight that meet in one element of the result: `channels` planes of
// `rows` by `columns`, from these two places on.
typedef struct {
  int32_t filter, channels, rows, columns, image, weight;
} conv_patch;

static inline int32_t conv_results(const conv_shape* shape) {
  return shape->batch * shape->filters * shape->rows.windows * shape->columns.windows;
}

static inline conv_patch patch_of(const conv_shape* shape, int32_t result) {
  const int32_t plane = result / (shape->rows.windows * shape->columns.windows);
  const window_span rows = span_of(&shape->rows, result / shape->columns.windows % shape->rows.windows);
  const window_span columns = span_of(&shape->columns, result % shape->columns.windows);
  conv_patch patch = {plane % shape->filters, shape->channels / shape->groups, 0, 0, 0, 0};
  if (rows.count <= 0 || columns.count <= 0) return patch;
  const int32_t channel = plane / (shape->filters / shape->groups) * patch.channels;
  patch.rows = rows.count;
  patch.columns = columns.count;
  patch.image = (channel * shape->rows.size + rows.start) * shape->columns.size + columns.start;
  patch.weight = (patch.filter * patch.channels * shape->rows.taps + rows.first_tap) * shape->columns.taps +
                 columns.first_tap;
  return patch;
}

static inline int32_t patch_image(const conv_shape* shape, const conv_patch* patch, int32_t channel,
                                  int32_t row) {
  return patch->image + (channel * shape->rows.size + row * shape->rows.dilation) * shape->columns.size;
}

static inline int32_t patch_weight(const conv_shape* shape, const conv_patch* patch, int32_t channel,
                                   int32_t row) {
  return patch->weight + (channel * shape->rows.taps + row) * shape->columns.taps;
}
