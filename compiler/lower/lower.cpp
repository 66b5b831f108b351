// From the value graph to the buffer graph.
#include <algorithm>
#include <map>

#include "compiler/internal/value_graph.hpp"
#include "compiler/record/graph_builder.hpp"

namespace spool::detail {
namespace {

/// Reads a buffer, and keeps its place among the ops with effects.
constexpr Op fence_op{.name = "fence",
                      .check = [](const Call&, ResultTypes&) {},
                      .choose = [](const Call&, Kernel& kernel) { kernel.set([](const Buffers&) {}); },
                      .has_effects = true};

/// No pass may move a write to the closure across code that might read it unseen.
void fence_host_calls(Graph& graph) {
  if (std::ranges::none_of(graph.code, [](const Instruction& each) { return each.op->reads_closure; }))
    return;
  std::map<BufferId, std::pair<size_t, size_t>> first_and_last_write;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    for (const Value& result : graph.code[place].results) {
      if (result.present() && graph.buffers[result.buffer].kind == Buffer::Kind::lasting)
        first_and_last_write.try_emplace(result.buffer, place, place).first->second.second = place;
    }
  }
  std::vector<Instruction> fenced;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const auto add_fences = [&](bool before) {
      for (const auto& [buffer, writes] : first_and_last_write) {
        if (before ? writes.first < place : writes.second > place)
          fenced.push_back(
              {&fence_op, {}, {{buffer, 0, Operand({graph.buffers[buffer].bytes}, DType::u8)}}, {}});
      }
    };
    const bool is_host_call = graph.code[place].op->reads_closure;
    if (is_host_call) add_fences(true);
    fenced.push_back(std::move(graph.code[place]));
    if (is_host_call) add_fences(false);
  }
  graph.code = std::move(fenced);
}

/// The decomposition, with copies into the results of `whole`. Its new buffers join those of `frame`.
ValueGraph decomposition_of(const Instruction& whole, Frame& frame) {
  ValueGraph parts;
  parts.buffers = std::move(frame.buffers);
  GraphBuilder builder(parts);
  const ScopedValue<Recorder*> installed(context.recorder, &builder);
  const ScopedValue no_history(context.grad_enabled, false);
  TensorList inputs;
  for (const Value& input : whole.inputs) inputs.push_back(builder.tensor_for(input));
  const TensorList results = whole.op->decompose(inputs, whole.attrs);
  for (size_t i = whole.op->updates; i < whole.results.size(); ++i)
    builder.tensor_for(whole.results[i]).copy_(results[i]);
  frame.buffers = std::move(parts.buffers);
  return parts;
}

void append_kernels(const Target& target, const ValueGraph& recorded, Graph& graph) {
  for (const Operation& operation : recorded.operations) {
    if (operation.parts) continue;
    if (operation.op->decompose == nullptr || target.has_kernel(*operation.op)) {
      graph.code.push_back(recorded.instruction_of(operation));
    } else {
      append_kernels(target, decomposition_of(recorded.instruction_of(operation), graph), graph);
    }
  }
}

}  // namespace

Instruction ValueGraph::instruction_of(const Operation& operation) const {
  const auto look_up = [&](const CachedVector<ValueId>& ids) {
    std::vector<Value> found;
    found.reserve(ids.size());
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  return {operation.op, operation.attrs, look_up(operation.inputs), look_up(operation.results)};
}

Graph lower_for(const Target& target, const ValueGraph& recorded) {
  Graph graph{Frame(recorded)};
  graph.code.reserve(recorded.operations.size());
  append_kernels(target, recorded, graph);
  fence_host_calls(graph);
  return graph;
}

std::string describe(const ValueGraph& graph, const Operation& operation) {
  std::string text = operation.op->name + operation.attrs.text();
  for (const CachedVector<ValueId>* ids : {&operation.inputs, &operation.results}) {
    if (ids == &operation.results) text += " ->";
    for (const ValueId id : *ids) {
      if (id != 0) text += fmt::format(" {} {}", graph.values[id].type.dtype, graph.values[id].type.shape);
    }
  }
  return text;
}

}  // namespace spool::detail
