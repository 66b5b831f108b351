#include "compiler/internal/target.hpp"

#include "compiler/internal/passes.hpp"
#include "targets/cpu/conv_passes.hpp"
#include "targets/cpu/elementwise_chains.hpp"
#include "targets/cpu/loss_passes.hpp"
#include "targets/cpu/product_passes.hpp"
#include "targets/cpu/program.hpp"

namespace spool::detail {
namespace {

class CpuTarget final : public DeviceTarget {
  bool has_kernel(const Op& op) const override { return op.choose != nullptr; }
  std::unique_ptr<Executable> make_executable(Graph graph) const override {
    return std::make_unique<Program>(std::move(graph));
  }
  void before_fusion(Graph& graph) const override {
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
};

}  // namespace

const DeviceTarget& cpu_target() {
  static const CpuTarget target;
  return target;
}

}  // namespace spool::detail
