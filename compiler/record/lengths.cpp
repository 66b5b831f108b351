#include "compiler/record/lengths.hpp"

#include <algorithm>

namespace spool::detail {
namespace {

/// Nothing if the op refuses its inputs.
std::optional<std::vector<Shape>> result_shapes(const Instruction& instruction) {
  ResultTypes types;
  try {
    instruction.op->check(InstructionCall(instruction).call(), types);
  } catch (const Error&) {
    return std::nullopt;
  }
  std::vector<Shape> shapes;
  for (size_t i = 0; i < types.size(); ++i) shapes.push_back(types[i].shape);
  return shapes;
}

}  // namespace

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
  const auto shapes_at = [&](int64_t own_length, bool others_are_short) {
    Instruction changed = instruction;
    for (Value& input : changed.inputs) {
      if (!follows(input.buffer)) continue;
      const bool own = is_rooted(input) || (with_equal_lengths && input.type.shape[0] == length);
      if (own || others_are_short)
        input.type = Operand(input.type.shape.replaced(0, own ? own_length : 2), input.type.dtype);
    }
    return result_shapes(changed);
  };
  uint32_t varying = 0;
  const auto compare = [&](const std::vector<Shape>& a, const std::vector<Shape>& b) {
    for (size_t i = 0; i < a.size(); ++i) varying |= a[i] != b[i] ? bits(i) : 0;
  };
  const auto recorded = result_shapes(instruction);
  for (const int64_t other_length : {int64_t{2}, 2 * length + 3}) {
    const auto shapes = shapes_at(other_length, false);
    if (!shapes || !recorded) return std::nullopt;
    compare(*shapes, *recorded);
  }
  // A capacity that other inputs have filled to its bound follows this one only once they are short.
  const auto least = shapes_at(2, true);
  const auto most = shapes_at(2 * length + 3, true);
  if (least && most) compare(*least, *most);
  return varying;
}

void LengthTracker::note(const Frame& graph, const Instruction& instruction, uint32_t fresh) {
  Roots present = 0;
  for (const Value& input : instruction.inputs) present |= roots_of(input.buffer);
  for (const Value& result : instruction.results) {
    // An input that is overwritten keeps its length, and so does a target that follows none of these inputs.
    if (follows(result.buffer) && graph.buffers[result.buffer].kind != Buffer::Kind::temporary)
      fix(result.buffer);
    fixed_ |= roots_of(result.buffer) & ~present;
  }
  // A decomposition would hold for the present lengths alone. Every target has the elementwise ops.
  const Op& op = *instruction.op;
  if (!op.any_length || (op.decompose != nullptr && op.block == nullptr)) fixed_ |= present;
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

void LengthTracker::finish(Frame& graph) {
  fixed_ |= ~worthwhile_;
  for (BufferId buffer = 0; buffer < graph.buffers.size(); ++buffer)
    graph.buffers[buffer].flexible = follows(buffer);
}

}  // namespace spool::detail
