// The elementwise int8 ops, and the products of ops/internal/int8.hpp as they are defined there. Those serve
// for what int8_conv.c cannot take, such as weights that arrive or change on the device.
#include "targets/c/kernels/conv.h"
#include "targets/c/kernels/int8.h"

// --- code_in: quantize_f32
// A quantization is {scale, zero_point, min, max}.
static inline int8_t code_in(float x, const float* quantization) {
  return quantize_f32(x, quantization[0], quantization[1], quantization[2], quantization[3]);
}

// --- code_of: rounded_code
// The same for a quantization that is known to be valid, without a call of rintf().
SPOOL_INLINE int8_t code_of(float x, float scale, int32_t zero_point, int32_t low, int32_t high) {
  return rounded_code(isnan(x) ? 0 : x / scale, zero_point, low, high);
}

// --- added_code: clamped_code
// The settings are those of int8_add_op.
SPOOL_INLINE int8_t added_code(int8_t a, int8_t b, const int32_t* settings) {
  const uint32_t sum =
      (uint32_t)a * (uint32_t)settings[0] + (uint32_t)settings[2] + (uint32_t)b * (uint32_t)settings[1];
  return clamped_code((int32_t)sum >> 16, settings[3], settings[4]);
}

// --- int8_length int8_add: added_code store_lanes
typedef struct {
  ptrdiff_t count;
} int8_length;

// The result may be one of the inputs.
SPOOL_INLINE void int8_add(const int8_length* shape, const int8_t* a, const int8_t* b,
                           const int32_t* settings, int8_t* result) {
  for (const int8_t* end = a + shape->count / 4 * 4; a != end; a += 4, b += 4, result += 4) {
#if defined(SPOOL_INT8_HELIUM)
    const int32x4_t part = vmlaq_n_s32(vdupq_n_s32(settings[2]), vldrbq_s32(a), settings[0]);
    const int32x4_t sums = vmlaq_n_s32(part, vldrbq_s32(b), settings[1]);
    store_lanes(result, 1, vshrq_n_s32(sums, 16), settings[3], settings[4]);
#else
    SPOOL_UNROLL
    for (int i = 0; i < 4; ++i) result[i] = added_code(a[i], b[i], settings);
#endif
  }
  for (ptrdiff_t i = 0; i < shape->count % 4; ++i) result[i] = added_code(a[i], b[i], settings);
}

// --- int8_layer: conv_shape int8_steps
typedef struct {
  conv_shape conv;
  int8_steps in, out;
  ptrdiff_t slope_step;
  float low, high;
} int8_layer;

// --- plain_zero_point_i32 plain_finish_i32: int8_layer SPOOL_WRAPPING_SUM rescaled_code clamped_code
// `operands` are the op's after the codes, but for the weight: settings, multipliers, bias, negative ones.
static int32_t plain_zero_point_i32(const int32_t* settings) { return settings[0]; }

static void plain_finish_i32(const int8_layer* layer, const int32_t* const* operands, int32_t sum,
                             ptrdiff_t filter, void* result, ptrdiff_t at) {
  const int32_t* const settings = operands[0];
  (void)layer;
  sum = SPOOL_WRAPPING_SUM(sum, operands[2][filter]);
  const int32_t multiplier = operands[sum < 0 && operands[3] != NULL ? 3 : 1][filter];
  ((int8_t*)result)[at] = clamped_code(rescaled_code(sum, multiplier, settings[1]), settings[2], settings[3]);
}

// --- plain_zero_point_f32 plain_finish_f32: int8_layer unfused_product code_in
// Here they are the input's quantization, scales, bias, slopes and the result's quantization.
static int32_t plain_zero_point_f32(const float* quantization) {
  return quantization[1] >= -128 && quantization[1] <= 127 ? (int32_t)quantization[1] : 0;
}

static void plain_finish_f32(const int8_layer* layer, const float* const* operands, int32_t sum,
                             ptrdiff_t filter, void* result, ptrdiff_t at) {
  const float *const bias = operands[2], *const slopes = operands[3], *const output = operands[4];
  float y = unfused_product((float)sum, operands[0][0] * operands[1][filter]);
  y += bias != NULL ? bias[filter] : 0;
  if (slopes != NULL && !(y > 0)) y *= slopes[filter * layer->slope_step];
  y = y < layer->low ? layer->low : y > layer->high ? layer->high : y;
  if (output != NULL) {
    ((int8_t*)result)[at] = code_in(y, output);
  } else {
    ((float*)result)[at] = y;
  }
}

// --- plain_int8_sum: int8_layer window_span
static int32_t plain_int8_sum(const int8_layer* layer, const int8_t* image, int32_t zero_point,
                              const int8_t* filter, int32_t pixel) {
  const window_axis *const down = &layer->conv.rows, *const across = &layer->conv.columns;
  const window_span rows = span_of(down, pixel / across->windows);
  const window_span columns = span_of(across, pixel % across->windows);
  const int32_t channels = layer->conv.channels / layer->conv.groups, taps = down->taps * across->taps;
  uint32_t sum = 0;
  for (int32_t i = 0; i < rows.count; ++i) {
    for (int32_t j = 0; j < columns.count; ++j) {
      const int32_t place =
          (rows.start + i * down->dilation) * across->size + columns.start + j * across->dilation;
      const int32_t tap = (rows.first_tap + i) * across->taps + columns.first_tap + j;
      for (ptrdiff_t c = 0; c < channels; ++c) {
        const int8_t code = image[place * layer->in.pixel + c * layer->in.channel];
        sum += ((uint32_t)code - (uint32_t)zero_point) * (uint32_t)filter[c * taps + tap];
      }
    }
  }
  return (int32_t)sum;
}

// Dtypes: f32 i32

// --- plain_int8_conv: plain_int8_sum plain_finish
static void TYPED(plain_int8_conv)(const int8_layer* layer, const int8_t* image, const int8_t* weight,
                                   const scalar* const* operands, void* result) {
  const conv_shape* const conv = &layer->conv;
  const ptrdiff_t channels = conv->channels / conv->groups;
  const int32_t zero_point = TYPED(plain_zero_point)(operands[0]);
  for (ptrdiff_t n = 0; n < conv->batch; ++n) {
    for (ptrdiff_t filter = 0; filter < conv->filters; ++filter) {
      const ptrdiff_t channel = filter / (conv->filters / conv->groups) * channels;
      const int8_t* const x = image + n * layer->in.batch + channel * layer->in.channel;
      const int8_t* const w = weight + filter * channels * conv->rows.taps * conv->columns.taps;
      for (int32_t pixel = 0; pixel < conv->rows.windows * conv->columns.windows; ++pixel) {
        const ptrdiff_t at = n * layer->out.batch + filter * layer->out.channel + pixel * layer->out.pixel;
        TYPED(plain_finish)
        (layer, operands, plain_int8_sum(layer, x, zero_point, w, pixel), filter, result, at);
      }
    }
  }
}
