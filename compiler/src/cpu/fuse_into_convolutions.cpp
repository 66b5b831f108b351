#include "compiler/src/cpu/conv_passes.hpp"
#include "compiler/src/uses.hpp"
#include "ops/src/conv/choose.hpp"

namespace spool::detail {
namespace {

struct ActivatedConvAttrs {
  ConvAttrs conv;
  BlockFn activation;
  Parameters parameters;
};

void check_activated_conv(const Call& call, ResultTypes& results) { conv_op.check(call, results); }

void choose_activated_conv(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<ActivatedConvAttrs>();
  choose_conv_then(call, attrs.activation, attrs.parameters, kernel);
}

constexpr Op activated_conv_op{
    .name = "conv2d+activation", .check = check_activated_conv, .choose = choose_activated_conv};

}  // namespace

void fuse_into_convolutions(Graph& graph) {
  const Uses uses(graph);
  for (Instruction& conv : graph.code) {
    if (conv.op != &conv_op) continue;
    const std::optional<size_t> reader = uses.sole_consumer(conv.results[0].buffer);
    if (!reader) continue;
    Instruction& activation = graph.code[*reader];
    if (activation.op->block == nullptr || activation.inputs.size() != 1) continue;
    // Their shapes may differ from the convolution's, as after conv1d or flatten.
    const Value& from = activation.inputs[0];
    const Value& to = activation.results[0];
    if (!graph.covers_buffer(from) || to.type != from.type || from.type.dtype != conv.results[0].type.dtype ||
        uses.producer(to.buffer) != reader) {
      continue;
    }
    const bool has_parameters = activation.attrs.bytes().size() == sizeof(Parameters);
    conv.attrs = ActivatedConvAttrs{conv.attrs.as<ConvAttrs>(),
                                    activation.op->block(InstructionCall(activation).call()),
                                    has_parameters ? activation.attrs.as<Parameters>() : Parameters{}};
    conv.op = &activated_conv_op;
    conv.results[0] = {to.buffer, to.offset, conv.results[0].type};
    activation.op = nullptr;
  }
  graph.sweep();
}

}  // namespace spool::detail
