// The int8 products and pooling. A quantization is an operand here, f32 {scale, zero_point, min, max}, so
// that loading a model's state leaves its compiled steps valid.
#pragma once
#include <spool/ops/int8.hpp>

#include "ops/internal/conv.hpp"
#include "ops/internal/pool.hpp"

namespace spool::detail {

/// No sum of this many products leaves an i32.
inline constexpr int64_t max_int8_terms = 65536;

struct Int8Attrs {
  double low;
  double high;
  ConvAttrs conv{1, 0, 1, 1, 1, 1, 1};
};

/// (codes [..., in], input quantization, weight codes [out, in], scales [out], optional bias [out], optional
/// slopes [1] or [out], optional output quantization) -> f32 [..., out], or codes if the last is given.
///
///   y = float(sum of (code - zero_point) * weight code) * (scale * scales[o]) + bias[o]
///   y = y > 0 ? y : slopes[o] * y;   y = y < low ? low : y > high ? high : y
///
/// Every operation rounds to f32, and an absent bias is 0.
extern const Op int8_linear_op;
/// The same with four dims to codes, weight and result. The padding is the zero point.
extern const Op int8_conv_op;
/// (codes) -> codes, with PoolAttrs. max_pool2d() uses it for i8.
extern const Op int8_max_pool_op;

// The ops below use integers alone. Their i32 arithmetic wraps, >> rounds down, and `low` and `high` are
// codes. A requantization, and any function of one value, is map_codes_op; padding and cat are copies.

/// `sum` times `multiplier` / 2^32, rounded with halves up: Arm's SMMULR and VRMULH. It needs no shift, since
/// a multiplier's own rounding moves the result by at most |sum| / 2^33.
constexpr int32_t rescaled(int32_t sum, int32_t multiplier) {
  return static_cast<int32_t>((int64_t{sum} * multiplier + (int64_t{1} << 31)) >> 32);
}

/// (codes [..., in], i32 {input zero point, output zero point, low, high}, weight codes [out, in], i32
/// multipliers [out], i32 bias [out], optional i32 negative multipliers [out]) -> codes [..., out]
///
///   sum = (sum of (code - input zero point) * weight code) + bias[o]
///   code = clamp(output zero point + rescaled(sum, multipliers[o]), low, high)
///
/// A sum below 0 takes the negative multiplier, if there are any: that is a leaky ReLU or a PReLU.
extern const Op fixed_linear_op;
/// The same with four dims to codes, weight and result, and ConvAttrs. The padding is the zero point. The
/// settings give that before the image, and the result's size tells that after it, which may be more or less.
extern const Op fixed_conv_op;
/// (codes a, codes b of the same shape, i32 {a's multiplier, b's multiplier, offset, low, high}) -> codes
///
///   code = clamp((a * a's multiplier + b * b's multiplier + offset) >> 16, low, high)
extern const Op int8_add_op;
/// (codes, i32 {input zero point, output zero point, multiplier}) -> codes, with PoolAttrs. `count` is what
/// avg_pool_op divides by, at most max_int8_terms, and the multiplier is positive.
///
///   sum = sum of (code - input zero point) over the part of the window that is in the image
///   code = clamp(output zero point + rescaled(128 * sum, multiplier / count), -128, 127)
extern const Op int8_avg_pool_op;
/// At least any `count`.
int64_t largest_window(const PoolAttrs& pool);

/// The operands of a product beside the codes.
struct Int8Product {
  Tensor input;
  QWeight weight;
  Tensor bias;
  FusedActivation activation;
  Tensor output;  ///< Undefined for an f32 result.
};

Tensor int8_linear(const char* who, const Tensor& codes, const Int8Product& product);
/// Over the last one or two dims.
Tensor int8_conv(const char* who, int64_t dims, const Tensor& codes, const Int8Product& product,
                 const Conv2dOptions& options);

/// One value for each channel, shaped to broadcast against a weight with `rank` dims.
Tensor along_first_dim(const Tensor& values, int64_t rank);
/// What quantize_weight() gives as scales, shaped to broadcast against the weight.
Tensor channel_scales(const Tensor& weight);
/// Refuses what needs a gradient, which would otherwise silently miss this path.
void refuse_gradient(const char* who, Inputs inputs);

}  // namespace spool::detail
