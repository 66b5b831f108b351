#include "compiler/src/lengths.hpp"

#include <algorithm>

namespace spool::detail {

void LengthTracker::add_roots(BufferId buffer, Roots roots) {
  if (roots_.size() <= buffer) roots_.resize(buffer + 1);
  roots_[buffer] |= roots;
}

void LengthTracker::add_input(std::initializer_list<BufferId> buffers, bool dense) {
  for (const BufferId buffer : buffers) add_roots(buffer, next_root_);
  if (!dense) worthwhile_ |= next_root_;
  next_root_ <<= 1;  // becomes 0 after 64 inputs, which leaves the later ones fixed
}

std::optional<uint32_t> LengthTracker::probe(const Instruction& instruction, Roots root,
                                             bool with_equal_lengths) const {
  const auto is_rooted = [&](const Value& input) { return (roots_of(input.buffer) & root) != 0; };
  const int64_t length = std::ranges::find_if(instruction.inputs, is_rooted)->type.shape[0];
  uint32_t varying = 0;
  for (const int64_t other_length : {int64_t{2}, 2 * length + 3}) {
    Instruction changed = instruction;
    for (Value& input : changed.inputs) {
      if (is_rooted(input) ||
          (with_equal_lengths && follows(input.buffer) && input.type.shape[0] == length)) {
        input.type = Operand(input.type.shape.replaced(0, other_length), input.type.dtype);
      }
    }
    ResultTypes types;
    try {
      instruction.op->check(InstructionCall(changed).call(), types);
    } catch (const Error&) {
      return std::nullopt;
    }
    for (size_t i = 0; i < types.size(); ++i) {
      if (types[i].shape != instruction.results[i].type.shape) varying |= bits(i);
    }
  }
  return varying;
}

void LengthTracker::note(const Graph& graph, const Instruction& instruction, uint32_t fresh) {
  Roots present = 0;
  for (const Value& input : instruction.inputs) present |= roots_of(input.buffer);
  for (const Value& result : instruction.results) {
    // An input that is overwritten keeps its length, and so does a target that follows none of these inputs.
    if (follows(result.buffer) && graph.buffers[result.buffer].kind != Buffer::Kind::temporary)
      fix(result.buffer);
    fixed_ |= roots_of(result.buffer) & ~present;
  }
  if (!instruction.op->any_length) fixed_ |= present;
  if (instruction.op->block == nullptr && !instruction.results.empty()) worthwhile_ |= present;

  for (Roots root = 1; root != 0 && root <= present; root <<= 1) {
    if ((present & ~fixed_ & root) == 0) continue;
    std::optional<uint32_t> varying = probe(instruction, root, false);
    // Ids and their weights change together.
    if (!varying) varying = probe(instruction, root, true);
    if (!varying) fixed_ |= root;
    for (size_t i = 0; varying && i < instruction.results.size(); ++i) {
      const BufferId buffer = instruction.results[i].buffer;
      if ((*varying & bits(i)) == 0) continue;
      if ((fresh & bits(i)) != 0) add_roots(buffer, root);
      fixed_ |= root & ~roots_of(buffer);
    }
  }
}

void LengthTracker::finish(Graph& graph) {
  fixed_ |= ~worthwhile_;
  for (BufferId buffer = 0; buffer < graph.buffers.size(); ++buffer)
    graph.buffers[buffer].flexible = follows(buffer);
}

}  // namespace spool::detail
