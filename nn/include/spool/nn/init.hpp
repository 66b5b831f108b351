// Initial weights. Each function overwrites its tensor, records no history, and returns the tensor.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool::nn::init {

/// Sets every element to `value`.
Tensor constant_(const Tensor& tensor, double value);
/// Sets every element to 0.
Tensor zeros_(const Tensor& tensor);
/// Sets every element to 1.
Tensor ones_(const Tensor& tensor);
/// Draws evenly between the bounds.
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
/// Draws from a normal distribution.
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);

/// What follows a layer, which sets the gain of its starting weights.
enum class Nonlinearity { linear, sigmoid, tanh, relu, leaky_relu, selu };
/// The factor that keeps the variance steady across a layer. `slope` is that of leaky_relu.
double calculate_gain(Nonlinearity nonlinearity, double slope = 0.01);

/// The rest take weights of shape [out, in, kernel sizes...].
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
/// A normal distribution of the same variance.
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

/// Whether a layer's inputs or its outputs set the scale.
enum class Fan { in, out };
/// The options of kaiming_uniform_() and kaiming_normal_().
struct KaimingOptions {
  double a = 0;                                          ///< The slope of leaky_relu.
  Fan mode = Fan::in;                                    ///< Which fan counts.
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;  ///< Sets the gain.
};
/// Draws evenly, with a variance of gain^2 / fan.
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
/// A normal distribution of the same variance.
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

/// Orthonormal rows or columns, whichever are fewer, with all dims after the first seen as one.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

/// A new f32 tensor that needs a gradient, uniform within 1 / sqrt(fan_in) of zero: how the weights and
/// biases of linear, convolution and recurrent layers start.
Tensor default_parameter(const Shape& shape, int64_t fan_in);

}  // namespace spool::nn::init
