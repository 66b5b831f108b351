#include <algorithm>

#include "ops/internal/activations.hpp"
#include "ops/internal/conv/fused.hpp"
#include "ops/internal/conv/pooled.hpp"
#include "ops/internal/pool.hpp"
#include "ops/internal/reduce.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

/// The backward op of an activation that keeps the order of its inputs, and has no gradient where it makes
/// them equal; else null.
const Op* backward_of_monotone(const Instruction& activation) {
  if (activation.op == &relu_op) return &relu_backward_op;
  if (activation.op == &hardtanh_op) return &hardtanh_backward_op;
  const bool rises = activation.op == &leaky_relu_op && activation.attrs.as<Parameters>().values[0] > 0;
  return rises ? &leaky_relu_backward_op : nullptr;
}

/// before -> activation -> after -> pool, and perhaps the way back: unpool -> backward.
struct ActivatedPool {
  size_t activation, pool;
  std::optional<size_t> unpool, backward;
};

/// The instruction that made all of `value`, in that very shape.
std::optional<size_t> maker_of(const Graph& graph, const Uses& uses, const Value& value) {
  const std::optional<size_t> maker = uses.producer(value.buffer);
  if (!maker || graph.code[*maker].results[0] != value || !graph.covers_buffer(value)) return {};
  return maker;
}

std::optional<ActivatedPool> match_activated_pool(const Graph& graph, const Uses& uses, size_t pool) {
  if (graph.code[pool].op != &max_pool_op) return {};
  const Value& after = graph.code[pool].inputs[0];
  const Value& places = graph.code[pool].results[1];
  const std::optional<size_t> maker = maker_of(graph, uses, after);
  if (!maker || uses.is_output(after.buffer) || uses.is_output(places.buffer)) return {};
  const Instruction& activation = graph.code[*maker];
  const Op* backward_op = backward_of_monotone(activation);
  if (backward_op == nullptr) return {};
  const Value& before = activation.inputs[0];
  if (before.type != after.type || uses.written_between(before.buffer, *maker, pool)) return {};

  ActivatedPool match{*maker, pool};
  // Ties now break by the values before the activation, which only its own backward op cannot tell.
  if (!uses.readers(places.buffer).empty()) {
    match.unpool = uses.sole_consumer(places.buffer);
    if (!match.unpool || graph.code[*match.unpool].op != &max_unpool_op) return {};
    const Value& spread = graph.code[*match.unpool].results[0];
    match.backward = uses.sole_consumer(spread.buffer);
    if (!match.backward) return {};
    const Instruction& backward = graph.code[*match.backward];
    if (backward.op != backward_op || backward.attrs != activation.attrs || backward.inputs[1] != spread ||
        (backward.inputs[0] != before && backward.inputs[0] != after) ||
        backward.results[0].type != spread.type ||
        uses.written_between(before.buffer, *maker, *match.backward)) {
      return {};
    }
  }
  const bool only_these_read = std::ranges::all_of(
      uses.readers(after.buffer), [&](size_t reader) { return reader == pool || reader == match.backward; });
  return only_these_read ? std::optional(match) : std::nullopt;
}

Value temporary_like(Graph& graph, const Value& value) {
  return {graph.add_temporary(value.type.span_bytes(), Device::cpu), 0, value.type};
}

void trade_places(Graph& graph, const Uses& uses, const ActivatedPool& match) {
  Instruction& activation = graph.code[match.activation];
  Instruction& pool = graph.code[match.pool];
  const Value pooled = pool.results[0];
  const Value winners = temporary_like(graph, pooled);
  if (match.unpool && match.backward) {
    Instruction& unpool = graph.code[*match.unpool];
    Instruction& backward = graph.code[*match.backward];
    // Reading what the next layer keeps anyway lets the winners go early.
    const bool from_result = backward.inputs[0] == activation.results[0] && uses.producer(pooled.buffer);
    const Value small_grad = temporary_like(graph, pooled);
    unpool.results[0] = std::exchange(backward.results[0], small_grad);
    backward.inputs = {from_result ? pooled : winners, std::exchange(unpool.inputs[0], small_grad)};
    std::swap(unpool, backward);
  }
  pool.inputs[0] = std::exchange(activation.inputs[0], winners);
  activation.results[0] = std::exchange(pool.results[0], winners);
  std::swap(activation, pool);
}

/// What does the work of `reader` from the inputs of `unpool`, in place of its result.
std::optional<Instruction> reading_pooled(Instruction reader, const Instruction& unpool) {
  const Value& spread = unpool.results[0];
  const Value& pooled = unpool.inputs[0];
  if (reader.op == &sum_op) {
    const auto& dims = reader.attrs.as<ReduceAttrs>();
    if (reader.inputs[0] != spread || dims.first > 2 || dims.end != 4) return {};
    reader.inputs[0] = pooled;
    return reader;
  }
  const bool for_input = reader.op == &conv_input_grad_op && !reader.inputs[2].present();
  if (!for_input && reader.op != &conv_weight_grad_op) return {};
  const Value other = reader.inputs[for_input ? 1 : 0];
  if (reader.inputs[for_input ? 0 : 1] != spread || other.buffer == spread.buffer) return {};
  const auto conv = reader.attrs.as<ConvAttrs>();
  reader.op = for_input ? &pooled_input_grad_op : &pooled_weight_grad_op;
  reader.inputs = {pooled, unpool.inputs[1], other};
  if (pooled_is_faster(*reader.op, conv, other.type.shape[1], pooled.type)) return reader;
  if (for_input || !suits_pooling_in_scratch(ConvPass::weight_grad, conv, other.type, spread.type)) return {};
  reader.op = &unpool_and_weight_grad_op;
  reader.attrs = FusedConv{conv, unpool.attrs.as<PoolAttrs>()}.attrs();
  return reader;
}

}  // namespace

void move_activations_behind_pools(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  for (size_t i = 0; i < graph.code.size(); ++i) {
    const auto match = match_activated_pool(graph, rewriter.uses(), i);
    if (!match) continue;
    trade_places(graph, rewriter.uses(), *match);
    rewriter.note_edit();
    rewriter.settle();
  }
}

void skip_unpooling(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  for (size_t i = 0; i < graph.code.size(); ++i) {
    Instruction& unpool = graph.code[i];
    if (unpool.op != &max_unpool_op || uses.producer(unpool.results[0].buffer) != i) continue;
    bool needed = uses.is_output(unpool.results[0].buffer);
    std::vector<std::pair<size_t, Instruction>> changes;
    for (const size_t reader : uses.readers(unpool.results[0].buffer)) {
      const bool stale = std::ranges::any_of(
          unpool.inputs, [&](const Value& input) { return uses.written_between(input.buffer, i, reader); });
      const std::optional<Instruction> changed =
          stale ? std::nullopt : reading_pooled(graph.code[reader], unpool);
      if (changed) changes.emplace_back(reader, *changed);
      needed = needed || !changed;
    }
    for (const auto& [reader, changed] : changes) {
      if (!needed || changed.op != &unpool_and_weight_grad_op) graph.code[reader] = changed;
      rewriter.note_edit();
    }
    if (!needed) rewriter.drop(unpool);
  }
}

}  // namespace spool::detail
