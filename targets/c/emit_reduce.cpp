// Reductions, softmax, and the label losses, which are made of its parts.
#include "ops/internal/loss.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/internal/softmax.hpp"
#include "targets/c/emitter.hpp"

namespace spool::detail::c {
namespace {

DType first_dtype(const Instruction& instruction) { return instruction.inputs[0].type.dtype; }

AroundDim around_dim(const Instruction& instruction, int64_t dim) {
  const Shape& shape = instruction.inputs[0].type.shape;
  return {shape.empty() ? Shape{1} : shape, dim};
}

/// `name(inputs..., result, outer, size, inner, flags...)`
template <class... Flags>
void call_on_lines(Emitter& emitter, const char* name, const Instruction& instruction,
                   const AroundDim& extent, Flags... flags) {
  emitter.call(typed(name, first_dtype(instruction)), instruction.inputs, instruction.results[0],
               extent.outer, extent.size, extent.inner, flags...);
}

void emit_reduction(Emitter& emitter, const Instruction& instruction) {
  const Op* op = instruction.op;
  const AroundDim extent =
      around_reduced(instruction.inputs[0].type.shape, instruction.attrs.as<ReduceAttrs>());
  if (op == &sum_op || op == &mean_op) {
    return call_on_lines(emitter, is_floating(first_dtype(instruction)) ? op->name : "whole_sum", instruction,
                         extent);
  }
  const bool gives_values = op == &amax_op || op == &amin_op;
  const std::string out = emitter.pointer(instruction.results[0]);
  emitter.call(typed("extremes", first_dtype(instruction)), instruction.inputs, gives_values ? out : "NULL",
               gives_values ? "NULL" : out, extent.outer, extent.size, extent.inner,
               op == &amax_op || op == &argmax_op);
}

void emit_cumsum(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<CumsumAttrs>();
  call_on_lines(emitter, "cumsum", instruction, around_dim(instruction, attrs.dim), attrs.reverse);
}

void emit_argsort(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<ArgsortAttrs>();
  call_on_lines(emitter, "argsort", instruction, around_dim(instruction, attrs.dim), attrs.count,
                attrs.descending);
}

void emit_softmax(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<SoftmaxAttrs>();
  const AroundDim extent = around_dim(instruction, attrs.dim);
  const bool logarithm = attrs.kind == SoftmaxKind::logarithm;
  if (instruction.op == &softmax_backward_op) {
    call_on_lines(emitter, logarithm ? "log_softmax_backward" : "softmax_backward", instruction, extent);
  } else if (logarithm) {
    call_on_lines(emitter, "log_softmax", instruction, extent);
  } else {
    call_on_lines(emitter, "softmax", instruction, extent, attrs.kind == SoftmaxKind::masked);
  }
}

void emit_label_loss(Emitter& emitter, const Instruction& instruction) {
  const auto& attrs = instruction.attrs.as<LabelLossAttrs>();
  const auto reduction = static_cast<Reduction>(attrs.reduction);
  const DType dtype = first_dtype(instruction);
  const Value& labels = instruction.inputs[1];
  const int64_t classes = instruction.inputs[0].type.shape.back();
  const std::string settings = emitter.constant(
      typed("label_loss_settings", dtype), "settings",
      fmt::format(".rows = {}, .classes = {}, .label_bytes = {}, .ignored = {}, .peak = {}, .base = {}, "
                  ".logits = {:d}, .mean = {:d}, .per_row = {:d}",
                  labels.type.numel, classes, element_bytes(labels), literal(attrs.ignore_index),
                  literal(1 - attrs.smoothing, dtype),
                  literal(classes > 0 ? attrs.smoothing / static_cast<double>(classes) : 0, dtype),
                  instruction.op == &cross_entropy_op, reduction == Reduction::mean,
                  reduction == Reduction::none));
  emitter.call(typed("label_loss", dtype), settings, instruction.inputs[0], labels, input(instruction, 2),
               result(instruction), result(instruction, 1));
}

}  // namespace

CKernels reduce_kernels() {
  return {{&sum_op, emit_reduction},       {&mean_op, emit_reduction},
          {&amax_op, emit_reduction},      {&amin_op, emit_reduction},
          {&argmax_op, emit_reduction},    {&argmin_op, emit_reduction},
          {&cumsum_op, emit_cumsum},       {&softmax_op, emit_softmax},
          {&log_softmax_op, emit_softmax}, {&softmax_backward_op, emit_softmax},
          {&nll_loss_op, emit_label_loss}, {&cross_entropy_op, emit_label_loss},
          {&argsort_op, emit_argsort}};
}

}  // namespace spool::detail::c
