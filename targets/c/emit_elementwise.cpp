// The ops that are a loop around one formula of targets/formulas/, copies and fills, and the random ops.
#include "core/internal/random_state.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/compare.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/math.hpp"
#include "ops/internal/random.hpp"
#include "targets/c/emitter.hpp"

namespace spool::detail::c {
namespace {

/// Stores `formula(the inputs' elements)` in each element of the result. The inputs broadcast.
void emit_elementwise(Emitter& emitter, const Instruction& instruction,
                      const std::function<std::string(std::vector<std::string>)>& formula) {
  const Value& out = instruction.results[0];
  std::vector<Shape> strides;
  strides.reserve(instruction.inputs.size() + 1);
  for (const Value& in : instruction.inputs) strides.push_back(broadcast_strides(in.type, out.type.shape));
  strides.push_back(out.type.strides);
  emitter.loops(out.type.shape, strides, [&](const Emitter::Indices& at) {
    std::vector<std::string> elements(instruction.inputs.size());
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = emitter.element(instruction.inputs[i], at[i]);
    return fmt::format("{} = {};", emitter.element(out, at.back()), formula(std::move(elements)));
  });
}

void emit_copy(Emitter& emitter, const Instruction& instruction) {
  const Operand& from = instruction.inputs[0].type;
  const Operand& to = instruction.results[0].type;
  const bool is_plain = from.dtype == to.dtype && from.contiguous && to.contiguous && from.numel == to.numel;
  // One element is assigned, but not to itself, which compilers warn of.
  if (is_plain && (to.numel > 1 || emitter.starts_alike(instruction.results[0], instruction.inputs[0])))
    return emitter.copy(instruction.results[0], instruction.inputs[0]);
  emit_elementwise(emitter, instruction, [&](const std::vector<std::string>& x) {
    if (from.dtype == to.dtype) return x[0];
    if (to.dtype == DType::boolean) return x[0] + " != 0";
    const bool saturates = is_floating(from.dtype) && !is_floating(to.dtype);
    return fmt::format("({}){}", type_of(to.dtype),
                       saturates ? emitter.invocation(typed("to_integer", from.dtype), x[0]) : x[0]);
  });
}

void emit_fill(Emitter& emitter, const Instruction& instruction) {
  const auto* element = reinterpret_cast<const std::byte*>(&instruction.attrs.as<FillAttrs>().element);
  emit_elementwise(emitter, instruction, [&](const auto& /*inputs*/) {
    return literal(element, instruction.results[0].type.dtype);
  });
}

void emit_next_key(Emitter& emitter, const Instruction& instruction) {
  emitter.copy(instruction.results[1], instruction.results[0]);
  emitter.line(emitter.element(instruction.results[0], "1") + " += 1;");
}

/// `value(i)` gives element i of the result, from the variable `stream`.
void emit_draws(Emitter& emitter, const Instruction& instruction,
                const std::function<std::string(const std::string&)>& value) {
  const Value& out = instruction.results[0];
  emitter.declare("const uint64_t stream = " +
                  emitter.invocation("random_stream", instruction.inputs.back()));
  emitter.loops({out.type.numel}, {{1}}, [&](const Emitter::Indices& at) {
    return fmt::format("{} = {};", emitter.element(out, at[0]), value(at[0].empty() ? "0" : at[0]));
  });
}

void emit_random(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<RandomAttrs>();
  const std::string name = typed(instruction.op->name, instruction.results[0].type.dtype);
  emit_draws(emitter, instruction, [&](const std::string& i) {
    if (instruction.op != &randint_op) return emitter.invocation(name, "stream", i);
    return emitter.invocation(name, "stream", i, attrs.low, fmt::format("{}U", attrs.range));
  });
}

void emit_dropout(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<DropoutAttrs>();
  const Value& x = instruction.inputs[0];
  emit_draws(emitter, instruction, [&](const std::string& i) {
    return emitter.invocation(typed("dropout", x.type.dtype), emitter.element(x, i), "stream", i,
                              attrs.threshold, literal(attrs.scale, x.type.dtype));
  });
}

}  // namespace

CKernel formula_kernel(const Op& op, size_t parameter_count, std::optional<DType> fixed_dtype) {
  return {&op, [=](Emitter& emitter, const Instruction& instruction) {
            const DType dtype = fixed_dtype.value_or(instruction.inputs.back().type.dtype);
            emit_elementwise(emitter, instruction, [&](std::vector<std::string> arguments) {
              for (size_t i = 0; i < parameter_count; ++i)
                arguments.push_back(literal(instruction.attrs.as<Parameters>().values[i], dtype));
              return emitter.invocation(typed(instruction.op->name, dtype), arguments);
            });
          }};
}

CKernels elementwise_kernels() {
  CKernels kernels{{&copy_op, emit_copy},      {&fill_op, emit_fill},    {&next_key_op, emit_next_key},
                   {&rand_op, emit_random},    {&randn_op, emit_random}, {&randint_op, emit_random},
                   {&dropout_op, emit_dropout}};
  const auto add_formulas = [&](size_t parameter_count, std::initializer_list<const Op*> ops) {
    for (const Op* op : ops) kernels.push_back(formula_kernel(*op, parameter_count));
  };
  add_formulas(0, {&add_op, &sub_op, &mul_op, &div_op, &lerp_op, &maximum_op, &minimum_op, &pow_op});
  add_formulas(0, {&floor_divide_op, &remainder_op, &abs_op, &sign_op, &floor_op, &round_op});
  add_formulas(0, {&lt_op, &le_op, &eq_op, &ne_op, &where_op});
  add_formulas(0, {&exp_op, &expm1_op, &log_op, &log1p_op, &sqrt_op, &rsqrt_op, &sin_op, &cos_op, &erf_op});
  add_formulas(0, {&tanh_op, &tanh_backward_op, &sigmoid_op, &sigmoid_backward_op});
  add_formulas(0, {&relu_op, &relu_backward_op, &prelu_op, &prelu_backward_op, &prelu_slopes_backward_op});
  add_formulas(0, {&gelu_op, &gelu_backward_op, &gelu_tanh_op, &gelu_tanh_backward_op});
  add_formulas(0, {&silu_op, &silu_backward_op, &hardswish_op, &hardswish_backward_op});
  add_formulas(1, {&div_number_op, &reciprocal_op});
  add_formulas(1, {&leaky_relu_op, &leaky_relu_backward_op, &elu_op, &elu_backward_op});
  add_formulas(2, {&affine_op, &clamp_op, &hardtanh_op, &hardtanh_backward_op});
  add_formulas(2, {&softplus_op, &softplus_backward_op});
  return kernels;
}

}  // namespace spool::detail::c
