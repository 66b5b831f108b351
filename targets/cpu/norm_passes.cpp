#include <cmath>

#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/conv.hpp"
#include "ops/internal/norm.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

bool stays_between(const Uses& uses, std::span<const Value> values, size_t after, size_t before) {
  return std::ranges::none_of(values, [&](const Value& value) {
    return value.present() && uses.written_between(value.buffer, after, before);
  });
}

bool has_given_statistics(const Instruction& norm) {
  return norm.inputs.size() > 3 && norm.inputs[3].present();
}

/// Notes the bounds of a rectifier, or of its backward op.
bool take_bounds(const Instruction& instruction, const Op& relu, const Op& hardtanh, FusedNormAttrs& attrs) {
  if (instruction.op != &relu && instruction.op != &hardtanh) return false;
  const Parameters bounds =
      instruction.op == &relu ? Parameters{{0, INFINITY}} : instruction.attrs.as<Parameters>();
  if (instruction.op == &hardtanh && std::isinf(static_cast<float>(bounds.values[1]))) return false;
  attrs = {attrs.eps, attrs.lanes, 1, bounds.values[0], bounds.values[1]};
  return true;
}

/// The backward op of the norm at `place`, which has taken in a rectifier, tells from the norm's input what
/// was clamped. So it need not wait for a pass of the rectifier's own backward op.
void unclamp_in_backward(Rewriter& rewriter, size_t place) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  const Instruction& norm = graph.code[place];
  const auto& forward = norm.attrs.as<FusedNormAttrs>();
  for (const size_t reader : uses.readers(norm.results[0].buffer)) {
    Instruction& unclamp = graph.code[reader];
    FusedNormAttrs attrs = forward;
    if (!take_bounds(unclamp, relu_backward_op, hardtanh_backward_op, attrs) || Attrs(attrs) != norm.attrs ||
        unclamp.inputs[0] != norm.results[0] || unclamp.inputs[1].type != norm.results[0].type) {
      continue;
    }
    const std::optional<size_t> next = uses.sole_consumer(unclamp.results[0].buffer);
    if (!next || graph.code[*next].op != &batch_norm_backward_op) continue;
    Instruction& backward = graph.code[*next];
    if (backward.inputs != std::vector{unclamp.results[0], norm.inputs[0], norm.inputs[1], norm.results[1],
                                       norm.results[2]} ||
        backward.attrs.as<BatchNormAttrs>().eps != forward.eps ||
        !stays_between(uses, norm.inputs, place, *next) ||
        !stays_between(uses, unclamp.inputs, reader, *next)) {
      continue;
    }
    backward.op = &fused_batch_norm_backward_op;
    backward.attrs = attrs;
    backward.inputs[0] = unclamp.inputs[1];
    backward.inputs.push_back(norm.inputs[2]);
    rewriter.drop(unclamp);
  }
}

void fuse_into_batch_norm(Rewriter& rewriter, size_t place) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  Instruction& norm = graph.code[place];
  Value& result = norm.results[0];
  FusedNormAttrs attrs{norm.attrs.as<BatchNormAttrs>().eps};
  Value addend;
  const auto take_in = [&](Instruction& follower) {
    result = follower.results[0];
    rewriter.drop(follower);
  };
  Instruction* next = rewriter.sole_follower(result);
  if (next != nullptr && next->op == &add_op && next->results[0].type == result.type) {
    const size_t own = next->inputs[0].buffer == result.buffer ? 0 : 1;
    const Value& other = next->inputs[1 - own];
    // Of two norms that are added, the later one finds the other's result.
    if (next->inputs[own] != result || other.type != result.type || other.buffer == result.buffer ||
        uses.written_between(other.buffer, place, static_cast<size_t>(next - graph.code.data()))) {
      return;
    }
    addend = other;
    take_in(*next);
    next = rewriter.sole_follower(result);
  }
  if (next != nullptr && next->inputs == std::vector{result} && next->results[0].type == result.type &&
      take_bounds(*next, relu_op, hardtanh_op, attrs)) {
    take_in(*next);
  }
  if (!addend.present() && attrs.clamps == 0) return;
  norm.op = &fused_batch_norm_op;
  norm.attrs = attrs;
  norm.inputs.resize(5);
  norm.inputs.push_back(addend);
  if (!addend.present() && !has_given_statistics(norm)) unclamp_in_backward(rewriter, place);
}

}  // namespace

void fuse_into_batch_norms(Rewriter& rewriter) {
  for (size_t place = 0; place < rewriter.graph.code.size(); ++place) {
    const Instruction& norm = rewriter.graph.code[place];
    if (norm.op == &batch_norm_op && norm.results[0].type.dtype == DType::f32)
      fuse_into_batch_norm(rewriter, place);
  }
}

void fold_norms_into_filters(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  Rewriter::Insertions folds;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    Instruction& conv = graph.code[place];
    if (conv.op != &conv_op) continue;
    const Operand filters = conv.inputs[1].type, result = conv.results[0].type;
    if (filters.dtype != DType::f32 || filters.numel >= result.numel) continue;
    Instruction* norm = rewriter.sole_follower(conv.results[0]);
    if (norm == nullptr || norm->op != &batch_norm_op || !has_given_statistics(*norm)) continue;
    const Value& input = norm->inputs[0];
    const std::span settings = std::span(norm->inputs).subspan(1);
    if (input.buffer != conv.results[0].buffer || !graph.covers_buffer(input) ||
        input.type.shape[0] != result.shape[0] || input.type.shape[1] != result.shape[1] ||
        std::ranges::any_of(settings, [&](const Value& value) { return value.buffer == input.buffer; }) ||
        !stays_between(rewriter.uses(), settings, place, static_cast<size_t>(norm - graph.code.data()))) {
      continue;
    }
    Instruction fold{&fold_batch_norm_op, norm->attrs, {conv.inputs[1], conv.inputs[2]}, {}};
    fold.inputs.insert(fold.inputs.end(), settings.begin(), settings.end());
    for (const Operand& type : {Operand(filters.shape, DType::f32), Operand({filters.shape[0]}, DType::f32)})
      fold.results.push_back({graph.add_temporary(type.span_bytes(), Device::cpu), 0, type});
    conv.inputs = {conv.inputs[0], fold.results[0], fold.results[1]};
    conv.results[0].buffer = norm->results[0].buffer;
    rewriter.drop(*norm);
    folds.emplace_back(place, std::move(fold));
  }
  rewriter.insert_before(std::move(folds));
}

}  // namespace spool::detail
