#include "compiler/internal/target.hpp"

#include "targets/cpu/passes.hpp"
#include "targets/cpu/program.hpp"

namespace spool::detail {
namespace {

class CpuTarget final : public DeviceTarget {
  bool has_kernel(const Op& op) const override {
    return op.choose != nullptr || has_epilogue(op) || &op == &product_update_op ||
           &op == &elementwise_chain_op;
  }
  bool accepts(const Graph& /*graph*/, const Instruction& instruction) const override {
    if (instruction.op == &product_update_op) return suits_product_update(instruction);
    return !has_epilogue(*instruction.op) || instruction.results[0].type.dtype == DType::f32;
  }
  void before_fusion(Rewriter& rewriter) const override {
    for (const auto pass : {move_activations_behind_pools, skip_unpooling, fuse_into_convolutions})
      rewriter.run(pass);
  }
  void after_fusion(Rewriter& rewriter) const override {
    for (const auto pass : {fuse_row_descent, fuse_product_permutes}) rewriter.run(pass);
  }
  std::unique_ptr<Executable> make_executable(Graph graph) const override {
    return std::make_unique<Program>(std::move(graph));
  }
};

}  // namespace

const DeviceTarget& cpu_target() {
  static const CpuTarget target;
  return target;
}

}  // namespace spool::detail
