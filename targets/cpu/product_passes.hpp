// The passes that move a neighbour's work into a matrix product, in the order in which they are to run.
#pragma once
#include "compiler/internal/graph.hpp"

namespace spool::detail {

/// A bias, and a term as large as the result (a residual, another gradient), are added in registers.
void fuse_product_adds(Graph& graph);
/// A relu, or the relu_backward that takes a product as its gradient, is applied to the sums in registers.
void fuse_product_relu(Graph& graph);
/// A gradient that only its optimizer reads goes there from L1, and is never stored.
void fuse_product_update(Graph& graph);
/// Plain SGD on the rows of a table takes each use of a row as it comes, with no sorting and no gradient
/// stored.
void fuse_row_descent(Graph& graph);
/// A product whose result is only copied into another order of dims, as when attention heads are merged,
/// writes that order itself.
void fuse_product_permutes(Graph& graph);

}  // namespace spool::detail
