// The int8 ops, but for the products, which are in int8/.
#include <algorithm>

#include "ops/internal/int8.hpp"
#include "ops/internal/quantize.hpp"
#include "targets/c/int8/int8.hpp"

namespace spool::detail::c {
namespace {

/// `formula` gives an element of the result from those of the first `count` inputs, whatever their strides.
void for_each_code(Emitter& emitter, const Instruction& instruction, size_t count,
                   const std::function<std::string(const std::vector<std::string>&)>& formula) {
  const Value& out = instruction.results[0];
  std::vector<Shape> strides(count + 1, out.type.strides);
  for (size_t i = 0; i < count; ++i) strides[i] = instruction.inputs[i].type.strides;
  emitter.loops(out.type.shape, strides, [&](const Emitter::Indices& at) {
    std::vector<std::string> x(count);
    for (size_t i = 0; i < count; ++i) x[i] = emitter.element(instruction.inputs[i], at[i]);
    return fmt::format("{} = {};", emitter.element(out, at[count]), formula(x));
  });
}

/// The address of frozen settings is a literal, so that the compiler reads them.
Argument int8_settings(Emitter& emitter, const Value& settings) {
  const Argument argument = emitter.reads(settings);
  return {emitter.frozen<int32_t>(settings) != nullptr ? "" : argument.type, argument.text};
}

void emit_map_codes(Emitter& emitter, const Instruction& instruction) {
  for_each_code(emitter, instruction, 1, [&](const std::vector<std::string>& x) {
    return emitter.element(instruction.inputs[1], "128 + " + x[0]);
  });
}

void emit_quantize_by(Emitter& emitter, const Instruction& instruction) {
  const std::optional<Quantization> q = frozen_quantization(emitter, instruction.inputs[1]);
  for_each_code(emitter, instruction, 1, [&](const std::vector<std::string>& x) {
    if (!q) return emitter.invocation("code_in", x, instruction.inputs[1]);
    return emitter.invocation("code_of", x, literal(q->scale, DType::f32), q->zero_point, q->min, q->max);
  });
}

void emit_int8_add(Emitter& emitter, const Instruction& instruction) {
  const Value &a = instruction.inputs[0], &b = instruction.inputs[1], &out = instruction.results[0];
  if (a.type.contiguous && b.type.contiguous && out.type.contiguous) {
    const std::vector arguments{emitter.reads(a), emitter.reads(b),
                                int8_settings(emitter, instruction.inputs[2]), emitter.writes(out)};
    return emitter.line(emitter.specialized("int8_add", "int8_length", literal(out.type.numel), arguments) +
                        ";");
  }
  for_each_code(emitter, instruction, 2, [&](const std::vector<std::string>& x) {
    return emitter.invocation("added_code", x, instruction.inputs[2]);
  });
}

void emit_int8_pool(Emitter& emitter, const Instruction& instruction) {
  const Value &x = instruction.inputs[0], &out = instruction.results[0];
  const std::string fields = fmt::format(".pool = {{{}}}, .batch = {}, .channels = {}, .in = {}, .out = {}",
                                         pool_fields(instruction), x.type.shape[0], x.type.shape[1],
                                         Int8Steps::of(x.type).text(), Int8Steps::of(out.type).text());
  const std::vector arguments{emitter.reads(x), Argument{"", instruction.op == &int8_avg_pool_op ? "1" : "0"},
                              int8_settings(emitter, input(instruction, 1)), emitter.writes(out)};
  emitter.line(emitter.specialized("int8_pool", "int8_pool_shape", fields, arguments) + ";");
}

}  // namespace

CKernels quant_kernels() {
  return {{&map_codes_op, emit_map_codes},       {&quantize_by_op, emit_quantize_by},
          {&int8_linear_op, emit_int8_product},  {&int8_conv_op, emit_int8_product},
          {&fixed_linear_op, emit_int8_product}, {&fixed_conv_op, emit_int8_product},
          {&int8_add_op, emit_int8_add},         {&int8_max_pool_op, emit_int8_pool},
          {&int8_avg_pool_op, emit_int8_pool}};
}

}  // namespace spool::detail::c
