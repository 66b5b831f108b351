// The normalizations' kernels. All inputs are contiguous and of one dtype; weight and bias may be absent.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct LayerNormAttrs {
  int64_t dims;      ///< How many of the last dims form a row.
  int64_t centered;  ///< 0 for rms_norm, which takes each row's mean as 0.
  double eps;
};
/// Inputs: x, weight, bias. Results: y, and for each row the mean and 1 / sqrt(variance + eps).
extern const Op layer_norm_op;
/// Inputs: dy, x, weight, and those two statistics. Results: dx, dweight, dbias. It has no rule itself.
extern const Op layer_norm_backward_op;

struct BatchNormAttrs {
  double eps;
};
/// Inputs: x [batch, channels, ...], weight, bias, and optionally the mean and variance to use. Results: y,
/// and if none were given each channel's own mean and biased variance.
extern const Op batch_norm_op;
/// For the batch's own statistics. Inputs: dy, x, weight, mean, variance. Results: dx, dweight, dbias.
extern const Op batch_norm_backward_op;

/// `parameter`, which may be undefined, in `dtype`. Refuses another shape, and integers.
Tensor norm_parameter(const char* who, const char* role, const Tensor& parameter, const Shape& shape,
                      DType dtype);
/// Checks what all norms ask of `x` and `eps`.
void check_norm_input(const char* who, const Tensor& x, double eps);

struct ComposedNorm {
  DimList dims;        ///< Of the statistics.
  Shape weight_shape;  ///< In which the weight broadcasts against x.
  bool centered;
  double eps;
};
/// The gradient of x, and dy times the normalized x, by ops that have gradients themselves.
std::pair<Tensor, Tensor> composed_norm_gradients(const Backward& b, const ComposedNorm& norm);

}  // namespace spool::detail
