// The ops that are a loop around one formula of targets/formulas/, copies and fills, and the random ops.
#include "core/internal/random_state.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/random.hpp"
#include "targets/c/emitter.hpp"
#include "targets/formulas/elementwise_ops.hpp"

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
#define SPOOL_ADD_FORMULA(name, inputs, parameters) kernels.push_back(formula_kernel(name##_op, parameters));
  SPOOL_FORMULAS_OF_ANY_DTYPE(SPOOL_ADD_FORMULA)
  SPOOL_FORMULAS_OF_REALS(SPOOL_ADD_FORMULA)
#undef SPOOL_ADD_FORMULA
  return kernels;
}

}  // namespace spool::detail::c
