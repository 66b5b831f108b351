#include "ops/internal/quantize.hpp"

#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/quantize.hpp>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/internal/parallel.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/quant/kernels/quantize.hpp"

namespace spool::detail {
namespace {

Parameters parameters_of(const Quantization& q) {
  return {q.scale, static_cast<double>(q.zero_point), static_cast<double>(q.min), static_cast<double>(q.max)};
}

template <DType Result>
void check_conversion(const Call& call, ResultTypes& results) {
  results.add(call.in(0).shape, Result);
}

void choose_quantize_by(const Call& call, Kernel& kernel) {
  const int64_t count = call.out().numel;
  kernel.set([count, workers = workers_for(count / 4),
              run = kernels::quantize_kernels().quantize](const Buffers& b) {
    const float* q = b.in<float>(1);
    const Parameters parameters{q[0], q[1], q[2], q[3]};
    parallel_for(workers, count, [&](int64_t begin, int64_t end, int /*worker*/) {
      const void* const in[] = {b.in<float>(0) + begin};
      run(b.out<int8_t>() + begin, in, end - begin, parameters.values);
    });
  });
}

void check_quantize_by(const Call& call, ResultTypes& results) {
  if (call.in(1).dtype != DType::f32 || call.in(1).numel != 4) {
    fail("quantize", "needs an f32 quantization of shape [4], got {} {}", call.in(1).dtype, call.in(1).shape);
  }
  results.add(call.in(0).shape, DType::i8);
}

void choose_map_codes(const Call& call, Kernel& kernel) {
  const int64_t count = call.out().numel;
  kernel.set([count, workers = workers_for(count / 8),
              run = kernels::quantize_kernels().map_codes](const Buffers& b) {
    parallel_for(workers, count, [&](int64_t begin, int64_t end, int /*worker*/) {
      run(b.in<int8_t>(0) + begin, b.in<int8_t>(1), end - begin, b.out<int8_t>() + begin);
    });
  });
}

TensorList compose_fake_quantize(Inputs inputs, const Attrs& attrs) {
  return {dequantize(quantize(inputs[0], attrs.as<Quantization>())).to(inputs[0].dtype())};
}

void pass_unless_clamped(Backward& b, const Tensor& code) {
  const auto& q = b.attrs().as<Quantization>();
  b.set(0, where(eq(clamp(code, q.min, q.max), code), b.grad(), 0));
}

void fake_quantize_backward(Backward& b) {
  const auto& q = b.attrs().as<Quantization>();
  pass_unless_clamped(b, round(b.input(0).detach().to(DType::f32) / q.scale) + q.zero_point);
}

constexpr Op fake_quantize_op{.name = "fake_quantize",
                              .decompose = compose_fake_quantize,
                              .backward = fake_quantize_backward,
                              .saves_inputs = bits(0),
                              .keeps_half = true};

/// The code of x before it is clamped, for the inputs (x, scale, zero_point).
Tensor unclamped_code(const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  return round(x.detach().to(DType::f32) / scale) + zero_point;
}

TensorList compose_fake_quantize_by(Inputs inputs, const Attrs& attrs) {
  const auto& q = attrs.as<Quantization>();
  const Tensor code = unclamped_code(where(isnan(inputs[0]), 0, inputs[0]), inputs[1], inputs[2]);
  return {((clamp(code, q.min, q.max) - inputs[2]) * inputs[1]).to(inputs[0].dtype())};
}

void fake_quantize_by_backward(Backward& b) {
  pass_unless_clamped(b, unclamped_code(b.input(0), b.input(1), b.input(2)));
}

constexpr Op fake_quantize_by_op{.name = "fake_quantize_by",
                                 .decompose = compose_fake_quantize_by,
                                 .backward = fake_quantize_by_backward,
                                 .saves_inputs = bits(0, 1, 2),
                                 .keeps_half = true};

void check_quantizable(const char* who, const Tensor& x, const Quantization& quantization) {
  require_dense_floats(who, x);
  check_quantization(who, quantization);
}

void check_activation(const char* who, const QTensor& q, const Quantization& out) {
  require_defined(who, q.codes());
  check_quantization(who, out);
}

/// Applies `activation` to the values of the 256 codes, and looks the results up.
template <class Activation>
QTensor through_table(const QTensor& q, const Quantization& out, const Activation& activation) {
  const QTensor all_codes(arange(-128, 128).to(DType::i8).to(q.codes().device()), q.quantization());
  const QTensor table = quantize(activation(dequantize(all_codes)), out);
  return {apply_op(map_codes_op, {q.codes(), table.codes()}), out};
}

double code_of(double value, const Quantization& q) {
  const auto x = static_cast<float>(value);
  const void* const in[] = {&x};
  int8_t code = 0;
  kernels::quantize_kernels().quantize(&code, in, 1, parameters_of(q).values);
  return code;
}

QTensor bounded_codes(const char* who, const QTensor& q, double low, double high, const Quantization& out) {
  check_activation(who, q, out);
  check_bounds(who, low, high);
  if (q.quantization().scale != out.scale || q.quantization().zero_point != out.zero_point) {
    return through_table(q, out, [&](const Tensor& x) { return relu6(x, low, high); });
  }
  // Quantizing keeps the order, so clamping values is clamping codes.
  return {apply_op(clamp_op, {q.codes()}, Parameters{code_of(low, out), code_of(high, out)}), out};
}

}  // namespace

void check_quantization(const char* who, const Quantization& q) {
  // Within these limits the value of every code is a finite f32, and quantizes to that code again.
  if (q.scale < FLT_MIN || q.scale > FLT_MAX / 256 || std::isnan(q.scale)) {
    fail(who, "the scale must be positive, from 1.2e-38 to 1.3e36, got {}", q.scale);
  }
  if (q.min < -128 || q.max > 127 || q.min > q.max) {
    fail(who, "needs -128 <= min <= max <= 127, got min {} and max {}", q.min, q.max);
  }
  if (q.zero_point < -128 || q.zero_point > 127) {
    fail(who, "the zero point must be from -128 to 127, got {}", q.zero_point);
  }
}

Tensor quantization_operand(const char* who, const Quantization& q) {
  check_quantization(who, q);
  Tensor operand = allocate_host({4}, DType::f32);
  std::ranges::transform(parameters_of(q).values, reinterpret_cast<float*>(impl(operand).data()),
                         [](double value) { return static_cast<float>(value); });
  impl(operand).storage->constant = true;
  return operand;
}

constexpr Op quantize_op =
    elementwise_op({.name = "quantize",
                    .check = check_conversion<DType::i8>,
                    .block = [](const Call&) { return kernels::quantize_kernels().quantize; },
                    .hides_nonfinite = true});
constexpr Op dequantize_op =
    elementwise_op({.name = "dequantize", .check = check_conversion<DType::f32>, .block = [](const Call&) {
                      return kernels::quantize_kernels().dequantize;
                    }});
constexpr Op quantize_by_op{
    .name = "quantize_by", .check = check_quantize_by, .choose = choose_quantize_by, .hides_nonfinite = true};
constexpr Op map_codes_op{.name = "map_codes",
                          .check = check_conversion<DType::i8>,
                          .choose = choose_map_codes,
                          .any_length = true};

const OpRegistration quantize_ops{&quantize_op,  &dequantize_op,    &quantize_by_op,
                                  &map_codes_op, &fake_quantize_op, &fake_quantize_by_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

QTensor::QTensor(const Tensor& codes, const Quantization& quantization)
    : codes_(codes), quantization_(quantization) {
  require_dense("QTensor", codes);
  if (codes.dtype() != DType::i8) fail("QTensor", "the codes must be i8, got {}", codes.dtype());
  check_quantization("QTensor", quantization);
}

QTensor quantize(const Tensor& x, const Quantization& quantization) {
  check_quantizable("quantize", x, quantization);
  return {apply_as(DType::f32, quantize_op, x, parameters_of(quantization)), quantization};
}

Tensor dequantize(const QTensor& q) {
  return apply_op(dequantize_op, {q.codes()}, parameters_of(q.quantization()));
}

Tensor fake_quantize(const Tensor& x, const Quantization& quantization) {
  check_quantizable("fake_quantize", x, quantization);
  return apply_op(fake_quantize_op, {x}, quantization);
}

Tensor fake_quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t min,
                     int64_t max) {
  const char* who = "fake_quantize";
  const Quantization bounds{.min = min, .max = max};
  check_quantizable(who, x, bounds);
  const auto operand = [&](const char* what, const Tensor& given) {
    require_dense(who, given);
    if (broadcast_shapes(who, x.shape(), given.shape()) != x.shape()) {
      fail(who, "a {} of shape {} does not broadcast to {}", what, given.shape(), x.shape());
    }
    return given.detach().to(DType::f32);
  };
  return apply_op(fake_quantize_by_op, {x, operand("scale", scale), operand("zero point", zero_point)},
                  bounds);
}

QTensor relu(const QTensor& q, const Quantization& out) { return bounded_codes("relu", q, 0, HUGE_VAL, out); }

QTensor relu6(const QTensor& q, double low, double high, const Quantization& out) {
  return bounded_codes("relu6", q, low, high, out);
}

QTensor leaky_relu(const QTensor& q, double slope, const Quantization& out) {
  check_activation("leaky_relu", q, out);
  return through_table(q, out, [&](const Tensor& x) { return leaky_relu(x, slope); });
}

QTensor prelu(const QTensor& q, const Tensor& slopes, const Quantization& out) {
  check_activation("prelu", q, out);
  require_defined("prelu", slopes);
  const auto activation = [&](const Tensor& x) { return prelu(x, slopes.detach()); };
  return slopes.numel() == 1 ? through_table(q, out, activation) : quantize(activation(dequantize(q)), out);
}

}  // namespace spool
