// The activations that are made of straight pieces.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "ops/internal/activations.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {
namespace {

using ReluBlocks = kernels::ArithmeticBlocks;

void relu_rule(Backward& b) { b.set(0, relu_backward(b.result(), b.grad())); }

/// The sign is read from the input, since a negative slope hides it in the result.
void leaky_relu_rule(Backward& b) {
  b.set(0, apply_op(leaky_relu_backward_op, {b.input(0), b.grad()}, b.attrs()));
}

void hardtanh_rule(Backward& b) {
  b.set(0, apply_op(hardtanh_backward_op, {b.result(), b.grad()}, b.attrs()));
}

/// These backward ops are linear in `dout`, and flat in `x`.
template <const Op& Self>
void gating_rule(Backward& b) {
  if (b.wants(1)) b.set(1, apply_op(Self, {b.input(0), b.grad()}, b.attrs()));
}

void prelu_rule(Backward& b) {
  const Tensor x = b.input(0);
  if (b.wants(0)) b.set(0, apply_op(prelu_backward_op, {x, b.input(1), b.grad()}));
  if (b.wants(1)) b.set(1, apply_op(prelu_slopes_backward_op, {x, x, b.grad()}));
}

/// Both backward ops of prelu are linear in their second and third inputs.
template <const Op& Self>
void prelu_gating_rule(Backward& b) {
  const Tensor x = b.input(0);
  if (b.wants(1)) b.set(1, apply_op(prelu_slopes_backward_op, {x, b.input(2), b.grad()}));
  if (b.wants(2)) b.set(2, apply_op(Self, {x, b.input(1), b.grad()}));
}

/// The slopes in x's dtype, shaped to broadcast along dim 1.
Tensor channel_slopes(const char* who, const Tensor& x, const Tensor& slopes) {
  floating_dtype(who, x);
  require_dense_floats(who, slopes);
  if (slopes.dim() > 1) fail(who, "the slopes must have 0 or 1 dims, got shape {}", slopes.shape());
  const int64_t channels = x.dim() > 1 ? x.size(1) : 1;
  if (slopes.numel() != 1 && slopes.numel() != channels) {
    fail(who, "got {} slopes for {} channels of shape {}", slopes.numel(), channels, x.shape());
  }
  Shape shape;
  if (x.dim() > 0) shape.push_back(slopes.numel());
  for (int64_t dim = 2; dim < x.dim(); ++dim) shape.push_back(1);
  return (shape == slopes.shape() ? slopes : reshape(slopes, shape)).to(x.dtype());
}

/// The rule looks for the bounds in the result, so they must be values of its dtype.
Parameters bounds_in(DType dtype, double low, double high) {
  return {rounded_to(dtype, low), rounded_to(dtype, high)};
}

Tensor bounded(const char* who, const Tensor& x, double low, double high) {
  check_bounds(who, low, high);
  const DType dtype = checked_dtype(who, x);
  if (dtype == DType::boolean) fail(who, "takes no booleans");
  if (!is_floating(dtype)) {
    const auto whole = [](double bound) {
      return static_cast<int64_t>(std::clamp(bound, -0x1p63, 0x1p63 - 1024));
    };
    return clamp(x, whole(low), whole(high));
  }
  if (low > 0 || high < 0) require_dense(who, x);
  return apply_keeping_zeros(dtype, hardtanh_op, x, bounds_in(dtype, low, high));
}

Tensor bounded_in_place(const char* who, const Tensor& x, double low, double high) {
  check_bounds(who, low, high);
  const DType dtype = checked_dtype(who, x);
  if (is_floating(dtype)) return update(who, hardtanh_op, {x}, bounds_in(dtype, low, high));
  return update_by(who, x, {x}, [&](const Tensor& old) { return bounded(who, old, low, high); });
}

}  // namespace

constexpr Op relu_op = elementwise_op({.name = "relu",
                                       .block = arithmetic_block<&ReluBlocks::relu>,
                                       .backward = relu_rule,
                                       .saves_results = bits(0),
                                       .takes_sparse_grad = true});
constexpr Op relu_backward_op = with_rule("relu_backward", arithmetic_block<&ReluBlocks::relu_backward>,
                                          gating_rule<relu_backward_op>, bits(0));
