// Activations. NaN stays NaN in all of them. Those that end in an underscore write into `x` and return it.
#pragma once
#include <spool/core/tensor.hpp>

#include <string_view>

namespace spool {

Tensor relu(const Tensor& x);
/// relu(), in place.
Tensor relu_(const Tensor& x);
/// `x > 0 ? dout : 0`, a choice and not a product. The result is CSR if either side is.
Tensor relu_backward(const Tensor& x, const Tensor& dout);

/// `x > 0 ? x : slope * x`. The gradient at 0 is `slope`.
Tensor leaky_relu(const Tensor& x, double slope = 0.01);
/// leaky_relu(), in place.
Tensor leaky_relu_(const Tensor& x, double slope = 0.01);
/// The same with one slope, or one for each channel (dim 1), which get a gradient too.
Tensor prelu(const Tensor& x, const Tensor& slopes);
/// prelu(), in place.
Tensor prelu_(const Tensor& x, const Tensor& slopes);

/// Both clamp, and their gradient is 0 at both bounds.
Tensor relu6(const Tensor& x, double low = 0, double high = 6);
/// relu6(), in place.
Tensor relu6_(const Tensor& x, double low = 0, double high = 6);
/// Clamps to the two bounds.
Tensor hardtanh(const Tensor& x, double min_val = -1, double max_val = 1);
/// hardtanh(), in place.
Tensor hardtanh_(const Tensor& x, double min_val = -1, double max_val = 1);

/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& x, std::string_view approximate = "none");
/// `x * sigmoid(x)`.
Tensor silu(const Tensor& x);
/// silu(), in place.
Tensor silu_(const Tensor& x);
/// `x` above 0, and else `alpha * (exp(x) - 1)`.
Tensor elu(const Tensor& x, double alpha = 1);
/// elu(), in place.
Tensor elu_(const Tensor& x, double alpha = 1);
/// `log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x > threshold`.
Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);
/// `x * relu6(x + 3) / 6`.
Tensor hardswish(const Tensor& x);
/// hardswish(), in place.
Tensor hardswish_(const Tensor& x);
/// `log(sigmoid(x))`, without overflow.
Tensor logsigmoid(const Tensor& x);
/// `relu6(x + 3) / 6`.
Tensor hardsigmoid(const Tensor& x);
/// `x * tanh(softplus(x))`.
Tensor mish(const Tensor& x);

}  // namespace spool
