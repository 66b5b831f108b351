// The int8 products of ops/internal/int8.hpp, with the same bits as on the host.
#include "targets/c/kernels/conv.h"

// --- int8_layer
// The quantizations are {scale, zero_point, min, max}. The bias, the slopes and the output's may be null.
typedef struct {
  const float* input;
  const int8_t* weight;
  const float *scales, *bias, *slopes, *output;
  int32_t slope_step;
  float low, high;
} int8_layer;

// --- code_in: quantize_f32
static inline int8_t code_in(float x, const float* quantization) {
  return quantize_f32(x, quantization[0], quantization[1], quantization[2], quantization[3]);
}

// --- quantize_all: code_in
static void quantize_all(const float* x, const float* quantization, int32_t count, int8_t* codes) {
  for (int32_t i = 0; i < count; ++i) codes[i] = code_in(x[i], quantization);
}

// --- zero_point_in int8_finish: code_in int8_layer
static inline int32_t zero_point_in(const float* quantization) {
  return quantization[1] >= -128 && quantization[1] <= 127 ? (int32_t)quantization[1] : 0;
}

// Stores element `at` of the result, which has codes if the layer has an output's quantization.
static void int8_finish(const int8_layer* layer, int32_t sum, int32_t channel, void* result, int32_t at) {
  // Volatile, so that no compiler fuses the product with the sum, which would round once and not twice.
  const volatile float product = (float)sum * (layer->input[0] * layer->scales[channel]);
  float y = product + (layer->bias != NULL ? layer->bias[channel] : 0);
  if (layer->slopes != NULL && !(y > 0)) y *= layer->slopes[layer->slope_step != 0 ? channel : 0];
  y = y < layer->low ? layer->low : y > layer->high ? layer->high : y;
  if (layer->output != NULL) {
    ((int8_t*)result)[at] = code_in(y, layer->output);
  } else {
    ((float*)result)[at] = y;
  }
}

// --- int8_linear: int8_layer int8_finish
static void int8_linear(const int8_layer* layer, int32_t rows, int32_t depth, int32_t outputs,
                        const int8_t* x, void* result) {
  const int32_t zero_point = zero_point_in(layer->input);
  for (int32_t row = 0; row < rows; ++row) {
    for (int32_t channel = 0; channel < outputs; ++channel) {
      int32_t sum = 0;
      for (int32_t k = 0; k < depth; ++k)
        sum += (x[row * depth + k] - zero_point) * layer->weight[channel * depth + k];
      int8_finish(layer, sum, channel, result, row * outputs + channel);
    }
  }
}

// --- int8_conv: int8_layer conv_shape int8_finish
static void int8_conv(const int8_layer* layer, const conv_shape* shape, const int8_t* image, void* result) {
  const int32_t zero_point = zero_point_in(layer->input);
  for (int32_t at = 0; at < conv_results(shape); ++at) {
    const conv_patch patch = patch_of(shape, at);
    int32_t sum = 0;
    for (int32_t channel = 0; channel < patch.channels; ++channel) {
      for (int32_t row = 0; row < patch.rows; ++row) {
        const int8_t* x = image + patch_image(shape, &patch, channel, row);
        const int8_t* w = layer->weight + patch_weight(shape, &patch, channel, row);
        for (int32_t i = 0, place = 0; i < patch.columns; ++i, place += shape->columns.dilation)
          sum += (x[place] - zero_point) * w[i];
      }
    }
    int8_finish(layer, sum, patch.filter, result, at);
  }
}
