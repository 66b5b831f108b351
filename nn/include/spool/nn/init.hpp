// Initial weights. Each function overwrites its tensor, records no history, and returns the tensor.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool::nn::init {

Tensor constant_(const Tensor& tensor, double value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);

enum class Nonlinearity { linear, sigmoid, tanh, relu, leaky_relu, selu };
/// The factor that keeps the variance steady across a layer. `slope` is that of leaky_relu.
double calculate_gain(Nonlinearity nonlinearity, double slope = 0.01);

/// The rest take weights of shape [out, in, kernel sizes...].
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

enum class Fan { in, out };
struct KaimingOptions {
  double a = 0;  ///< The slope of leaky_relu.
  Fan mode = Fan::in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

/// Orthonormal rows or columns, whichever are fewer, with all dims after the first seen as one.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

/// A new f32 tensor that needs a gradient, uniform within 1 / sqrt(fan_in) of zero: how the weights and
/// biases of linear, convolution and recurrent layers start.
Tensor default_parameter(const Shape& shape, int64_t fan_in);

}  // namespace spool::nn::init
