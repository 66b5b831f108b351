// Linear layers, convolutions and pooling on int8 codes. See docs/reference/int8.md; <spool/nn/quantize.hpp>
// converts whole models. Every result here is the same on every processor and in exported C, and has no
// gradient.
#pragma once
#include <spool/ops/conv.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/quantize.hpp>

#include <limits>

namespace spool {

/// A weight whose output channel `o` stands for `codes[o] * scales[o]`.
struct QWeight {
  Tensor codes;   ///< i8, in the layout of the f32 weight.
  Tensor scales;  ///< f32 [out]
};

/// Each channel's largest magnitude becomes the code 127 or -127.
QWeight quantize_weight(const Tensor& weight);
/// f32.
Tensor dequantize(const QWeight& weight);

/// `clamp(y > 0 ? y : slopes * y, low, high)`. ReLU is `{.low = 0}`.
struct FusedActivation {
  /// The result is clamped from below by this.
  double low = -std::numeric_limits<double>::infinity();
  /// And from above by this.
  double high = std::numeric_limits<double>::infinity();
  Tensor slopes = {};  ///< f32: none, one, or one for each output channel.
};

/// The exact i32 sum of `(code - zero_point) * weight code`, over at most 65,536 terms. Then, in f32,
/// `activation(sum * (scale * weight scale) + bias)`. With `out`, the codes of that result.
Tensor linear(const QTensor& x, const QWeight& weight, const Tensor& bias = {},
              const FusedActivation& activation = {});
QTensor linear(const QTensor& x, const QWeight& weight, const Tensor& bias, const FusedActivation& activation,
               const Quantization& out);

/// As linear(). The padding stands for 0.
Tensor conv1d(const QTensor& x, const QWeight& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {}, const FusedActivation& activation = {});
QTensor conv1d(const QTensor& x, const QWeight& weight, const Tensor& bias, const Conv1dOptions& options,
               const FusedActivation& activation, const Quantization& out);
Tensor conv2d(const QTensor& x, const QWeight& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {}, const FusedActivation& activation = {});
QTensor conv2d(const QTensor& x, const QWeight& weight, const Tensor& bias, const Conv2dOptions& options,
               const FusedActivation& activation, const Quantization& out);

/// The result keeps x's quantization.
QTensor max_pool1d(const QTensor& x, int64_t kernel_size, const MaxPool1dOptions& options = {});
/// The greatest of each window, on the same grid.
QTensor max_pool2d(const QTensor& x, Size2d kernel_size, const MaxPool2dOptions& options = {});

}  // namespace spool
