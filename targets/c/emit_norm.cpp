#include "ops/internal/norm.hpp"
#include "targets/c/emitter.hpp"

namespace spool::detail::c {
namespace {

void emit_layer_norm(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<LayerNormAttrs>();
  const Operand& x = instruction.inputs[0].type;
  const int64_t rows = instruction.results[1].type.numel;
  emitter.call(typed("layer_norm", x.dtype), input(instruction, 0), input(instruction, 1),
               input(instruction, 2), instruction.results, rows, x.numel / rows, attrs.centered,
               literal(attrs.eps, x.dtype));
}

void emit_layer_norm_backward(Emitter& emitter, const Instruction& instruction) {
  const std::vector<Value>& in = instruction.inputs;
  emitter.call(typed("layer_norm_backward", in[0].type.dtype), in, instruction.results, in[3].type.numel,
               instruction.results[1].type.numel, instruction.attrs.as<LayerNormAttrs>().centered);
}

void emit_batch_norm(Emitter& emitter, const Instruction& instruction) {
  const Value& x = instruction.inputs[0];
  const DType dtype = x.type.dtype;
  const AroundDim extent(x.type.shape, 1);
  const bool measures = !input(instruction, 3).present();
  const Value means = measures ? result(instruction, 1) : input(instruction, 3);
  const Value variances = measures ? result(instruction, 2) : input(instruction, 4);
  if (measures)
    emitter.call(typed("channel_statistics", dtype), x, means, variances, extent.outer, extent.size,
                 extent.inner);
  emitter.call(typed("batch_norm", dtype), x, input(instruction, 1), input(instruction, 2), means, variances,
               result(instruction), extent.outer, extent.size, extent.inner,
               literal(instruction.attrs.as<BatchNormAttrs>().eps, dtype));
}

void emit_batch_norm_backward(Emitter& emitter, const Instruction& instruction) {
  const Operand& dy = instruction.inputs[0].type;
  const AroundDim extent(dy.shape, 1);
  emitter.call(typed("batch_norm_backward", dy.dtype), instruction.inputs, instruction.results, extent.outer,
               extent.size, extent.inner, literal(instruction.attrs.as<BatchNormAttrs>().eps, dy.dtype));
}

}  // namespace

CKernels norm_kernels() {
  return {{&layer_norm_op, emit_layer_norm},
          {&layer_norm_backward_op, emit_layer_norm_backward},
          {&batch_norm_op, emit_batch_norm},
          {&batch_norm_backward_op, emit_batch_norm_backward}};
}

}  // namespace spool::detail::c
