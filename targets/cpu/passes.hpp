// What is fused for the CPU's kernels. Fusion goes by pattern, never by a network's size.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// Runs simplify() and all the passes of this folder.
void optimize_for_cpu(Graph& graph);

}  // namespace spool::detail
