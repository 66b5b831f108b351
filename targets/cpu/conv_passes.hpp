// The passes for convolutions and pooling, in the order in which they run.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// max_pool(relu(x)) becomes relu(max_pool(x)), and the backward ops trade places too, so both rectifiers
/// work on the pool's small side. Also for relu6, hardtanh, and leaky_relu with a positive slope.
void move_activations_behind_pools(Graph& graph);

/// Those who read a max pool's gradient only to sum its planes or for a convolution's gradients read the
/// pooled gradient instead. If that leaves no reader, the large gradient is never made.
void skip_unpooling(Graph& graph);

/// A max pool, an elementwise op of one input, or both in that order, work on a convolution's result while it
/// is in cache.
void fuse_into_convolutions(Graph& graph);

}  // namespace spool::detail
