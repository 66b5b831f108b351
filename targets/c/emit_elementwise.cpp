// The ops that are a loop around formulas of targets/formulas/, copies and fills, and the random ops.
#include "compiler/internal/fused.hpp"
#include "core/internal/random_state.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/random.hpp"
#include "targets/c/emitter.hpp"
#include "targets/formulas/elementwise_ops.hpp"

namespace spool::detail::c {
namespace {

#define SPOOL_ROW(name, inputs, parameters) {&name##_op, parameters},
const std::map<const Op*, size_t>& parameter_counts() {
  static const std::map<const Op*, size_t> counts{SPOOL_FORMULAS_OF_ANY_DTYPE(
      SPOOL_ROW) SPOOL_FORMULAS_OF_REALS(SPOOL_ROW) SPOOL_FORMULAS_OF_F32(SPOOL_ROW)};
  return counts;
}
#undef SPOOL_ROW

/// An element of the instruction's result, from those of its inputs.
std::string formula(Emitter& emitter, const Instruction& instruction, std::vector<std::string> x) {
  const DType to = instruction.results[0].type.dtype;
  if (instruction.op == &fill_op)
    return literal(reinterpret_cast<const std::byte*>(&instruction.attrs.as<FillAttrs>().element), to);
  const DType from = instruction.inputs.back().type.dtype;
  if (instruction.op == &copy_op) {
    if (from == to) return x[0];
    if (to == DType::boolean) return x[0] + " != 0";
    const bool saturates = is_floating(from) && !is_floating(to);
    return fmt::format("({}){}", type_of(to),
                       saturates ? emitter.invocation(typed("to_integer", from), x) : x[0]);
  }
  if (instruction.op == &quantize_op) {
    const auto& q = parameters_of(instruction.attrs).values;
    return emitter.invocation("code_of", x, literal(q[0], from), literal(q[1], DType::i32),
                              literal(q[2], DType::i32), literal(q[3], DType::i32));
  }
  const DType dtype = instruction.op == &dequantize_op ? DType::f32 : from;
  for (size_t i = 0; i < parameter_counts().at(instruction.op); ++i)
    x.push_back(literal(parameters_of(instruction.attrs).values[i], dtype));
  return emitter.invocation(typed(instruction.op->name, dtype), x);
}

/// One loop, in which each step's element is a variable.
void emit_steps(Emitter& emitter, const Instruction& instruction, const Chain& chain) {
  const Shape& shape = instruction.results[0].type.shape;
  std::vector<Value> operands = instruction.inputs;
  operands.insert(operands.end(), instruction.results.begin(), instruction.results.end());
  std::vector<Shape> strides(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) strides[i] = broadcast_strides(operands[i].type, shape);
  emitter.loops(shape, strides, [&](const Emitter::Indices& at) {
    std::vector<std::string> slots(chain.slot_count);
    for (size_t i = 0; i < operands.size(); ++i) slots[i] = emitter.element(operands[i], at[i]);
    const auto value_of = [&](const Chain::Step& step) {
      std::vector<std::string> x(step.instruction.inputs.size());
      for (size_t i = 0; i < x.size(); ++i) x[i] = slots[step.inputs[i]];
      return formula(emitter, step.instruction, x);
    };
    for (const Chain::Step& step : std::span(chain.steps).first(chain.steps.size() - 1)) {
      const DType dtype = step.instruction.results[0].type.dtype;
      const std::string name = fmt::format("v{}", step.result);
      // An int8 model has the host's bits, so no compiler may fuse one step's product with the next one's
      // sum.
      const char* qualifier = emitter.has_int8() && is_floating(dtype) ? "const volatile" : "const";
      emitter.declare(fmt::format("{} {} {} = {}", qualifier, type_of(dtype), name, value_of(step)));
      const std::string stored = std::exchange(slots[step.result], name);
      if (!stored.empty()) emitter.line(fmt::format("{} = {};", stored, name));
    }
    return fmt::format("{} = {};", slots[chain.steps.back().result], value_of(chain.steps.back()));
  });
}

void emit_chain(Emitter& emitter, const Instruction& instruction) {
  emit_steps(emitter, instruction, Chain::of(instruction.attrs));
}

void emit_elementwise(Emitter& emitter, const Instruction& instruction) {
  const size_t inputs = instruction.inputs.size();
  emit_steps(emitter, instruction, {{{instruction, {0, 1, 2, 3}, static_cast<uint8_t>(inputs)}}, inputs + 1});
}

/// Copies the runs that are contiguous on both sides, as those of cat and padding are, if they repay a call.
bool copies_runs(Emitter& emitter, const Value& to, const Value& from) {
  if (to.type.dtype != from.type.dtype || to.buffer == from.buffer) return false;
  Shape outer = to.type.shape;
  const Shape steps = broadcast_strides(from.type, outer);
  int64_t run = 1;
  for (int64_t dim = outer.rank() - 1; dim >= 0; --dim) {
    if (outer[dim] > 1 && (steps[dim] != run || to.type.strides[dim] != run)) break;
    run *= std::exchange(outer[dim], 1);
  }
  if (run < 8) return false;
  emitter.loops(outer, {to.type.strides, steps}, [&](const Emitter::Indices& at) {
    return fmt::format("memcpy({}, {}, {} * {});", emitter.pointer(to, at[0]), emitter.pointer(from, at[1]),
                       run, element_bytes(to));
  });
  return true;
}

void emit_copy(Emitter& emitter, const Instruction& instruction) {
  const Operand& from = instruction.inputs[0].type;
  const Operand& to = instruction.results[0].type;
  const bool is_plain = from.dtype == to.dtype && from.contiguous && to.contiguous && from.numel == to.numel;
  // One element is assigned, but not to itself, which compilers warn of.
  if (is_plain && (to.numel > 1 || emitter.starts_alike(instruction.results[0], instruction.inputs[0])))
    return emitter.copy(instruction.results[0], instruction.inputs[0]);
  if (!copies_runs(emitter, instruction.results[0], instruction.inputs[0]))
    emit_elementwise(emitter, instruction);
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

CKernels elementwise_kernels() {
  CKernels kernels{{&copy_op, emit_copy},         {&fill_op, emit_elementwise},
                   {&next_key_op, emit_next_key}, {&rand_op, emit_random},
                   {&randn_op, emit_random},      {&randint_op, emit_random},
                   {&dropout_op, emit_dropout},   {&elementwise_chain_op, emit_chain}};
  for (const auto& row : parameter_counts()) kernels[row.first] = emit_elementwise;
  return kernels;
}

}  // namespace spool::detail::c
