// The functions of real numbers, for passes and back ends to recognise. All are elementwise and floating.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// (x)
extern const Op exp_op;
extern const Op expm1_op;
extern const Op log_op;
extern const Op log1p_op;
extern const Op sqrt_op;
extern const Op rsqrt_op;
extern const Op tanh_op;
extern const Op sigmoid_op;
extern const Op sin_op;
extern const Op cos_op;
extern const Op erf_op;
extern const Op tan_op;
extern const Op asin_op;
extern const Op acos_op;
extern const Op atan_op;
extern const Op sinh_op;
extern const Op cosh_op;
extern const Op asinh_op;
extern const Op acosh_op;
extern const Op atanh_op;
extern const Op lgamma_op;
/// (y, x)
extern const Op atan2_op;

/// (y, dout), where y is the forward result: `dout * (1 - y * y)` and `dout * (1 - y) * y`.
extern const Op tanh_backward_op;
extern const Op sigmoid_backward_op;

}  // namespace spool::detail
