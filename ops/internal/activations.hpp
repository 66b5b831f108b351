// The activations' ops, for passes and back ends to recognise. All are elementwise, with Parameters.
#pragma once
#include "core/internal/op.hpp"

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
/// (x, dout), {low, high}: `low < x && x < high ? dout : 0`.
extern const Op hardtanh_backward_op;

/// (x, slopes), broadcast: `x > 0 ? x : slopes * x`.
extern const Op prelu_op;
/// (x, slopes, dout): `x > 0 ? dout : slopes * dout`.
extern const Op prelu_backward_op;
/// (x, a, b): `x > 0 ? 0 : a * b`.
extern const Op prelu_slopes_backward_op;

// The smooth ones take (x), and their backward ops (x, dout) with the same parameters. A backward op gives
// `dout * f'(x)` and has no rule: where higher derivatives are wanted, other ops compute that.
extern const Op gelu_op;
extern const Op gelu_backward_op;
extern const Op gelu_tanh_op;
extern const Op gelu_tanh_backward_op;
extern const Op silu_op;
extern const Op silu_backward_op;
extern const Op hardswish_op;
extern const Op hardswish_backward_op;
/// {alpha}
extern const Op elu_op;
extern const Op elu_backward_op;
/// {beta, threshold}. logsigmoid is softplus with {-1, inf}.
extern const Op softplus_op;
extern const Op softplus_backward_op;

/// Refuses bounds of relu6 or hardtanh that are NaN or out of order.
inline void check_bounds(const char* who, double low, double high) {
  if (!(low <= high)) fail(who, "the bounds are not in order: {} to {}", low, high);
}

}  // namespace spool::detail
