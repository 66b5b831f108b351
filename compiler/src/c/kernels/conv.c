// Convolutions of [batch, channels, height, width], and their two gradients. A bias may be null.
#include "compiler/src/c/kernels/kernel.h"

typedef struct {
  int32_t batch, channels, filters, groups;
  window_axis rows, columns;
} conv_shape;

// The pairs of an image element and a weight that meet in one element of the result: `channels` planes of
// `rows` by `columns`, from these two places on.
typedef struct {
  int32_t filter, channels, rows, columns, image, weight;
} conv_patch;

static int32_t conv_results(const conv_shape* shape) {
  return shape->batch * shape->filters * shape->rows.windows * shape->columns.windows;
}

static conv_patch patch_of(const conv_shape* shape, int32_t result) {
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

// Dtypes: f32 f64

static void TYPED(conv)(const conv_shape* shape, const scalar* image, const scalar* weight,
                        const scalar* bias, scalar* result) {
  for (int32_t at = 0; at < conv_results(shape); ++at) {
    const conv_patch patch = patch_of(shape, at);
    scalar total = 0;
    for (int32_t channel = 0; channel < patch.channels; ++channel) {
      for (int32_t row = 0; row < patch.rows; ++row) {
        const int32_t x = patch_image(shape, &patch, channel, row),
                      w = patch_weight(shape, &patch, channel, row);
        for (int32_t i = 0; i < patch.columns; ++i)
          total += image[x + i * shape->columns.dilation] * weight[w + i];
      }
    }
    result[at] = total + (bias != NULL ? bias[patch.filter] : 0);
  }
}

static void TYPED(conv_input_grad)(const conv_shape* shape, const scalar* result, const scalar* weight,
                                   const scalar* bias, scalar* image) {
  const int32_t plane = shape->rows.size * shape->columns.size;
  for (int32_t at = 0; at < shape->batch * shape->channels * plane; ++at) {
    image[at] = bias != NULL ? bias[at / plane % shape->channels] : 0;
  }
  for (int32_t at = 0; at < conv_results(shape); ++at) {
    const conv_patch patch = patch_of(shape, at);
    for (int32_t channel = 0; channel < patch.channels; ++channel) {
      for (int32_t row = 0; row < patch.rows; ++row) {
        const int32_t x = patch_image(shape, &patch, channel, row),
                      w = patch_weight(shape, &patch, channel, row);
        for (int32_t i = 0; i < patch.columns; ++i)
          image[x + i * shape->columns.dilation] += result[at] * weight[w + i];
      }
    }
  }
}

static void TYPED(conv_weight_grad)(const conv_shape* shape, const scalar* image, const scalar* result,
                                    scalar* weight) {
  const int32_t per_filter = shape->channels / shape->groups * shape->rows.taps * shape->columns.taps;
  for (int32_t at = 0; at < shape->filters * per_filter; ++at) weight[at] = 0;
  for (int32_t at = 0; at < conv_results(shape); ++at) {
    const conv_patch patch = patch_of(shape, at);
    for (int32_t channel = 0; channel < patch.channels; ++channel) {
      for (int32_t row = 0; row < patch.rows; ++row) {
        const int32_t x = patch_image(shape, &patch, channel, row),
                      w = patch_weight(shape, &patch, channel, row);
        for (int32_t i = 0; i < patch.columns; ++i)
          weight[w + i] += result[at] * image[x + i * shape->columns.dilation];
      }
    }
  }
}
