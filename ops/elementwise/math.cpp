#include "ops/internal/math.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/math.hpp>

#include <numbers>

#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

using Math = kernels::MathBlocks;

void exp_backward(Backward& b) { b.set(0, b.grad() * b.result()); }
void expm1_backward(Backward& b) { b.set(0, b.grad() * (b.result() + 1)); }
void log_backward(Backward& b) { b.set(0, b.grad() / b.input(0)); }
void log1p_backward(Backward& b) { b.set(0, b.grad() / (b.input(0) + 1)); }
void sqrt_backward(Backward& b) { b.set(0, b.grad() / (b.result() * 2)); }
void rsqrt_backward(Backward& b) { b.set(0, b.grad() * (pow(b.result(), 3) * -0.5)); }
void tanh_backward(Backward& b) { b.set(0, apply_op(tanh_backward_op, {b.result(), b.grad()})); }
void sigmoid_backward(Backward& b) { b.set(0, apply_op(sigmoid_backward_op, {b.result(), b.grad()})); }
void sin_backward(Backward& b) { b.set(0, b.grad() * cos(b.input(0))); }
void cos_backward(Backward& b) { b.set(0, b.grad() * -sin(b.input(0))); }

void erf_backward(Backward& b) {
  b.set(0, b.grad() * (exp(-square(b.input(0))) * (2 * std::numbers::inv_sqrtpi)));
}

void tanh_second_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad() * b.input(1) * (b.input(0) * -2));
  if (b.wants(1)) b.set(1, apply_op(tanh_backward_op, {b.input(0), b.grad()}));
}

void sigmoid_second_backward(Backward& b) {
  if (b.wants(0)) b.set(0, b.grad() * b.input(1) * (1 - b.input(0) * 2));
  if (b.wants(1)) b.set(1, apply_op(sigmoid_backward_op, {b.input(0), b.grad()}));
}

/// An op whose rule reads only its result.
constexpr Op from_result(const char* name, BlockFn (*block)(const Call&), void (*rule)(Backward&)) {
  return elementwise_op({.name = name, .block = block, .backward = rule, .saves_results = bits(0)});
}

Tensor apply_dense(const Op& op, const Tensor& x) {
  return apply_as(floating(checked_dtype(op.name, x)), op, x);
}

Tensor apply_any_layout(const Op& op, const Tensor& x) {
  return apply_keeping_zeros(floating(checked_dtype(op.name, x)), op, x);
}

}  // namespace

constexpr Op exp_op = from_result("exp", math_block<&Math::exp>, exp_backward);
constexpr Op expm1_op = from_result("expm1", math_block<&Math::expm1>, expm1_backward);
constexpr Op log_op = with_rule("log", math_block<&Math::log>, log_backward, bits(0));
constexpr Op log1p_op = with_rule("log1p", math_block<&Math::log1p>, log1p_backward, bits(0));
constexpr Op sqrt_op = from_result("sqrt", math_block<&Math::sqrt>, sqrt_backward);
constexpr Op rsqrt_op = from_result("rsqrt", math_block<&Math::rsqrt>, rsqrt_backward);
constexpr Op tanh_op = from_result("tanh", math_block<&Math::tanh>, tanh_backward);
constexpr Op sigmoid_op = from_result("sigmoid", math_block<&Math::sigmoid>, sigmoid_backward);
constexpr Op sin_op = with_rule("sin", math_block<&Math::sin>, sin_backward, bits(0));
constexpr Op cos_op = with_rule("cos", math_block<&Math::cos>, cos_backward, bits(0));
constexpr Op erf_op = with_rule("erf", math_block<&Math::erf>, erf_backward, bits(0));
constexpr Op tanh_backward_op =
    with_rule("tanh_backward", math_block<&Math::tanh_backward>, tanh_second_backward, bits(0, 1));
constexpr Op sigmoid_backward_op =
    with_rule("sigmoid_backward", math_block<&Math::sigmoid_backward>, sigmoid_second_backward, bits(0, 1));

const OpRegistration math_ops{
    &exp_op,     &expm1_op, &log_op, &log1p_op, &sqrt_op,          &rsqrt_op,           &tanh_op,
    &sigmoid_op, &sin_op,   &cos_op, &erf_op,   &tanh_backward_op, &sigmoid_backward_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor exp(const Tensor& x) { return apply_dense(exp_op, x); }
Tensor log(const Tensor& x) { return apply_dense(log_op, x); }
Tensor rsqrt(const Tensor& x) { return apply_dense(rsqrt_op, x); }
Tensor sigmoid(const Tensor& x) { return apply_dense(sigmoid_op, x); }
Tensor cos(const Tensor& x) { return apply_dense(cos_op, x); }

Tensor expm1(const Tensor& x) { return apply_any_layout(expm1_op, x); }
Tensor log1p(const Tensor& x) { return apply_any_layout(log1p_op, x); }
Tensor sqrt(const Tensor& x) { return apply_any_layout(sqrt_op, x); }
Tensor tanh(const Tensor& x) { return apply_any_layout(tanh_op, x); }
Tensor sin(const Tensor& x) { return apply_any_layout(sin_op, x); }
Tensor erf(const Tensor& x) { return apply_any_layout(erf_op, x); }

}  // namespace spool
