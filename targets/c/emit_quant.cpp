// The int8 ops.
#include "ops/internal/int8.hpp"
#include "ops/internal/quantize.hpp"
#include "targets/c/emitter.hpp"

namespace spool::detail::c {
namespace {

void emit_map_codes(Emitter& emitter, const Instruction& instruction) {
  const Value& codes = instruction.inputs[0];
  emitter.loops({codes.type.numel}, {{1}}, [&](const Emitter::Indices& at) {
    return fmt::format("{} = {};", emitter.element(instruction.results[0], at[0]),
                       emitter.element(instruction.inputs[1], "128 + " + emitter.element(codes, at[0])));
  });
}

void emit_quantize_by(Emitter& emitter, const Instruction& instruction) {
  const Value& codes = instruction.results[0];
  emitter.call("quantize_all", instruction.inputs, codes.type.numel, codes);
}

void emit_int8_product(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<Int8Attrs>();
  std::vector<std::string> fields;
  for (size_t i = 1; i <= 6; ++i) fields.push_back(emitter.pointer(input(instruction, i)));
  const Value slopes = input(instruction, 5);
  emitter.declare(fmt::format("const int8_layer layer = {{{}, {:d}, {}, {}}}", listed(fields),
                              slopes.present() && slopes.type.numel > 1, literal(attrs.low, DType::f32),
                              literal(attrs.high, DType::f32)));
  const Value& x = instruction.inputs[0];
  const Shape& weight = instruction.inputs[2].type.shape;
  const Value& out = instruction.results[0];
  if (instruction.op == &int8_conv_op) {
    emitter.call("int8_conv", "&layer", conv_shape(emitter, attrs.conv, x.type.shape, weight[0]), x, out);
  } else {
    emitter.call("int8_linear", "&layer", out.type.numel / weight[0], weight[1], weight[0], x, out);
  }
}

void emit_int8_max_pool(Emitter& emitter, const Instruction& instruction) {
  emitter.call("max_pool_i8", pool_shape(emitter, instruction), instruction.inputs[0], instruction.results[0],
               "NULL");
}

}  // namespace

CKernels quant_kernels() {
  return {{&map_codes_op, emit_map_codes},
          {&quantize_by_op, emit_quantize_by},
          {&int8_linear_op, emit_int8_product},
          {&int8_conv_op, emit_int8_product},
          {&int8_max_pool_op, emit_int8_max_pool}};
}

}  // namespace spool::detail::c
