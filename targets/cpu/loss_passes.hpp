// The passes after which a loss over labels and its gradient come from one kernel, in the order in which they
// run. They leave dead code behind.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// nll_loss(log_softmax(x)) becomes cross_entropy(x), and the backward op of log_softmax goes.
void fuse_softmax_into_losses(Graph& graph);

/// A loss's gradient is not multiplied by the 1 that a backward pass starts from.
void skip_unit_seeds(Graph& graph);

}  // namespace spool::detail
