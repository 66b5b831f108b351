#include "compiler/internal/recompute.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace spool::detail {
namespace {

/// The bytes of temporaries that are alive at each instruction.
struct Occupancy {
  Occupancy(const Graph& graph, const RecomputeRules& rules)
      : first(graph.buffers.size(), graph.code.size()),
        last(graph.buffers.size()),
        bytes(graph.code.size() + 2) {
    const auto temporary_bytes = [&](const Value& value) {
      const bool counts = value.present() && graph.buffers[value.buffer].kind == Buffer::Kind::temporary;
      return counts ? graph.buffers[value.buffer].bytes : 0;
    };
    const auto touch = [&](const std::vector<Value>& values, size_t place) {
      for (const Value& value : values) {
        if (temporary_bytes(value) == 0) continue;
        first[value.buffer] = std::min(first[value.buffer], place);
        last[value.buffer] = place;
      }
    };
    for (size_t place = 0; place < graph.code.size(); ++place) {
      touch(graph.code[place].inputs, place);
      touch(graph.code[place].results, place);
    }
    touch(graph.outputs, graph.code.size());
    for (BufferId id = 0; id < graph.buffers.size(); ++id) {
      if (first[id] > last[id]) continue;
      bytes[first[id]] += graph.buffers[id].bytes;
      bytes[last[id] + 1] -= graph.buffers[id].bytes;
    }
    std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
    bytes.resize(graph.code.size());
    for (size_t place = 0; place < graph.code.size(); ++place) {
      const Instruction& instruction = graph.code[place];
      bytes[place] += rules.scratch_bytes(instruction);
      if (instruction.results.size() != 1 || !rules.memory.works_in_place(instruction)) continue;
      const int64_t size = temporary_bytes(instruction.results[0]);
      const auto gives_way = [&](const Value& in) {
        return temporary_bytes(in) == size && last[in.buffer] == place;
      };
      if (size > 0 && first[instruction.results[0].buffer] == place &&
          std::ranges::any_of(instruction.inputs, gives_way))
        bytes[place] -= size;
    }
  }

  /// The peak, and at how many places it is reached.
  std::pair<int64_t, int64_t> height() const {
    const int64_t peak = std::ranges::max(bytes);
    return {peak, std::ranges::count(bytes, peak)};
  }

  std::vector<size_t> first, last;  ///< By buffer.
  std::vector<int64_t> bytes;
};

/// The instructions that make a buffer again, just before its next reader.
struct Remake {
  BufferId buffer;
  size_t reader;
  int64_t small_bytes;  ///< An input up to this size is kept for it, rather than made again too.
  bool moves;           ///< Nothing has read it yet, so the first making goes.
  std::set<size_t> places = {};
  double worth = 0;
};

class RemakeFinder {
 public:
  RemakeFinder(const Graph& graph, const Occupancy& occupancy, const RecomputeRules& rules)
      : graph_(graph), uses_(graph), occupancy_(occupancy), rules_(rules) {}

  /// Of all that wait through `peak`, the best first.
  std::vector<Remake> around(size_t peak, int64_t least_bytes) const {
    std::vector<Remake> found;
    for (BufferId id = 0; id < graph_.buffers.size(); ++id) {
      if (occupancy_.first[id] >= peak || occupancy_.last[id] <= peak || uses_.is_output(id) ||
          graph_.buffers[id].bytes < least_bytes)
        continue;
      const std::span<const size_t> readers = uses_.readers(id);
      const auto next = std::ranges::lower_bound(readers, peak);
      if (next == readers.end() || *next == peak) continue;
      for (const int64_t share : {2, 16}) {
        Remake remake{id, *next, graph_.buffers[id].bytes / share, next == readers.begin()};
        if (!add_maker(remake, id)) continue;
        remake.moves &= graph_.code[*remake.places.rbegin()].results.size() == 1;
        int64_t cost = 1;
        for (const size_t place : remake.places) {
          if (!remake.moves || place != *remake.places.rbegin()) cost += rules_.cost(graph_.code[place]);
        }
        remake.worth = static_cast<double>(graph_.buffers[id].bytes) / static_cast<double>(cost);
        if (found.empty() || found.back().places != remake.places) found.push_back(std::move(remake));
      }
    }
    std::ranges::stable_sort(found, std::greater(), &Remake::worth);
    return found;
  }

