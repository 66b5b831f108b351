#include "compiler/internal/uses.hpp"

#include <algorithm>
#include <numeric>

namespace spool::detail {
namespace {

bool any_between(std::span<const size_t> places, size_t after, size_t before) {
  const auto next = std::ranges::upper_bound(places, after);
  return next != places.end() && *next < before;
}

}  // namespace

Uses::Places::Places(const Graph& graph, std::vector<Value> Instruction::*operands)
    : starts_(graph.buffers.size() + 1) {
  std::vector<std::pair<BufferId, size_t>> found;
  for (size_t place = 0; place < graph.code.size(); ++place) {
    if (graph.code[place].op == nullptr) continue;
    const std::vector<Value>& values = graph.code[place].*operands;
    for (auto value = values.begin(); value != values.end(); ++value) {
      if (!value->present() || std::ranges::find(values, value->buffer, &Value::buffer) != value) continue;
      found.emplace_back(value->buffer, place);
      ++starts_[value->buffer];
    }
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  places_.resize(found.size());
  for (auto use = found.rbegin(); use != found.rend(); ++use) places_[--starts_[use->first]] = use->second;
}

Uses::Uses(const Graph& graph)
    : graph_(graph),
      readers_(graph, &Instruction::inputs),
      writers_(graph, &Instruction::results),
      is_output_(graph.buffers.size()) {
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const Op* op = graph.code[place].op;
    if (op != nullptr && op->can_fail) checks_.push_back(place);
    if (op != nullptr && op->has_effects) effects_.push_back(place);
  }
  for (const Value& output : graph.outputs) is_output_[output.buffer] = true;
}

std::optional<size_t> Uses::producer(BufferId buffer) const {
  if (buffer >= is_output_.size()) return std::nullopt;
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
