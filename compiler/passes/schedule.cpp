// The passes that change the order of instructions.
#include <algorithm>
#include <numeric>

#include "compiler/internal/passes.hpp"

namespace spool::detail {
namespace {

/// Instructions of equal rank keep their order.
void sort_by_rank(Rewriter& rewriter, const std::vector<size_t>& ranks) {
  if (std::ranges::is_sorted(ranks)) return;
  std::vector<size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t place) { return ranks[place]; });
  std::vector<Instruction> sorted;
  sorted.reserve(order.size());
  for (const size_t place : order) sorted.push_back(std::move(rewriter.graph.code[place]));
  rewriter.graph.code = std::move(sorted);
  rewriter.note_edit();
}

/// For each buffer, the highest marks of the instructions seen so far that read it and that write it.
class Conflicts {
 public:
  explicit Conflicts(const Graph& graph) : read_(graph.buffers.size()), written_(graph.buffers.size()) {}

  /// The highest mark among those that cannot swap places with this instruction; 0 if there is none.
  size_t highest(const Instruction& instruction) const {
    size_t mark = instruction.op->has_effects ? effects_ : 0;
    for (const Value& input : instruction.inputs) {
      if (input.present()) mark = std::max(mark, written_[input.buffer]);
    }
    for (const Value& result : instruction.results) {
      if (result.present()) mark = std::max({mark, written_[result.buffer], read_[result.buffer]});
    }
    return mark;
  }

  void add(const Instruction& instruction, size_t mark) {
    if (instruction.op->has_effects) effects_ = std::max(effects_, mark);
    for (const Value& input : instruction.inputs) {
      if (input.present()) read_[input.buffer] = std::max(read_[input.buffer], mark);
    }
    for (const Value& result : instruction.results) {
      if (result.present()) written_[result.buffer] = std::max(written_[result.buffer], mark);
    }
  }

 private:
  std::vector<size_t> read_;
  std::vector<size_t> written_;
  size_t effects_ = 0;
};

}  // namespace

void hoist_checks(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph;
  Conflicts hoisted(graph);
  std::vector<size_t> ranks(graph.code.size(), 1);
  for (size_t place = graph.end_of_checks(); place-- > 0;) {
    const Instruction& instruction = graph.code[place];
    if (!graph.counts_as_check(instruction) && hoisted.highest(instruction) == 0) continue;
    hoisted.add(instruction, 1);
    ranks[place] = 0;
  }
  sort_by_rank(rewriter, ranks);
}

void hasten_updates(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph;
  Conflicts earlier(graph);
  std::vector<size_t> ranks(graph.code.size());
  const size_t end_of_checks = graph.end_of_checks();
  for (size_t place = 0; place < graph.code.size(); ++place) {
    const Instruction& instruction = graph.code[place];
    const bool hastened =
        place >= end_of_checks && instruction.op->updates > 0 && graph.writes_state(instruction);
    ranks[place] = hastened ? std::max(end_of_checks, earlier.highest(instruction)) : place + 1;
    earlier.add(instruction, ranks[place]);
  }
  sort_by_rank(rewriter, ranks);
}

}  // namespace spool::detail
