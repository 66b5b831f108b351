// Elementwise ops, copies and fills. One kernel for each of f32, f64 and the integers picks the op's formula
// at run time, which keeps the build short.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/internal/dtypes.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/compare.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/math.hpp"
#include "ops/internal/quantize.hpp"
#include "targets/cuda/kernels/elements.cuh"

// Each op with the arguments of its formula: the inputs are a, b and c, and the Parameters p, q, r and s.
// clang-format off
#define SPOOL_FORMULAS_OF_ANY_DTYPE(X) \
  X(add, a, b) X(sub, a, b) X(mul, a, b) X(maximum, a, b) X(minimum, a, b) X(clamp, a, p, q) X(pow, a, b) \
  X(floor_divide, a, b) X(remainder, a, b) X(lt, a, b) X(le, a, b) X(eq, a, b) X(ne, a, b) X(where, a != 0, b, c)
#define SPOOL_FORMULAS_OF_REALS(X) \
  X(div, a, b) X(affine, a, p, q) X(div_number, a, p) X(reciprocal, a, p) X(lerp, a, b, c) \
  X(abs, a) X(sign, a) X(floor, a) X(round, a) X(exp, a) X(expm1, a) X(log, a) X(log1p, a) X(sqrt, a) \
  X(rsqrt, a) X(sin, a) X(cos, a) X(erf, a) \
  X(tanh, a) X(tanh_backward, a, b) X(sigmoid, a) X(sigmoid_backward, a, b) \
  X(relu, a) X(relu_backward, a, b) X(leaky_relu, a, p) X(leaky_relu_backward, a, b, p) \
  X(hardtanh, a, p, q) X(hardtanh_backward, a, b, p, q) \
  X(prelu, a, b) X(prelu_backward, a, b, c) X(prelu_slopes_backward, a, b, c) \
  X(gelu, a) X(gelu_backward, a, b) X(gelu_tanh, a) X(gelu_tanh_backward, a, b) X(silu, a) X(silu_backward, a, b) \
  X(hardswish, a) X(hardswish_backward, a, b) X(elu, a, p) X(elu_backward, a, b, p) \
  X(softplus, a, p, q) X(softplus_backward, a, b, p, q)
#define SPOOL_FORMULAS_OF_F32(X) X(quantize, a, p, q, r, s) X(dequantize, static_cast<int8_t>(a), p, q)
#define SPOOL_ALL_FORMULAS(X) SPOOL_FORMULAS_OF_ANY_DTYPE(X) SPOOL_FORMULAS_OF_REALS(X) SPOOL_FORMULAS_OF_F32(X)
#define SPOOL_CASE_F32(name, ...) case Formula::name: return formulas::name##_f32(__VA_ARGS__);
#define SPOOL_CASE_F64(name, ...) case Formula::name: return formulas::name##_f64(__VA_ARGS__);
#define SPOOL_CASE_I64(name, ...) case Formula::name: return formulas::name##_i64(__VA_ARGS__);
// clang-format on

