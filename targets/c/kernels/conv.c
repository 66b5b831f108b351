// Convolutions of [batch, channels, height, width], and their two gradients. A bias may be null.
#include "targets/c/kernels/conv.h"

// Dtypes: f32 f64

// --- conv: conv_patch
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

// --- conv_input_grad: conv_patch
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

// --- conv_weight_grad: conv_patch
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