 private:
  /// Also those of its inputs that are gone by then. False if it would not give the same values.
  bool add_maker(Remake& remake, BufferId buffer) const {
    constexpr size_t most_instructions = 64;
    const std::optional<size_t> place = uses_.producer(buffer);
    if (!place || remake.places.size() == most_instructions) return false;
    if (!remake.places.insert(*place).second) return true;
    const Instruction& maker = graph_.code[*place];
    const auto is_own = [&](const Value& result) {
      return !result.present() || uses_.producer(result.buffer);
    };
    if (maker.op->can_fail || maker.op->has_effects || !std::ranges::all_of(maker.results, is_own))
      return false;
    return std::ranges::all_of(maker.inputs, [&](const Value& input) {
      if (!input.present()) return true;
      const Buffer& read = graph_.buffers[input.buffer];
      const std::span<const size_t> writers = uses_.writers(input.buffer);
      // Even an earlier write to state counts, since a skipped step takes it back half way.
      if (read.kind != Buffer::Kind::temporary) return writers.empty() || writers.front() >= remake.reader;
      if (!writers.empty() && writers.back() >= *place) return false;
      return occupancy_.last[input.buffer] >= remake.reader || read.bytes <= remake.small_bytes ||
             add_maker(remake, input.buffer);
    });
  }

  const Graph& graph_;
  Uses uses_;
  const Occupancy& occupancy_;
  const RecomputeRules& rules_;
};

Graph with_remake(Graph graph, const Remake& remake, const Target& target) {
  std::map<BufferId, BufferId> fresh;
  std::vector<Instruction> again;
  again.reserve(remake.places.size());
  for (const size_t place : remake.places) {
    Instruction& copy = again.emplace_back(graph.code[place]);
    for (Value& input : copy.inputs) {
      if (fresh.contains(input.buffer)) input.buffer = fresh[input.buffer];
    }
    for (Value& result : copy.results) {
      if (!result.present()) continue;
      const Buffer like = graph.buffers[result.buffer];
      fresh[result.buffer] = graph.add_temporary(like.bytes, like.device);
      result.buffer = fresh[result.buffer];
    }
  }
  const auto reader = graph.code.begin() + static_cast<std::ptrdiff_t>(remake.reader);
  for (Instruction& later : std::span(reader, graph.code.end())) {
    for (Value& input : later.inputs) {
      if (input.buffer == remake.buffer) input.buffer = fresh[remake.buffer];
    }
  }
  graph.code.insert(reader, again.begin(), again.end());
  if (remake.moves) Rewriter(graph, target).run(remove_dead_code);
  return graph;
}

bool remake_one(Graph& graph, const RecomputeRules& rules, int64_t least_bytes) {
  const Occupancy now(graph, rules);
  const auto peak = static_cast<size_t>(std::ranges::max_element(now.bytes) - now.bytes.begin());
  for (const Remake& remake : RemakeFinder(graph, now, rules).around(peak, least_bytes)) {
    Graph changed = with_remake(graph, remake, rules.target);
    if (Occupancy(changed, rules).height() >= now.height()) continue;
    graph = std::move(changed);
    return true;
  }
  return false;
}

}  // namespace

std::vector<int64_t> live_bytes(const Graph& graph, const RecomputeRules& rules) {
  return Occupancy(graph, rules).bytes;
}

std::optional<Graph> with_lower_peak(Graph graph, const RecomputeRules& rules, int64_t least_bytes) {
  if (graph.code.empty()) return {};
  const int64_t peak = std::ranges::max(live_bytes(graph, rules));
  while (remake_one(graph, rules, least_bytes)) {
    if (std::ranges::max(live_bytes(graph, rules)) < peak) return graph;
  }
  return {};
}

}  // namespace spool::detail
