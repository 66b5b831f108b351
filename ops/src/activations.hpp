// The activations' ops, for passes and back ends to recognise. All are elementwise, with Parameters.
#pragma once
#include "core/src/op.hpp"

namespace spool::detail {

/// (x): `x < 0 ? 0 : x`. Its rule calls relu_backward on its result.
extern const Op relu_op;
/// (x, dout): `x > 0 ? dout : 0`.
extern const Op relu_backward_op;

/// (x), {slope}: `x > 0 ? x : slope * x`.
extern const Op leaky_relu_op;
/// (x, dout), {slope}: `x > 0 ? dout : slope * dout`.
extern const Op leaky_relu_backward_op;

/// (x), {low, high}: `x < low ? low : x > high ? high : x`, for relu6 too. Its rule calls the next op on its
/// result.
extern const Op hardtanh_op;
/// (x, dout), {low, high}: `x <= low || x >= high ? 0 : dout`.
extern const Op hardtanh_backward_op;

/// (x, slopes), broadcast: `x > 0 ? x : slopes * x`.
extern const Op prelu_op;

/// (x), and (x, dout) for the backward ops.
extern const Op gelu_op;
extern const Op gelu_backward_op;
extern const Op gelu_tanh_op;
extern const Op gelu_tanh_backward_op;
extern const Op silu_op;
extern const Op silu_backward_op;

}  // namespace spool::detail
