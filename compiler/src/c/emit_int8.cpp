// The int8 ops.
#include "compiler/src/c/emitter.hpp"
#include "ops/src/quantize.hpp"

namespace spool::detail::c {
namespace {

void emit_map_codes(Emitter& emitter, const Instruction& instruction) {
  const Value& codes = instruction.inputs[0];
  emitter.loops({codes.type.numel}, {{1}}, [&](const Emitter::Indices& at) {
    return fmt::format("{} = {};", emitter.element(instruction.results[0], at[0]),
                       emitter.element(instruction.inputs[1], "128 + " + emitter.element(codes, at[0])));
  });
}

}  // namespace

CKernels int8_kernels() {
  return {formula_kernel(quantize_op, 4),
          formula_kernel(dequantize_op, 2, DType::f32),
          {&map_codes_op, emit_map_codes}};
}

}  // namespace spool::detail::c