constexpr Op leaky_relu_op =
    with_rule("leaky_relu", arithmetic_block<&ReluBlocks::leaky_relu>, leaky_relu_rule, bits(0));
constexpr Op leaky_relu_backward_op =
    with_rule("leaky_relu_backward", arithmetic_block<&ReluBlocks::leaky_relu_backward>,
              gating_rule<leaky_relu_backward_op>, bits(0));
constexpr Op hardtanh_op = elementwise_op({.name = "hardtanh",
                                           .block = arithmetic_block<&ReluBlocks::clamp>,
                                           .backward = hardtanh_rule,
                                           .saves_results = bits(0),
                                           .result_may_change = true});
constexpr Op hardtanh_backward_op =
    with_rule("hardtanh_backward", arithmetic_block<&ReluBlocks::hardtanh_backward>,
              gating_rule<hardtanh_backward_op>, bits(0));
constexpr Op prelu_op = with_rule("prelu", arithmetic_block<&ReluBlocks::prelu>, prelu_rule, bits(0, 1));
constexpr Op prelu_backward_op = with_rule("prelu_backward", arithmetic_block<&ReluBlocks::prelu_backward>,
                                           prelu_gating_rule<prelu_backward_op>, bits(0, 1, 2));
constexpr Op prelu_slopes_backward_op =
    with_rule("prelu_slopes_backward", arithmetic_block<&ReluBlocks::prelu_slopes_backward>,
              prelu_gating_rule<prelu_slopes_backward_op>, bits(0, 1, 2));

const OpRegistration relu_ops{&relu_op,
                              &relu_backward_op,
                              &leaky_relu_op,
                              &leaky_relu_backward_op,
                              &hardtanh_op,
                              &hardtanh_backward_op,
                              &prelu_op,
                              &prelu_backward_op,
                              &prelu_slopes_backward_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor relu(const Tensor& x) {
  const DType dtype = checked_dtype("relu", x);
  if (dtype == DType::boolean) fail("relu", "takes no booleans");
  if (x.is_sparse()) return sparse::relu(x);
  return is_floating(dtype) ? apply_op(relu_op, {x}) : clamp_min(x, 0);
}

Tensor relu_(const Tensor& x) {
  if (is_floating(checked_dtype("relu_", x))) return update("relu_", relu_op, {x});
  return update_by("relu_", x, {x}, [](const Tensor& old) { return relu(old); });
}

Tensor relu_backward(const Tensor& x, const Tensor& dout) {
  const DType dtype = common_dtype("relu_backward", x, dout);
  if (x.is_sparse() || dout.is_sparse()) return sparse::relu_backward(x, dout);
  require_floating("relu_backward", dtype);
  return apply_as(dtype, relu_backward_op, x, dout);
}

Tensor leaky_relu(const Tensor& x, double slope) {
  return apply_keeping_zeros(floating_dtype("leaky_relu", x), leaky_relu_op, x, Parameters{slope});
}

Tensor leaky_relu_(const Tensor& x, double slope) {
  floating_dtype("leaky_relu_", x);
  return update("leaky_relu_", leaky_relu_op, {x}, Parameters{slope});
}

Tensor prelu(const Tensor& x, const Tensor& slopes) {
  const Tensor shaped = channel_slopes("prelu", x, slopes);
  return x.is_sparse() ? sparse::prelu(x, shaped) : apply_op(prelu_op, {x, shaped});
}

Tensor prelu_(const Tensor& x, const Tensor& slopes) {
  return update("prelu_", prelu_op, {x, channel_slopes("prelu_", x, slopes)});
}

Tensor relu6(const Tensor& x, double low, double high) { return bounded("relu6", x, low, high); }
Tensor relu6_(const Tensor& x, double low, double high) { return bounded_in_place("relu6_", x, low, high); }

Tensor hardtanh(const Tensor& x, double min_val, double max_val) {
  return bounded("hardtanh", x, min_val, max_val);
}

Tensor hardtanh_(const Tensor& x, double min_val, double max_val) {
  return bounded_in_place("hardtanh_", x, min_val, max_val);
}

}  // namespace spool
