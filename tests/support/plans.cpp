#include "tests/support/plans.hpp"

#include <algorithm>

#include "compiler/internal/step.hpp"

namespace spool::test {
namespace {

using detail::Buffer;
using detail::BufferId;
using detail::Value;

/// For each 64 bytes of the arena, the buffer that wrote there last.
class ArenaOwners {
 public:
  ArenaOwners(const detail::Graph& graph, const detail::MemoryPlan& memory)
      : graph_(graph),
        memory_(memory),
        owners_(static_cast<size_t>(memory.arena_bytes + 63) / 64, detail::no_buffer) {}

  bool in_arena(const Value& value) const {
    return value.present() && graph_.buffers[value.buffer].kind == Buffer::Kind::temporary;
  }
  void write(int64_t start, int64_t bytes, BufferId owner) {
    for (int64_t at = start; at < start + bytes; at += 64) owners_.at(static_cast<size_t>(at / 64)) = owner;
  }
  void write(const Value& value) {
    if (in_arena(value)) write(start_of(value), graph_.buffers[value.buffer].bytes, value.buffer);
  }
  bool holds(const Value& value) const {
    for (int64_t at = 0; in_arena(value) && at < graph_.buffers[value.buffer].bytes; at += 64) {
      if (owners_.at(static_cast<size_t>((start_of(value) + at) / 64)) != value.buffer) return false;
    }
    return true;
  }
  bool hold(const std::vector<Value>& values) const {
    return std::ranges::all_of(values, [&](const Value& value) { return holds(value); });
  }
  /// An elementwise kernel may overwrite each element of an input with the same element of its result.
  bool is_overwritten_in_step(const detail::Instruction& instruction, const Value& input) const {
    const Value& result = instruction.results[0];
    const bool elementwise =
        instruction.op->block != nullptr || std::string_view(instruction.op->name) == "elementwise_chain";
    return elementwise && in_arena(result) && input.type.contiguous && result.type.contiguous &&
           start_of(input) + input.offset == start_of(result) + result.offset &&
           input.type.span_bytes() == result.type.span_bytes() && input.type.numel == result.type.numel;
  }

 private:
  int64_t start_of(const Value& value) const { return memory_.buffer_offsets[value.buffer]; }

  const detail::Graph& graph_;
  const detail::MemoryPlan& memory_;
  std::vector<BufferId> owners_;
};

}  // namespace

detail::Graph recorded_graph(const CompiledStep& step) {
  return detail::lower_for(detail::cpu_target(), detail::Step::of(step).last_plan("test").recording().graph);
}

std::string op_names(const detail::Graph& graph) {
  std::string names;
  for (const detail::Instruction& instruction : graph.code)
    names.append(names.empty() ? "" : " ").append(instruction.op->name);
  return names;
}

int64_t count_kernels(const CompiledStep& step, const std::string& name) {
  return std::ranges::count(step.report().kernels, name, &KernelReport::name);
}

Verdict keeps_values_apart(const detail::Graph& graph, const detail::MemoryPlan& memory,
                           const std::vector<int64_t>& scratch_bytes) {
  ArenaOwners arena(graph, memory);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const detail::Instruction& instruction = graph.code[place];
    const auto complaint = [&](const char* what) {
      return Verdict{"instruction " + std::to_string(place) + ", " + instruction.op->name + ": " + what};
    };
    if (!arena.hold(instruction.inputs)) return complaint("an input was overwritten earlier");
    for (const Value& result : instruction.results) arena.write(result);
    arena.write(memory.scratch_offsets[place], scratch_bytes[place], detail::no_buffer);
    if (!arena.hold(instruction.results)) return complaint("its results or its scratch overlap");
    for (const Value& input : instruction.inputs) {
      if (!arena.holds(input) && !arena.is_overwritten_in_step(instruction, input))
        return complaint("it overwrites an input");
    }
    for (size_t i = 0; i < graph.undo.size() && instruction.op->can_fail; ++i) {
      if (!arena.holds(graph.undo[i].saved)) return complaint("the state saved for a failure is gone");
    }
  }
  return {arena.hold(graph.outputs) ? "" : "an output was overwritten"};
}

Verdict keeps_values_apart(const CompiledStep& step) {
  const auto& program = detail::Step::of(step).last_plan("test").program();
  return keeps_values_apart(program.graph(), program.memory(), program.scratch_bytes());
}

}  // namespace spool::test
