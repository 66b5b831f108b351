// Elementwise ops and their chains, copies and fills. One kernel for each of f32, f64 and the integers picks
// the op's formula at run time, which keeps the build short.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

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

Formula formula_of(const Op& op) {
  const auto* known = std::find(std::begin(formula_ops), std::end(formula_ops), &op);
  if (known == std::end(formula_ops)) refuse_op(op);
  return static_cast<Formula>(known - formula_ops);
}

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
    convert(given.parameters.values, DType::f64, parameters, dtype_of<T>(), 4);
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
  map_elements(job, call.op, parameters_of(call.attrs), {inputs, call.inputs.size()},
               {job.result(), call.out()});
}

/// A thread takes one element through all steps. The loops are unrolled so that only `slots` is indexed at
/// run time, and lies in local memory.
struct ChainKernel {
  static constexpr int most_slots = Chain::most_slots;
  struct Step {
    Formula formula;
    uint8_t a, b, c, result;
    float p[4];
  };
  SPOOL_DEVICE void operator()(int64_t i) const {
    const auto at = walk(i);
    float slots[most_slots];
    SPOOL_UNROLL
    for (int k = 0; k < most_slots; ++k) {
      if (k < input_count) slots[k] = operands[k].get<float>(at.of[k]);
    }
    SPOOL_UNROLL
    for (int k = 0; k < most_slots; ++k) {
      if (k == step_count) break;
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
  int input_count = 0, operand_count = 0, step_count = 0;
  Elements operands[most_slots] = {};
  Step steps[most_slots] = {};
};

void run_chain(Job& job) {
  const Call& call = job.call;
  std::vector<Shape> strides;
  for (const Operand* input : call.inputs) strides.push_back(broadcast_strides(*input, call.out().shape));
  for (const Operand* result : call.results) strides.push_back(result->strides);
  ChainKernel kernel{{call.out().shape, std::span<const Shape>(strides)},
                     static_cast<int>(call.inputs.size())};
  for (size_t i = 0; i < call.inputs.size(); ++i) kernel.operands[kernel.operand_count++] = input_of(job, i);
  for (size_t i = 0; i < call.results.size(); ++i)
    kernel.operands[kernel.operand_count++] = result_of(job, i);
  for (const auto& [member, in, result] : Chain::of(call.attrs).steps) {
    ChainKernel::Step& step = kernel.steps[kernel.step_count++];
    step = {formula_of(*member.op), in[0], in[1], in[2], result, {}};
    convert(parameters_of(member.attrs).values, DType::f64, step.p, DType::f32, 4);
  }
  for_each(job, call.out().numel, kernel);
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
  table.insert(table.end(),
               {{&elementwise_chain_op, run_chain}, {&fill_op, run_fill}, {&map_codes_op, run_map_codes}});
}

}  // namespace

void map_elements(const LaunchMode& mode, const Op& op, const Parameters& parameters,
                  std::span<const Strided> inputs, const Strided& result, bool adds_first) {
  const Shape& shape = result.type.shape;
  const Strided &a = inputs[0], &b = inputs[inputs.size() > 1 ? 1 : 0], &last = inputs.back();
  const auto strides = [&](const Strided& x) { return broadcast_strides(x.type, shape); };
  const auto elements = [](const Strided& x) { return elements_at(x.data, x.type.dtype); };
  const Mapping mapping{
      formula_of(op),   static_cast<int>(inputs.size()),
      adds_first,       {elements(a), elements(b), elements(last)},
      elements(result), Walk(shape, {strides(a), strides(b), strides(last), result.type.strides}),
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
