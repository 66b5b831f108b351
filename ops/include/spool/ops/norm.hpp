// Normalization layers. An undefined weight or bias is left out.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool {

/// The options of layer_norm().
struct LayerNormOptions {
  double eps = 1e-5;  ///< Keeps the divisor from 0.
};
/// Mean 0 and variance 1 over the last dims, those of `weight`'s shape; then times `weight`, plus `bias`.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, LayerNormOptions options = {});
/// Over the last dims, which must be `normalized_shape`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, LayerNormOptions options = {});

/// The options of rms_norm().
struct RmsNormOptions {
  std::optional<double> eps = {};  ///< By default the machine epsilon of f64 for f64, else that of f32.
};
/// x / sqrt(mean(x * x) + eps) over the last dims, those of `weight`'s shape; then times `weight`.
Tensor rms_norm(const Tensor& x, const Tensor& weight, RmsNormOptions options = {});
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                RmsNormOptions options = {});

/// The options of group_norm().
using GroupNormOptions = LayerNormOptions;
/// Normalizes each group of channels of each sample of [batch, channels, ...]; then scales and shifts each
/// channel.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  GroupNormOptions options = {});

/// The options of batch_norm().
struct BatchNormOptions {
  bool training = false;  ///< Use the batch's statistics, and move the running ones.
  double momentum = 0.1;  ///< How far the batch moves them.
  double eps = 1e-5;      ///< Keeps the divisor from 0.
};
/// Normalizes each channel of [batch, channels, ...]. Training uses the batch's statistics, and moves the
/// running ones, if they are defined, towards them in place. Otherwise it uses the running ones.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, BatchNormOptions options = {});

}  // namespace spool
