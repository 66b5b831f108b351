// The passes that hold for every target. Each leaves the graph's effect as it was.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// Drops what no output, state or check depends on.
void remove_dead_code(Graph& graph);
/// Computes a repeated instruction once.
void merge_common_subexpressions(Graph& graph);
/// Lets readers of a plain copy read the original, if that stays as it is.
void forward_copies(Graph& graph);
/// Moves the checks, with all that they depend on, ahead of everything else.
void hoist_checks(Graph& graph);
/// Moves each update of lasting state to just after the last instruction that it must follow, so that the
/// weight and its gradient are still in the cache, and the gradient's memory is free early.
void hasten_updates(Graph& graph);

/// All of the above, in order.
void simplify(Graph& graph);

/// Makes a step all or nothing: state that is written before the last check is first saved. Every target runs
/// this after its own passes.
void add_undo(Graph& graph);

}  // namespace spool::detail
