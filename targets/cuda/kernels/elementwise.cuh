// Elementwise ops and their chains, copies and fills. One kernel for each of f32, f64 and the integers picks
// the op's formula at run time, which keeps the build short.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <numeric>

#include "compiler/internal/fused.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/copy.hpp"
#include "targets/cuda/kernels/elements.cuh"
#include "targets/formulas/elementwise_ops.hpp"

// clang-format off
#define SPOOL_ALL_FORMULAS(X) SPOOL_FORMULAS_OF_ANY_DTYPE(X) SPOOL_FORMULAS_OF_REALS(X) SPOOL_FORMULAS_OF_F32(X)
#define SPOOL_INPUTS_1 a
#define SPOOL_INPUTS_2 a, b
#define SPOOL_INPUTS_3 a, b, c
#define SPOOL_PARAMETERS_0
#define SPOOL_PARAMETERS_1 , p
#define SPOOL_PARAMETERS_2 , p, q
#define SPOOL_PARAMETERS_3 , p, q, r
#define SPOOL_PARAMETERS_4 , p, q, r, s
#define SPOOL_CASE(name, dtype, n, k) case Formula::name: return formulas::name##_##dtype(SPOOL_INPUTS_##n SPOOL_PARAMETERS_##k);
#define SPOOL_CASE_F32(name, n, k) SPOOL_CASE(name, f32, n, k)
#define SPOOL_CASE_F64(name, n, k) SPOOL_CASE(name, f64, n, k)
#define SPOOL_CASE_I64(name, n, k) SPOOL_CASE(name, i64, n, k)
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

template <int most_operands>
WalkOf<most_operands> walk_over(const std::vector<Strided>& operands) {
  const Shape& shape = operands.back().type.shape;
  std::vector<Shape> strides;
  for (const Strided& x : operands) strides.push_back(broadcast_strides(x.type, shape));
  return {shape, strides};
}

/// A thread takes one element through all steps. The loops are unrolled so that only `slots` is indexed at
/// run time, and lies in local memory.
template <class T, int most_slots>
struct MapKernel {
  struct Step {
    Formula formula;
    uint8_t a, b, c, result;
    T p[4];
  };
  MapKernel(const std::vector<Strided>& given, size_t inputs, const std::vector<MapStep>& work)
      : walk(walk_over<most_slots>(given)), input_count(static_cast<int>(inputs)) {
    for (const Strided& x : given) operands[operand_count++] = elements_at(x.data, x.type.dtype);
    for (const auto& [op, parameters, in, result] : work) {
      const auto formula = std::find(std::begin(formula_ops), std::end(formula_ops), op) - formula_ops;
      steps[step_count] = {static_cast<Formula>(formula), in[0], in[1], in[2], result, {}};
      convert(parameters.values, DType::f64, steps[step_count++].p, dtype_of<T>(), 4);
    }
  }
  SPOOL_DEVICE void operator()(int64_t i) const {
    const auto at = walk(i);
    T slots[most_slots];
    SPOOL_UNROLL
    for (int k = 0; k < most_slots; ++k) {
      if (k < input_count) slots[k] = operands[k].template get<T>(at.of[k]);
    }
    SPOOL_UNROLL
    for (int k = 0; k < most_slots && k < step_count; ++k) {
      const Step s = steps[k];
      slots[s.result] =
          evaluate(s.formula, slots[s.a], slots[s.b], slots[s.c], s.p[0], s.p[1], s.p[2], s.p[3]);
    }
    SPOOL_UNROLL
    for (int k = 0; k < most_slots; ++k) {
      if (k >= input_count && k < operand_count) operands[k].set(at.of[k], slots[k]);
    }
  }
  WalkOf<most_slots> walk;
  int input_count, operand_count = 0, step_count = 0;
  Elements operands[most_slots] = {};
  Step steps[most_slots] = {};
};

/// As on the CPU, f16 and bf16 are converted by way of f32.
void copy_halves(const LaunchMode& mode, const std::vector<Strided>& operands) {
  const Elements from = elements_at(operands[0].data, operands[0].type.dtype);
  const Elements to = elements_at(operands[1].data, operands[1].type.dtype);
  const WalkOf<2> walk = walk_over<2>(operands);
  for_each(mode, operands[1].type.numel, [=] SPOOL_DEVICE(int64_t i) {
    const auto at = walk(i);
    const float value = from.dtype == DType::f16    ? __half2float(from.at<__half>(at.of[0]))
                        : from.dtype == DType::bf16 ? __bfloat162float(from.at<__nv_bfloat16>(at.of[0]))
                                                    : from.get<float>(at.of[0]);
    if (to.dtype == DType::f16) {
      to.at<__half>(at.of[1]) = __float2half_rn(value);
    } else if (to.dtype == DType::bf16) {
      to.at<__nv_bfloat16>(at.of[1]) = __float2bfloat16_rn(value);
    } else {
      to.set(at.of[1], value);
    }
  });
}

void run_elementwise(Job& job) {
  const Call& call = job.call;
  std::vector<Strided> operands;
  for (size_t i = 0; i < call.inputs.size(); ++i) operands.push_back({job.input(i), call.in(i)});
  for (size_t i = 0; i < call.results.size(); ++i) operands.push_back({job.result(i), call.out(i)});
  std::vector<MapStep> steps;
  if (&call.op == &elementwise_chain_op) {
    for (const auto& [member, inputs, result] : Chain::of(call.attrs).steps)
      steps.push_back({member.op, parameters_of(member.attrs), inputs, result});
  } else {
    steps.push_back({&call.op, parameters_of(call.attrs), {}, static_cast<uint8_t>(call.inputs.size())});
    for (uint8_t i = 0; i < steps[0].result; ++i) steps[0].inputs.at(i) = i;
  }
  map_elements(job, operands, call.inputs.size(), steps);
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

#define SPOOL_ROW(name, ...) {&name##_op, run_elementwise},
constexpr KernelRow elementwise_kernels[] = {{&fill_op, run_fill},
                                             {&map_codes_op, run_map_codes},
                                             {&copy_op, run_elementwise},
                                             {&elementwise_chain_op, run_elementwise},
                                             SPOOL_ALL_FORMULAS(SPOOL_ROW)};

}  // namespace

void map_elements(const LaunchMode& mode, const std::vector<Strided>& operands, size_t input_count,
                  const std::vector<MapStep>& steps) {
  constexpr int few_slots = 4;  // enough for any one op, whose launch then carries a short argument
  const Op& op = *steps[0].op;
  const int64_t count = operands.back().type.numel;
  const DType dtype =
      steps.size() > 1 || &op == &dequantize_op ? DType::f32 : operands[input_count - 1].type.dtype;
  if (is_half(dtype) || is_half(operands.back().type.dtype)) {
    if (&op != &copy_op) refuse_op(op);
    copy_halves(mode, operands);
  } else if (input_count + steps.size() > few_slots) {
    for_each(mode, count, MapKernel<float, Chain::most_slots>(operands, input_count, steps));
  } else if (dtype == DType::f32) {
    for_each(mode, count, MapKernel<float, few_slots>(operands, input_count, steps));
  } else if (dtype == DType::f64) {
    for_each(mode, count, MapKernel<double, few_slots>(operands, input_count, steps));
  } else {
    for_each(mode, count, MapKernel<int64_t, few_slots>(operands, input_count, steps));
  }
}

void fill_with(const LaunchMode& mode, const Elements& elements, int64_t count, uint64_t bits) {
  for_each(mode, count, [=] SPOOL_DEVICE(int64_t i) { elements.set_bits(i, bits); });
}

}  // namespace spool::detail::gpu
