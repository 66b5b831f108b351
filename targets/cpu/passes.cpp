#include "targets/cpu/passes.hpp"

#include "compiler/internal/passes.hpp"
#include "targets/cpu/conv_passes.hpp"
#include "targets/cpu/elementwise_chains.hpp"
#include "targets/cpu/loss_passes.hpp"
#include "targets/cpu/product_passes.hpp"

namespace spool::detail {

void optimize_for_cpu(Graph& graph) {
  simplify(graph);
  fuse_softmax_into_losses(graph);
  remove_dead_code(graph);
  skip_unit_seeds(graph);
  remove_dead_code(graph);
  move_activations_behind_pools(graph);
  skip_unpooling(graph);
  fuse_into_convolutions(graph);
  fuse_product_adds(graph);
  fuse_product_relu(graph);
  fuse_product_update(graph);
  fuse_row_descent(graph);
  fuse_product_permutes(graph);
  // Last, since the patterns above cannot see into a chain.
  fuse_elementwise_chains(graph);
}

}  // namespace spool::detail
