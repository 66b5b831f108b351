// The passes by which a step keeps less: a value that only waits through the peak is dropped, and made again
// later.
#pragma once
#include <optional>

#include "compiler/internal/memory_plan.hpp"
#include "compiler/internal/passes.hpp"

namespace spool::detail {

struct RecomputeRules {
  const Target& target;
  MemoryRules memory;
  int64_t (*scratch_bytes)(const Instruction&);
  int64_t (*cost)(const Instruction&);  ///< In any unit.
};

/// Spares a convolution's result from being kept for the batch norm after it, if that has frozen statistics.
/// It leaves dead code.
void fold_frozen_norm_gradients(Rewriter& rewriter);

/// Of the temporaries and scratch, at each instruction.
std::vector<int64_t> live_bytes(const Graph& graph, const RecomputeRules& rules);

/// Takes the values of at least `least_bytes` that free the most for their cost, until the peak is lower.
/// Gives nothing if it cannot be. Checks and writes to state are neither repeated nor reordered, so a step
/// stays all or nothing. It comes before add_undo().
std::optional<Graph> with_lower_peak(Graph graph, const RecomputeRules& rules, int64_t least_bytes);

}  // namespace spool::detail
