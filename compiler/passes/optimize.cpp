#include "compiler/internal/passes.hpp"

namespace spool::detail {

bool Rewriter::settle() {
  if (!std::exchange(edited_, false)) return false;
  std::erase_if(graph.code, [](const Instruction& instruction) { return instruction.op == nullptr; });
  uses_.reset();
  return true;
}

void simplify(Rewriter& rewriter) {
  for (const auto pass :
       {remove_dead_code, forward_copies, merge_common_subexpressions, hoist_checks, hasten_updates})
    rewriter.run(pass);
}

void optimize(Graph& graph, const Target& target) {
  Rewriter rewriter(graph, target);
  simplify(rewriter);
  for (const auto pass : {fuse_softmax_into_losses, skip_unit_seeds}) {
    if (rewriter.run(pass)) rewriter.run(remove_dead_code);
  }
  target.before_fusion(rewriter);
  for (const auto pass : {fuse_product_adds, fuse_product_activations, fuse_product_update})
    rewriter.run(pass);
  target.after_fusion(rewriter);
  // Last, since no other pattern can see into a chain.
  rewriter.run(fuse_elementwise_chains);
}

}  // namespace spool::detail
