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

/// Records the decomposition of `whole` at the end of the graph, with copies into its results.
void append_decomposition(ValueGraph& graph, const Operation& whole) {
  GraphBuilder builder(graph);
  const ScopedValue<Recorder*> installed(context.recorder, &builder);
  const ScopedValue no_history(context.grad_enabled, false);
  TensorList inputs;
  for (const ValueId input : whole.inputs) inputs.push_back(builder.tensor_for(graph.values[input]));
  const TensorList results = whole.op->decompose(inputs, whole.attrs);
  for (size_t i = whole.op->updates; i < whole.results.size(); ++i)
    builder.tensor_for(graph.values[whole.results[i]]).copy_(results[i]);
}

class Lowerer {
 public:
  Lowerer(const Target& target, const ValueGraph& graph) : target_(target), source_(&graph) {}

  Graph finish() {
    Graph graph;
    graph.code.reserve(source_->operations.size());
    emit(0, source_->operations.size(), graph.code);
    static_cast<Frame&>(graph) = *source_;
    fence_host_calls(graph);
    return graph;
  }

 private:
  void emit(size_t begin, size_t end, std::vector<Instruction>& code) {
    for (size_t place = begin; place < end; ++place) {
      const Operation& operation = source_->operations[place];
      if (operation.parts) continue;
      if (operation.op->decompose == nullptr || target_.has_kernel(*operation.op)) {
        code.push_back(source_->instruction_of(operation));
        continue;
      }
      const Operation whole = operation;
      if (!expanded_) source_ = &expanded_.emplace(*source_);
      const size_t first = expanded_->operations.size();
      append_decomposition(*expanded_, whole);
      emit(first, expanded_->operations.size(), code);
    }
  }

  const Target& target_;
  const ValueGraph* source_;
  std::optional<ValueGraph> expanded_;
};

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

Graph lower_for(const Target& target, const ValueGraph& graph) { return Lowerer(target, graph).finish(); }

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
