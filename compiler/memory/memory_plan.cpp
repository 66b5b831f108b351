#include "compiler/internal/memory_plan.hpp"

#include <algorithm>

#include "compiler/memory/packing.hpp"

namespace spool::detail {
namespace {

constexpr size_t no_block = ~size_t{0};

/// The last instruction that needs each buffer; outputs outlast them all.
std::vector<size_t> last_uses(const Graph& graph) {
  std::vector<size_t> last(graph.buffers.size());
  for (size_t place = 0; place < graph.code.size(); ++place) {
    for (const std::vector<Value>* operands : {&graph.code[place].inputs, &graph.code[place].results}) {
      for (const Value& operand : *operands) {
        if (operand.present()) last[operand.buffer] = place;
      }
    }
  }
  for (const Undo& undo : graph.undo) last[undo.saved.buffer] = graph.end_of_checks() - 1;
  for (const Value& output : graph.outputs) last[output.buffer] = graph.code.size();
  return last;
}

class Lifetimes {
 public:
  Lifetimes(const Graph& graph, const MemoryRules& rules)
      : block_of(graph.buffers.size(), no_block), graph_(graph), rules_(rules), last_(last_uses(graph)) {}

  size_t add_block(int64_t bytes, size_t first, size_t last) {
    blocks.push_back({(bytes + rules_.alignment - 1) / rules_.alignment * rules_.alignment, first, last});
    return blocks.size() - 1;
  }

  /// Starts the life of a temporary at its first use.
  void touch(const Value& value, size_t place) {
    if (!is_new(value)) return;
    block_of[value.buffer] = add_block(graph_.buffers[value.buffer].bytes, place, last_[value.buffer]);
  }

  void try_in_place(const Instruction& instruction, size_t place) {
    if (instruction.results.size() != 1 || !rules_.works_in_place(instruction)) return;
    const Value& result = instruction.results[0];
    if (!is_new(result) || !is_whole_temporary(result)) return;
    for (const Value& input : instruction.inputs) {
      if (!input.present() || !is_whole_temporary(input) || last_[input.buffer] != place) continue;
      if (input.type.numel != result.type.numel || size_of(input.type.dtype) != size_of(result.type.dtype))
        continue;
      const auto is_other_view = [&](const Value& other) {
        return other.buffer == input.buffer && other != input;
      };
      if (std::ranges::any_of(instruction.inputs, is_other_view)) continue;
      block_of[result.buffer] = block_of[input.buffer];
      blocks[block_of[result.buffer]].last = last_[result.buffer];
      return;
    }
  }

  std::vector<ArenaBlock> blocks;
  std::vector<size_t> block_of;

 private:
  bool is_new(const Value& value) const {
    return value.present() && graph_.buffers[value.buffer].kind == Buffer::Kind::temporary &&
           block_of[value.buffer] == no_block;
  }
  bool is_whole_temporary(const Value& value) const {
    const Buffer& buffer = graph_.buffers[value.buffer];
    return buffer.kind == Buffer::Kind::temporary && !buffer.flexible && graph_.covers_buffer(value);
  }

  const Graph& graph_;
  const MemoryRules& rules_;
  std::vector<size_t> last_;
};

}  // namespace

MemoryPlan plan_memory(const Graph& graph, const std::vector<int64_t>& scratch_bytes,
                       const MemoryRules& rules) {
  Lifetimes lifetimes(graph, rules);
  std::vector<size_t> scratch_blocks(graph.code.size(), no_block);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const Instruction& instruction = graph.code[place];
    for (const Value& input : instruction.inputs) lifetimes.touch(input, place);
    lifetimes.try_in_place(instruction, place);
    for (const Value& result : instruction.results) lifetimes.touch(result, place);
    if (scratch_bytes[place] > 0)
      scratch_blocks[place] = lifetimes.add_block(scratch_bytes[place], place, place);
  }
  for (const Value& output : graph.outputs) lifetimes.touch(output, graph.code.size());

  MemoryPlan plan;
  plan.peak_live_bytes = peak_live_bytes(lifetimes.blocks);
  plan.arena_bytes = pack(lifetimes.blocks);
  const auto offset_of = [&](size_t block) { return block == no_block ? 0 : lifetimes.blocks[block].offset; };
  std::ranges::transform(lifetimes.block_of, std::back_inserter(plan.buffer_offsets), offset_of);
  std::ranges::transform(scratch_blocks, std::back_inserter(plan.scratch_offsets), offset_of);
  return plan;
}

}  // namespace spool::detail
