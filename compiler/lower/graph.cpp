#include "compiler/internal/graph.hpp"

#include <algorithm>

namespace spool::detail {

BufferId Graph::add_temporary(int64_t bytes, Device device) {
  buffers.push_back({.bytes = bytes, .device = device});
  return buffers.size() - 1;
}

bool Frame::covers_buffer(const Value& value) const {
  return value.offset == 0 && value.type.contiguous && value.type.span_bytes() == buffers[value.buffer].bytes;
}

bool Graph::writes_state(const Instruction& instruction) const {
  return std::ranges::any_of(instruction.results, [&](const Value& result) {
    return result.present() && buffers[result.buffer].kind != Buffer::Kind::temporary;
  });
}

bool Graph::counts_as_check(const Instruction& instruction) const {
  const auto is_temporary = [&](const Value& result) {
    return result.present() && buffers[result.buffer].kind == Buffer::Kind::temporary;
  };
  return instruction.op->can_fail ||
         (may_skip && writes_state(instruction) && std::ranges::any_of(instruction.results, is_temporary));
}

size_t Graph::end_of_checks() const {
  size_t end = code.size();
  while (end > 0 && !counts_as_check(code[end - 1])) --end;
  return end;
}

bool has_work(const Instruction& instruction) {
  const auto has_elements = [](const Value& result) { return result.present() && result.type.numel > 0; };
  return instruction.results.empty() || instruction.op->can_fail || instruction.op->has_effects ||
         std::ranges::any_of(instruction.results, has_elements);
}

InstructionCall::InstructionCall(const Instruction& instruction) : instruction_(instruction) {
  if (std::max(instruction.inputs.size(), instruction.results.size()) > most_operands) {
    fail(instruction.op->name, "an instruction takes at most {} inputs and results", most_operands);
  }
  const auto type_of = [](const Value& value) { return value.present() ? &value.type : nullptr; };
  std::ranges::transform(instruction.inputs, inputs_, type_of);
  std::ranges::transform(instruction.results, results_, type_of);
}

Call InstructionCall::call() const {
  return {*instruction_.op,
          instruction_.attrs,
          {inputs_, instruction_.inputs.size()},
          {results_, instruction_.results.size()}};
}

}  // namespace spool::detail
