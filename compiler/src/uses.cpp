#include "compiler/src/uses.hpp"

#include <algorithm>

namespace spool::detail {
namespace {

bool any_between(const std::vector<size_t>& places, size_t after, size_t before) {
  const auto next = std::ranges::upper_bound(places, after);
  return next != places.end() && *next < before;
}

void note(std::vector<size_t>& places, size_t place) {
  if (places.empty() || places.back() != place) places.push_back(place);
}

}  // namespace

Uses::Uses(const Graph& graph) : graph_(graph), uses_(graph.buffers.size()) {
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const Instruction& instruction = graph.code[place];
    if (instruction.op == nullptr) continue;
    for (const Value& input : instruction.inputs) {
      if (input.present()) note(uses_[input.buffer].readers, place);
    }
    for (const Value& result : instruction.results) {
      if (result.present()) note(uses_[result.buffer].writers, place);
    }
    if (instruction.op->can_fail) checks_.push_back(place);
    if (instruction.op->has_effects) effects_.push_back(place);
  }
  for (const Value& output : graph.outputs) uses_[output.buffer].is_output = true;
}

std::optional<size_t> Uses::producer(BufferId buffer) const {
  if (buffer >= uses_.size()) return std::nullopt;
  const Buffer& described = graph_.buffers[buffer];
  if (described.kind != Buffer::Kind::temporary || described.flexible || writers(buffer).size() != 1)
    return std::nullopt;
  return writers(buffer)[0];
}

std::optional<size_t> Uses::sole_consumer(BufferId buffer) const {
  if (!producer(buffer) || is_output(buffer) || readers(buffer).size() != 1) return std::nullopt;
  return readers(buffer)[0];
}

bool Uses::written_between(BufferId buffer, size_t after, size_t before) const {
  return any_between(writers(buffer), after, before);
}

bool Uses::read_between(BufferId buffer, size_t after, size_t before) const {
  return any_between(readers(buffer), after, before);
}

bool Uses::can_move(size_t from, size_t to) const {
  const Instruction& moved = graph_.code[from];
  const auto [after, before] = std::minmax(from, to);
  // A kernel may rely on any check before it, so nothing overtakes a check, and a check never falls behind.
  if (to < from ? any_between(checks_, after, before) : moved.op->can_fail && after + 1 < before)
    return false;
  if (moved.op->has_effects && any_between(effects_, after, before)) return false;
  for (const Value& input : moved.inputs) {
    if (input.present() && written_between(input.buffer, after, before)) return false;
  }
  for (const Value& result : moved.results) {
    if (!result.present()) continue;
    if (written_between(result.buffer, after, before) || read_between(result.buffer, after, before))
      return false;
  }
  return true;
}

}  // namespace spool::detail
