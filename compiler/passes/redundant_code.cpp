// The passes that drop an instruction whose values are already in other memory.
#include <algorithm>
#include <string_view>

#include "compiler/internal/passes.hpp"
#include "ops/internal/copy.hpp"

namespace spool::detail {
namespace {

/// Sends the readers of a dropped result there.
class Redirects {
 public:
  explicit Redirects(const Graph& graph) : starts_(graph.buffers.size()) {}

  /// From now on, `buffer` starts where `target` does.
  void add(BufferId buffer, const Value& target) { starts_[buffer] = {target.buffer, target.offset}; }

  void apply(std::vector<Value>& values) const {
    for (Value& value : values) {
      if (!value.present() || starts_[value.buffer].buffer == no_buffer) continue;
      value.offset += starts_[value.buffer].offset;
      value.buffer = starts_[value.buffer].buffer;
    }
  }

 private:
  struct Start {
    BufferId buffer = no_buffer;
    int64_t offset = 0;
  };
  std::vector<Start> starts_;
};

size_t hash_of(const Instruction& instruction) {
  const std::span<const std::byte> settings = instruction.attrs.bytes();
  size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(settings.data()), settings.size()});
  const auto mix = [&](size_t part) { hash = (hash ^ part) * 0x9e3779b97f4a7c15; };
  mix(std::hash<const Op*>()(instruction.op));
  for (const Value& input : instruction.inputs) {
    mix(input.buffer);
    mix(static_cast<size_t>(input.offset));
  }
  return hash;
}

bool is_same_call(const Graph& graph, const Instruction& a, const Instruction& b) {
  const auto is_alike = [&](const Value& x, const Value& y) {
    return x.type == y.type && graph.buffers[x.buffer].device == graph.buffers[y.buffer].device;
  };
  return a.op == b.op && a.attrs == b.attrs && a.attrs.owner == b.attrs.owner && a.inputs == b.inputs &&
         std::ranges::equal(a.results, b.results, is_alike);
}

}  // namespace

void forward_copies(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  Redirects redirects(graph);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    Instruction& copy = graph.code[place];
    redirects.apply(copy.inputs);
    if (copy.op != &copy_op) continue;
    const Value& from = copy.inputs[0];
    const Value& to = copy.results[0];
    if (from.type != to.type || !uses.producer(to.buffer) || !graph.covers_buffer(to)) continue;
    if (uses.written_between(from.buffer, place, graph.code.size())) continue;
    // Outputs may be copied onto arguments or state, so they must not be read from there.
    if (uses.is_output(to.buffer) && graph.buffers[from.buffer].kind != Buffer::Kind::temporary) continue;
    redirects.add(to.buffer, from);
    rewriter.drop(copy);
  }
  redirects.apply(graph.outputs);
}

void merge_common_subexpressions(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  Redirects redirects(graph);
  // The latest instruction with each hash, in an open table: a node apiece would make planning wait on
  // malloc.
  std::vector<std::pair<size_t, size_t>> latest(2 * graph.code.size() + 1);
  for (size_t place = 0; place < graph.code.size(); ++place) {
    Instruction& instruction = graph.code[place];
    redirects.apply(instruction.inputs);
    const auto is_own = [&](const Value& result) {
      return uses.producer(result.buffer) && graph.covers_buffer(result);
    };
    if (instruction.op->has_effects || !std::ranges::all_of(instruction.results, is_own)) continue;

    const size_t hash = hash_of(instruction) | size_t{1} << 63;
    size_t slot = hash % latest.size();
    while (latest[slot].first != 0 && latest[slot].first != hash) slot = (slot + 1) % latest.size();
    if (latest[slot].first == 0) latest[slot] = {hash, place};
    size_t& earlier = latest[slot].second;
    const auto changed = [&](const Value& input) {
      return input.present() && uses.written_between(input.buffer, earlier, place);
    };
    if (earlier == place || !is_same_call(graph, graph.code[earlier], instruction) ||
        std::ranges::any_of(instruction.inputs, changed)) {
      earlier = place;
      continue;
    }
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      redirects.add(instruction.results[i].buffer, graph.code[earlier].results[i]);
    }
    rewriter.drop(instruction);
  }
  redirects.apply(graph.outputs);
}

}  // namespace spool::detail
