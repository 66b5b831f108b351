// The curved activations. Each has a fused backward op, and its derivative in plain ops for higher orders.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>

#include <cmath>
#include <numbers>

#include "ops/internal/activations.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

using SmoothBlocks = kernels::MathBlocks;

constexpr double sqrt_half = std::numbers::sqrt2 / 2;
constexpr double normal_peak = std::numbers::inv_sqrtpi * sqrt_half;

Tensor gelu_derivative(const Tensor& x, const Attrs& /*attrs*/) {
  return (erf(x * sqrt_half) + 1) * 0.5 + x * exp(square(x) * -0.5) * normal_peak;
}

/// The derivative of `x * sigmoid(u)`.
Tensor gated_derivative(const Tensor& u, const Tensor& x_times_du) {
  const Tensor gate = sigmoid(u);
  return gate + gate * (1 - gate) * x_times_du;
}

Tensor gelu_tanh_derivative(const Tensor& x, const Attrs& /*attrs*/) {
  const Tensor linear = x * (4 * normal_peak);
  const Tensor cubic = linear * square(x) * 0.044715;
  return gated_derivative(linear + cubic, linear + cubic * 3);
}

Tensor silu_derivative(const Tensor& x, const Attrs& /*attrs*/) { return gated_derivative(x, x); }

Tensor hardswish_derivative(const Tensor& x, const Attrs& /*attrs*/) {
  return where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5));
}

Tensor elu_derivative(const Tensor& x, const Attrs& attrs) {
  return where(x > 0, 1, exp(clamp_max(x, 0)) * attrs.as<Parameters>().values[0]);
}

Tensor softplus_derivative(const Tensor& x, const Attrs& attrs) {
  const Tensor scaled = x * attrs.as<Parameters>().values[0];
  return where(scaled > attrs.as<Parameters>().values[1], 1, sigmoid(scaled));
}

template <auto Block, Tensor (*Derivative)(const Tensor&, const Attrs&)>
constexpr Op smooth_backward(const char* name) {
  return elementwise_op(
      {.name = name, .block = math_block<Block>, .decompose = [](Inputs in, const Attrs& attrs) {
         return TensorList{in[1] * Derivative(in[0], attrs)};
       }});
}

template <auto Block, const Op& Fused>
constexpr Op smooth(const char* name) {
  const auto rule = [](Backward& b) { b.set(0, apply_op(Fused, {b.input(0), b.grad()}, b.attrs())); };
  return with_rule(name, math_block<Block>, rule, bits(0));
}

Tensor activate(const Op& op, const Tensor& x, const Attrs& attrs = {}) {
  return apply_keeping_zeros(floating_dtype(op.name, x), op, x, attrs);
}

Tensor activate_in_place(const char* who, const Op& op, const Tensor& x, const Attrs& attrs = {}) {
  floating_dtype(who, x);
  return update(who, op, {x}, attrs);
}

}  // namespace

constexpr Op gelu_backward_op =
    smooth_backward<&SmoothBlocks::gelu_backward, gelu_derivative>("gelu_backward");
constexpr Op gelu_op = smooth<&SmoothBlocks::gelu, gelu_backward_op>("gelu");
constexpr Op gelu_tanh_backward_op =
    smooth_backward<&SmoothBlocks::gelu_tanh_backward, gelu_tanh_derivative>("gelu_tanh_backward");
constexpr Op gelu_tanh_op = smooth<&SmoothBlocks::gelu_tanh, gelu_tanh_backward_op>("gelu_tanh");
constexpr Op silu_backward_op =
    smooth_backward<&SmoothBlocks::silu_backward, silu_derivative>("silu_backward");
constexpr Op silu_op = smooth<&SmoothBlocks::silu, silu_backward_op>("silu");
constexpr Op hardswish_backward_op =
    smooth_backward<&SmoothBlocks::hardswish_backward, hardswish_derivative>("hardswish_backward");
constexpr Op hardswish_op = smooth<&SmoothBlocks::hardswish, hardswish_backward_op>("hardswish");
constexpr Op elu_backward_op = smooth_backward<&SmoothBlocks::elu_backward, elu_derivative>("elu_backward");
constexpr Op elu_op = smooth<&SmoothBlocks::elu, elu_backward_op>("elu");
constexpr Op softplus_backward_op =
    smooth_backward<&SmoothBlocks::softplus_backward, softplus_derivative>("softplus_backward");
constexpr Op softplus_op = smooth<&SmoothBlocks::softplus, softplus_backward_op>("softplus");

const OpRegistration smooth_activations_ops{
    &gelu_op, &gelu_backward_op, &gelu_tanh_op, &gelu_tanh_backward_op,
    &silu_op, &silu_backward_op, &hardswish_op, &hardswish_backward_op,
    &elu_op,  &elu_backward_op,  &softplus_op,  &softplus_backward_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor gelu(const Tensor& x, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") {
    fail("gelu", R"(approximate must be "none" or "tanh", got "{}")", approximate);
  }
  return activate(approximate == "none" ? gelu_op : gelu_tanh_op, x);
}

Tensor silu(const Tensor& x) { return activate(silu_op, x); }
Tensor silu_(const Tensor& x) { return activate_in_place("silu_", silu_op, x); }
Tensor hardswish(const Tensor& x) { return activate(hardswish_op, x); }
Tensor hardswish_(const Tensor& x) { return activate_in_place("hardswish_", hardswish_op, x); }
Tensor elu(const Tensor& x, double alpha) { return activate(elu_op, x, Parameters{alpha}); }
Tensor elu_(const Tensor& x, double alpha) { return activate_in_place("elu_", elu_op, x, Parameters{alpha}); }

Tensor softplus(const Tensor& x, double beta, double threshold) {
  floating_dtype("softplus", x);
  if (beta == 0 || !std::isfinite(beta)) fail("softplus", "beta must be finite and not 0, got {}", beta);
  return apply_op(softplus_op, {x}, Parameters{beta, threshold});
}

Tensor logsigmoid(const Tensor& x) {
  require_dense_floats("logsigmoid", x);
  return softplus(x, -1, HUGE_VAL);
}

Tensor hardsigmoid(const Tensor& x) {
  require_dense_floats("hardsigmoid", x);
  return ((hardtanh(widened(x), -3, 3) + 3) / 6).to(x.dtype());
}

Tensor mish(const Tensor& x) {
  require_dense_floats("mish", x);
  const Tensor wide = widened(x);
  return (wide * tanh(softplus(wide))).to(x.dtype());
}

}  // namespace spool
