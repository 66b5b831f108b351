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
/// Inputs: dy, x, weight, and those two statistics. Results: dx, dweight, dbias.
extern const Op layer_norm_backward_op;

struct BatchNormAttrs {
  double eps;
};
/// Inputs: x [batch, channels, ...], weight, bias, and optionally the mean and variance to use. Results: y,
/// and if none were given each channel's own mean and biased variance.
extern const Op batch_norm_op;
/// For the batch's own statistics. Inputs: dy, x, weight, mean, variance. Results: dx, dweight, dbias.
extern const Op batch_norm_backward_op;

/// For the CPU's plans: those two on f32, merged with their neighbours. Neither has a backward rule.
struct FusedNormAttrs {
  double eps;
  int64_t lanes = 0;  ///< If not 0, images are [batch, channels / lanes, height, width, lanes].
  int64_t clamps = 0;
  double low = 0, high = 0;  ///< An infinite `high` stands for relu.
};
/// A sixth input, if present, is added before the clamp.
extern const Op fused_batch_norm_op;
/// If it `clamps`, dy is that of the clamp's result, and a sixth input is the norm's bias.
extern const Op fused_batch_norm_backward_op;
/// (filters, their optional bias, then inputs 1 to 4 of batch_norm_op) -> filters and bias that do the norm
/// too.
extern const Op fold_batch_norm_op;

/// `parameter`, which may be undefined, in `dtype`. Refuses another shape, and integers.
Tensor norm_parameter(const char* who, const char* role, const Tensor& parameter, const Shape& shape,
                      DType dtype);
/// Checks what all norms ask of `x` and `eps`.
void check_norm_input(const char* who, const Tensor& x, double eps);

/// The decomposition of both backward ops, for statistics over `dims`. It computes those again, so that the
/// gradients have gradients. `weight_shape` is that in which the weight broadcasts against x.
TensorList norm_gradients(Inputs inputs, const DimList& dims, const Shape& weight_shape, bool centered,
                          double eps);
/// The backward rule of a norm that measured its own statistics.
void differentiate_norm(const Op& backward_op, Backward& b);

}  // namespace spool::detail