namespace spool::detail::gpu {
namespace {

#define SPOOL_NAME(name, ...) name,
enum class Formula { copy, SPOOL_ALL_FORMULAS(SPOOL_NAME) };
#define SPOOL_ADDRESS(name, ...) &name##_op,
/// In the order of Formula.
constexpr const Op* formula_ops[] = {&copy_op, SPOOL_ALL_FORMULAS(SPOOL_ADDRESS)};

/// A narrower integer is the low bits of the i64 result.
template <class T>
SPOOL_NOT_INLINED SPOOL_DEVICE T evaluate(Formula formula, T a, T b, T c, T p, T q, [[maybe_unused]] T r,
                                          [[maybe_unused]] T s) {
  // clang-format off
  if constexpr (std::is_same_v<T, float>) {
    switch (formula) { SPOOL_ALL_FORMULAS(SPOOL_CASE_F32) default: break; }
  } else if constexpr (std::is_same_v<T, double>) {
    switch (formula) { SPOOL_FORMULAS_OF_ANY_DTYPE(SPOOL_CASE_F64) SPOOL_FORMULAS_OF_REALS(SPOOL_CASE_F64) default: break; }
  } else {
    switch (formula) { SPOOL_FORMULAS_OF_ANY_DTYPE(SPOOL_CASE_I64) default: break; }
  }
  // clang-format on
  return a;
}

struct Mapping {
  Formula formula;
  int input_count;
  bool adds_first;
  Elements inputs[3];
  Elements result;
  Walk walk;  ///< Of the inputs, and last of the result.
  Parameters parameters;
};

template <class T>
struct MapKernel {
  explicit MapKernel(const Mapping& given) : mapping(given) {
    for (int i = 0; i < 4; ++i)
      convert(&given.parameters.values[i], DType::f64, &parameters[i], dtype_of<T>(), 1);
  }
  SPOOL_DEVICE void operator()(int64_t i) const {
    const Walk::Offsets at = mapping.walk(i);
    const T a = mapping.inputs[0].get<T>(at.of[0]);
    const T b = mapping.input_count > 1 ? mapping.inputs[1].get<T>(at.of[1]) : 0;
    const T c = mapping.input_count > 2 ? mapping.inputs[2].get<T>(at.of[2]) : 0;
    mapping.result.set(at.of[3], evaluate<T>(mapping.formula, mapping.adds_first ? a + b : a, b, c,
                                             parameters[0], parameters[1], parameters[2], parameters[3]));
  }
  Mapping mapping;
  T parameters[4] = {};
};

/// As on the CPU, f16 and bf16 are converted by way of f32.
void copy_halves(const LaunchMode& mode, int64_t count, const Mapping& mapping) {
  const Elements from = mapping.inputs[0];
  const Elements to = mapping.result;
  const Walk walk = mapping.walk;
  for_each(mode, count, [=] SPOOL_DEVICE(int64_t i) {
    const Walk::Offsets at = walk(i);
    const float value = from.dtype == DType::f16    ? __half2float(from.at<__half>(at.of[0]))
                        : from.dtype == DType::bf16 ? __bfloat162float(from.at<__nv_bfloat16>(at.of[0]))
                                                    : from.get<float>(at.of[0]);
    if (to.dtype == DType::f16) {
      to.at<__half>(at.of[3]) = __float2half_rn(value);
    } else if (to.dtype == DType::bf16) {
      to.at<__nv_bfloat16>(at.of[3]) = __float2bfloat16_rn(value);
    } else {
      to.set(at.of[3], value);
    }
  });
}

void run_elementwise(Job& job) {
  const Call& call = job.call;
  Strided inputs[3];
  for (size_t i = 0; i < call.inputs.size(); ++i) inputs[i] = {job.input(i), call.in(i)};
  Parameters parameters;
  const std::span<const std::byte> settings = call.attrs.bytes();
  std::memcpy(parameters.values, settings.data(), std::min(settings.size(), sizeof(parameters)));
  map_elements(job, call.op, parameters, {inputs, call.inputs.size()}, {job.result(), call.out()});
}

void run_fill(Job& job) {
  fill_with(job, result_of(job), job.call.out().numel, job.call.attrs.as<FillAttrs>().element);
}

void run_map_codes(Job& job) {
  const int8_t* codes = job.in<int8_t>(0);
  const int8_t* table = job.in<int8_t>(1);
  int8_t* out = job.out<int8_t>();
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) { out[i] = table[codes[i] + 128]; });
}

void add_elementwise_kernels(KernelTable& table) {
  for (const Op* op : formula_ops) table.emplace_back(op, run_elementwise);
  table.insert(table.end(), {{&fill_op, run_fill}, {&map_codes_op, run_map_codes}});
}

}  // namespace

void map_elements(const LaunchMode& mode, const Op& op, const Parameters& parameters,
                  std::span<const Strided> inputs, const Strided& result, bool adds_first) {
  const auto* known = std::find(std::begin(formula_ops), std::end(formula_ops), &op);
  if (known == std::end(formula_ops)) refuse_op(op);
  const Shape& shape = result.type.shape;
  const Strided &a = inputs[0], &b = inputs[inputs.size() > 1 ? 1 : 0], &last = inputs.back();
  const auto strides = [&](const Strided& x) { return broadcast_strides(x.type, shape); };
  const auto elements = [](const Strided& x) { return elements_at(x.data, x.type.dtype); };
  const Mapping mapping{static_cast<Formula>(known - formula_ops),
                        static_cast<int>(inputs.size()),
                        adds_first,
                        {elements(a), elements(b), elements(last)},
                        elements(result),
                        Walk(shape, {strides(a), strides(b), strides(last), result.type.strides}),
                        parameters};
  const int64_t count = result.type.numel;
  const DType dtype = &op == &dequantize_op ? DType::f32 : last.type.dtype;
  if (is_half(dtype) || is_half(result.type.dtype)) {
    if (&op != &copy_op) refuse_op(op);
    copy_halves(mode, count, mapping);
  } else if (dtype == DType::f32) {
    for_each(mode, count, MapKernel<float>(mapping));
  } else if (dtype == DType::f64) {
    for_each(mode, count, MapKernel<double>(mapping));
  } else {
    for_each(mode, count, MapKernel<int64_t>(mapping));
  }
}

void fill_with(const LaunchMode& mode, const Elements& elements, int64_t count, uint64_t bits) {
  for_each(mode, count, [=] SPOOL_DEVICE(int64_t i) { elements.set_bits(i, bits); });
}

}  // namespace spool::detail::gpu
