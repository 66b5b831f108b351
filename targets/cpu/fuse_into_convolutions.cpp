#include "compiler/internal/fused.hpp"
#include "ops/internal/conv/fused.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

/// The only reader of `value`, if it reads all of that and nothing else, and its results can be made earlier.
Instruction* plain_follower(Rewriter& rewriter, const Value& value) {
  Instruction* reader = rewriter.sole_follower(value);
  if (reader == nullptr || reader->op->can_fail || reader->op->has_effects) return nullptr;
  return reader->inputs.size() == 1 && rewriter.graph.covers_buffer(reader->inputs[0]) ? reader : nullptr;
}

void take_in_pool(Rewriter& rewriter, Instruction& conv, FusedConv& fused) {
  Instruction* pool = plain_follower(rewriter, conv.results[0]);
  if (pool == nullptr || pool->op != &max_pool_op || pool->inputs[0] != conv.results[0] ||
      !suits_pooling_in_scratch(ConvPass::forward, fused.conv, conv.inputs[0].type, conv.results[0].type)) {
    return;
  }
  fused.max_pool = pool->attrs.as<PoolAttrs>();
  conv.results = pool->results;
  rewriter.drop(*pool);
}

void take_in_activation(Rewriter& rewriter, Instruction& conv, FusedConv& fused) {
  Value& result = conv.results[0];
  Instruction* activation = plain_follower(rewriter, result);
  if (activation == nullptr || activation->op->block == nullptr) return;
  // Their shape may differ from the convolution's, as after conv1d or flatten.
  const Value& to = activation->results[0];
  if (to.type != activation->inputs[0].type || to.type.dtype != result.type.dtype) return;
  fused.activation.function = activation->op->block(InstructionCall(*activation).call());
  fused.activation.parameters = parameters_of(activation->attrs);
  result = {to.buffer, to.offset, result.type};
  rewriter.drop(*activation);
}

}  // namespace

void fuse_into_convolutions(Rewriter& rewriter) {
  for (Instruction& conv : rewriter.graph.code) {
    if (conv.op != &conv_op) continue;
    FusedConv fused{conv.attrs.as<ConvAttrs>()};
    take_in_pool(rewriter, conv, fused);
    take_in_activation(rewriter, conv, fused);
    if (!fused.max_pool && fused.activation.function == nullptr) continue;
    conv.op = fused.max_pool ? &conv_and_pool_op : &activated_conv_op;
    conv.attrs = fused.attrs();
  }
}

}  // namespace spool::detail
