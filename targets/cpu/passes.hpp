// The passes that only the CPU has kernels for, in the order in which they run.
#pragma once
#include "compiler/internal/passes.hpp"

namespace spool::detail {

/// max_pool(relu(x)) becomes relu(max_pool(x)), and the backward ops trade places too, so both rectifiers
/// work on the pool's small side. Also for relu6, hardtanh, and leaky_relu with a positive slope.
void move_activations_behind_pools(Rewriter& rewriter);
/// Those who read a max pool's gradient only to sum its planes or for a convolution's gradients read the
/// pooled gradient instead. If that leaves no reader, the large gradient is never made.
void skip_unpooling(Rewriter& rewriter);
/// A batch norm with given statistics becomes part of the filters before it, if they are smaller than its
/// input.
void fold_norms_into_filters(Rewriter& rewriter);
/// A batch norm adds a residual and applies a rectifier in its own pass, and its backward op undoes the
/// latter.
void fuse_into_batch_norms(Rewriter& rewriter);
/// A max pool, an elementwise op of one input, or both in that order, work on a convolution's result while it
/// is in cache.
void fuse_into_convolutions(Rewriter& rewriter);
/// Plain SGD on the rows of a table takes each use of a row as it comes, with no sorting and no gradient
/// stored.
void fuse_row_descent(Rewriter& rewriter);
/// A product whose result is only copied into another order of dims, as when attention heads are merged,
/// writes that order itself.
void fuse_product_permutes(Rewriter& rewriter);
/// Images stay [batch, channels / lanes, height, width, lanes] from one convolution to the next, where that
/// pays.
void keep_images_in_lanes(Rewriter& rewriter);

}  // namespace spool::detail
