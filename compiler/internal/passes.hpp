// The passes that all targets share, in the order in which optimize() runs them. Each leaves the graph's
// effect as it was. Fusion goes by pattern, never by a network's size.
#pragma once
#include "compiler/internal/target.hpp"
#include "compiler/internal/uses.hpp"

namespace spool::detail {

/// Runs passes, and keeps one Uses for them until one reports an edit.
class Rewriter {
 public:
  Rewriter(Graph& rewritten, const Target& its_target) : graph(rewritten), target(its_target) {}

  /// Whether the pass changed anything.
  bool run(void (*pass)(Rewriter&)) {
    pass(*this);
    return settle();
  }
  /// As of the last settle().
  const Uses& uses() { return uses_ ? *uses_ : uses_.emplace(graph); }
  /// The instruction keeps its place, with a null op, until settle().
  void drop(Instruction& instruction) {
    instruction.op = nullptr;
    note_edit();
  }
  using Insertions = std::vector<std::pair<size_t, Instruction>>;
  /// Puts each instruction before its place, and those of one place in order. It ends the pass's use of
  /// places.
  void insert_before(Insertions insertions);
  /// For a pass that changes operands or the order, but may drop nothing.
  void note_edit() { edited_ = true; }
  /// After an edit, removes what was dropped and forgets the uses.
  bool settle();
  /// The only reader of a value that fills its buffer, if nothing else writes that reader's results: the
  /// value's maker could then write them instead. Otherwise null.
  Instruction* sole_follower(const Value& value);
  bool can_fuse(const Instruction& fused) const {
    return target.has_kernel(*fused.op) && target.accepts(graph, fused);
  }

  Graph& graph;
  const Target& target;

 private:
  std::optional<Uses> uses_;
  bool edited_ = false;
};

/// Drops what no output, state or check depends on.
void remove_dead_code(Rewriter& rewriter);
/// Lets readers of a plain copy read the original, if that stays as it is.
void forward_copies(Rewriter& rewriter);
/// Computes a repeated instruction once.
void merge_common_subexpressions(Rewriter& rewriter);
/// Moves the checks, with all that they depend on, ahead of everything else.
void hoist_checks(Rewriter& rewriter);
/// Moves each update of lasting state to just after the last instruction that it must follow, so that the
/// weight and its gradient are still in the cache, and the gradient's memory is free early.
void hasten_updates(Rewriter& rewriter);
/// All of the above.
void simplify(Rewriter& rewriter);

/// nll_loss(log_softmax(x)) becomes cross_entropy(x), and the backward op of log_softmax goes.
void fuse_softmax_into_losses(Rewriter& rewriter);
/// A loss's gradient is not multiplied by the 1 that a backward pass starts from.
void skip_unit_seeds(Rewriter& rewriter);
/// A product adds a bias, and a term as large as its result (a residual, another gradient).
void fuse_product_adds(Rewriter& rewriter);
/// A product applies an activation, or the relu_backward that takes it as its gradient.
void fuse_product_activations(Rewriter& rewriter);
/// A gradient that only its optimizer and check_finite read is computed there, and never stored.
void fuse_product_update(Rewriter& rewriter);
/// Elementwise instructions that feed each other become one.
void fuse_elementwise_chains(Rewriter& rewriter);

}  // namespace spool::detail
