#include "targets/c/state/ram.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/internal/tape.hpp"
#include "compiler/internal/checks.hpp"
#include "compiler/internal/passes.hpp"
#include "compiler/internal/recompute.hpp"
#include "targets/c/int8/int8.hpp"
#include "targets/c/passes.hpp"
#include "targets/c/text.hpp"

namespace spool::detail::c {
namespace {

/// Roughly in instructions of the device.
int64_t time_of(const Instruction& instruction) {
  int64_t time = 2 * multiply_adds(instruction);
  for (const std::vector<Value>* operands : {&instruction.inputs, &instruction.results}) {
    for (const Value& value : *operands) time += value.present() ? 2 * value.type.numel : 0;
  }
  return time;
}

double total_time(const Graph& graph) {
  int64_t time = 1;
  for (const Instruction& instruction : graph.code) time += time_of(instruction);
  return static_cast<double>(time);
}

RecomputeRules ram_rules() { return {target(), {1, works_in_place}, scratch_bytes, time_of}; }

int64_t peak_of(const Graph& graph) {
  return graph.code.empty() ? 0 : std::ranges::max(live_bytes(graph, ram_rules()));
}

/// A chain stores nothing between its steps, but holds all its inputs at once, which can take more RAM.
Graph with_chains(Graph graph) {
  const int64_t peak = peak_of(graph);
  Rewriter(graph, target()).run(fuse_elementwise_chains);
  const std::vector<int64_t> live = live_bytes(graph, ram_rules());
  std::vector<Instruction> code;
  for (size_t place = 0; place < live.size(); ++place) {
    if (graph.code[place].op == &elementwise_chain_op && live[place] > peak) {
      std::ranges::transform(Chain::of(graph.code[place].attrs).steps, std::back_inserter(code),
                             &Chain::Step::instruction);
    } else {
      code.push_back(graph.code[place]);
    }
  }
  graph.code = std::move(code);
  return graph;
}

/// A graph that is through all passes.
struct Finished {
  explicit Finished(Graph bare) : graph(with_chains(bare)) {
    for (Graph* form : {&graph, &bare}) {
      add_undo(*form);
      put_channels_last(*form);
    }
    sizes = Work(graph).sizes;
    const WorkSizes unchained = Work(bare).sizes;
    if (std::ranges::equal(sizes, unchained, std::less_equal())) return;
    graph = std::move(bare);
    sizes = unchained;
  }
  int64_t bytes() const {
    int64_t total = 0;
    for (size_t i = 0; i < sizes.size(); ++i) total += sizes[i] * size_of(work_dtypes[i]);
    return total;
  }

  Graph graph;
  WorkSizes sizes{};
};

/// The forms of one step, each of which takes less RAM than the one before.
class Shrinking {
 public:
  explicit Shrinking(const Graph& graph)
      : best(graph), bare_(graph), most_instructions_(16 * graph.code.size()) {}

  /// As far as each percent more time saves four of all the RAM.
  void shrink_cheaply(int64_t other_bytes) {
    const auto burden = [&](const Graph& graph) {
      return std::pow(total_time(graph), 4) * static_cast<double>(other_bytes + peak_of(graph));
    };
    const double most_time = 1.1 * total_time(bare_);
    const int64_t least_bytes = peak_of(bare_) / 100;
    bool changed = false;
    for (std::optional<Graph> next = with_lower_peak(bare_, ram_rules(), least_bytes);
         next && total_time(*next) <= most_time; next = with_lower_peak(*next, ram_rules(), least_bytes)) {
      if (burden(*next) >= burden(bare_)) continue;
      bare_ = *next;
      changed = true;
    }
    if (changed) take_if_smaller();
  }

  /// Whatever the time. Flash has its limits too.
  bool shrink() {
    while (bare_.code.size() < most_instructions_) {
      std::optional<Graph> next = with_lower_peak(bare_, ram_rules(), 0);
      if (!next) break;
      bare_ = std::move(*next);
      if (take_if_smaller()) return true;
    }
    return false;
  }

  Finished best;

 private:
  bool take_if_smaller() {
    Finished next(bare_);
    if (next.bytes() >= best.bytes()) return false;
    best = std::move(next);
    return true;
  }

  Graph bare_;
  size_t most_instructions_;
};

}  // namespace

void fit_in_ram(std::vector<Function>& functions, int64_t budget,
                const std::function<int64_t(const WorkSizes&)>& state_bytes) {
  std::vector<Shrinking> steps;
  steps.reserve(functions.size());
  for (const Function& function : functions) {
    steps.emplace_back(function.graph);
    if (std::ranges::count(function.recorded->operations, &backward_mark_op, &Operation::op) > 0)
      steps.back().shrink_cheaply(state_bytes({}));
  }
  // The order of the tries does not depend on the budget, so the least of them is a budget that fits.
  for (int64_t least = INT64_MAX; budget > 0;) {
    WorkSizes shared{};
    for (const Shrinking& step : steps) widen(shared, step.best.sizes);
    least = std::min(least, state_bytes(shared));
    if (least <= budget) break;
    if (!std::ranges::max_element(steps, {}, [](const Shrinking& step) {
           return step.best.bytes();
         })->shrink()) {
      fail(who, "the state cannot fit a RAM budget of {} bytes; the least that would do is {}", budget,
           least);
    }
  }
  for (size_t i = 0; i < steps.size(); ++i) functions[i].graph = std::move(steps[i].best.graph);
}

}  // namespace spool::detail::c
