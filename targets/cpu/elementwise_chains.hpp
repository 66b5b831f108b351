#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// Its attrs' owner is the list of its steps.
extern const Op elementwise_chain_op;

/// Turns elementwise instructions that feed each other into one pass over blocks that stay in the cache.
void fuse_elementwise_chains(Graph& graph);

}  // namespace spool::detail
