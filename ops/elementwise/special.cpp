// The rarer functions of real numbers, which libm computes one element at a time.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>

#include <cmath>
#include <numbers>

#include "core/internal/system.hpp"
#include "ops/internal/math.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

template <class T, class Formula, size_t... Input>
void libm_loop(void* out, const void* const* in, int64_t count, const double* /*parameters*/) {
  for (int64_t i = 0; i < count; ++i)
    static_cast<T*>(out)[i] = Formula()(static_cast<const T*>(in[Input])[i]...);
}

template <class Formula, size_t... Input>
BlockFn libm_block(const Call& call) {
  return last_dtype(call) == DType::f64 ? libm_loop<double, Formula, Input...>
                                        : libm_loop<float, Formula, Input...>;
}

/// From a function of a number, and its derivative as a function of a tensor.
template <class Formula, class Slope>
constexpr Op libm_op(const char* name, Formula /*formula*/, Slope /*slope*/) {
  return with_rule(
      name, libm_block<Formula, 0>, [](Backward& b) { b.set(0, b.grad() * Slope()(b.input(0))); }, bits(0));
}

constexpr auto log_gamma = [](auto x) { return static_cast<decltype(x)>(reentrant_lgamma(x)); };

/// The derivative of lgamma, in other ops so that it has derivatives itself. Negative numbers are reflected,
/// and all are moved up by 10, from where the asymptotic series is exact in f64.
constexpr auto digamma_of = [](const Tensor& given) {
  const Tensor x = given.to(is_half(given.dtype()) ? DType::f32 : given.dtype());
  const Tensor reflected = x < 0;
  const Tensor z = where(reflected, 1 - x, x);
  const Tensor far = z + 10, inverse_square = 1 / square(far);
  Tensor series = inverse_square / 12;
  for (const double term : {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (series + term) * inverse_square;
  Tensor result = log(far) - 0.5 / far - series - 1 / z;
  for (int step = 1; step < 10; ++step) result = result - 1 / (z + step);
  const Tensor turn = where(reflected, x - round(x), 0.25);
  const Tensor poles = std::numbers::pi / tan(masked_fill(turn, eq(turn, 0), NAN) * std::numbers::pi);
  return where(reflected, result - poles, result);
};

constexpr auto angle_of_point = [](auto y, auto x) { return std::atan2(y, x); };

void atan2_backward(Backward& b) {
  const Tensor y = b.input(0), x = b.input(1);
  const Tensor squares = square(y) + square(x);
  const Tensor scaled = b.grad() / masked_fill(squares, eq(squares, 0), HUGE_VAL);
  if (b.wants(0)) b.set(0, scaled * x);
  if (b.wants(1)) b.set(1, scaled * -y);
}

Tensor apply_libm(const Op& op, const Tensor& x, bool keeps_zeros) {
  const DType dtype = floating(checked_dtype(op.name, x));
  return keeps_zeros ? apply_keeping_zeros(dtype, op, x) : apply_as(dtype, op, x);
}

}  // namespace

constexpr Op tan_op = libm_op(
    "tan", [](auto x) { return std::tan(x); }, [](const Tensor& x) { return square(tan(x)) + 1; });
constexpr Op asin_op = libm_op(
    "asin", [](auto x) { return std::asin(x); }, [](const Tensor& x) { return rsqrt((1 - x) * (1 + x)); });
constexpr Op acos_op = libm_op(
    "acos", [](auto x) { return std::acos(x); }, [](const Tensor& x) { return -rsqrt((1 - x) * (1 + x)); });
constexpr Op atan_op = libm_op(
    "atan", [](auto x) { return std::atan(x); }, [](const Tensor& x) { return 1 / (square(x) + 1); });
constexpr Op sinh_op = libm_op(
    "sinh", [](auto x) { return std::sinh(x); }, [](const Tensor& x) { return cosh(x); });
constexpr Op cosh_op = libm_op(
    "cosh", [](auto x) { return std::cosh(x); }, [](const Tensor& x) { return sinh(x); });
constexpr Op asinh_op = libm_op(
    "asinh", [](auto x) { return std::asinh(x); }, [](const Tensor& x) { return rsqrt(square(x) + 1); });
constexpr Op acosh_op = libm_op(
    "acosh", [](auto x) { return std::acosh(x); }, [](const Tensor& x) { return rsqrt((x - 1) * (x + 1)); });
constexpr Op atanh_op = libm_op(
    "atanh", [](auto x) { return std::atanh(x); }, [](const Tensor& x) { return 1 / ((1 - x) * (1 + x)); });
constexpr Op lgamma_op = libm_op("lgamma", log_gamma, digamma_of);
constexpr Op atan2_op =
    with_rule("atan2", libm_block<decltype(angle_of_point), 0, 1>, atan2_backward, bits(0, 1));

const OpRegistration special_ops{&tan_op,   &asin_op,  &acos_op,  &atan_op,   &sinh_op, &cosh_op,
                                 &asinh_op, &acosh_op, &atanh_op, &lgamma_op, &atan2_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor tan(const Tensor& x) { return apply_libm(tan_op, x, true); }
Tensor asin(const Tensor& x) { return apply_libm(asin_op, x, true); }
Tensor acos(const Tensor& x) { return apply_libm(acos_op, x, false); }
Tensor atan(const Tensor& x) { return apply_libm(atan_op, x, true); }
Tensor sinh(const Tensor& x) { return apply_libm(sinh_op, x, true); }
Tensor cosh(const Tensor& x) { return apply_libm(cosh_op, x, false); }
Tensor asinh(const Tensor& x) { return apply_libm(asinh_op, x, true); }
Tensor acosh(const Tensor& x) { return apply_libm(acosh_op, x, false); }
Tensor atanh(const Tensor& x) { return apply_libm(atanh_op, x, true); }
Tensor lgamma(const Tensor& x) { return apply_libm(lgamma_op, x, false); }

Tensor atan2(const Tensor& y, const Tensor& x) {
  return apply_as(floating(common_dtype("atan2", y, x)), atan2_op, y, x);
}

Tensor Tensor::tan() const { return spool::tan(*this); }
Tensor Tensor::asin() const { return spool::asin(*this); }
Tensor Tensor::acos() const { return spool::acos(*this); }
Tensor Tensor::atan() const { return spool::atan(*this); }
Tensor Tensor::sinh() const { return spool::sinh(*this); }
Tensor Tensor::cosh() const { return spool::cosh(*this); }
Tensor Tensor::asinh() const { return spool::asinh(*this); }
Tensor Tensor::acosh() const { return spool::acosh(*this); }
Tensor Tensor::atanh() const { return spool::atanh(*this); }
Tensor Tensor::lgamma() const { return spool::lgamma(*this); }

}  // namespace spool
