// The CPU's kernels for the ops of compiler/internal/fused.hpp.
#pragma once
#include "compiler/internal/fused.hpp"
#include "ops/internal/kernels/block_program.hpp"

namespace spool::detail {

/// The products that choose_f32_product() does more to in registers.
inline bool has_epilogue(const Op& op) {
  return &op == &product_add_op || &op == &product_relu_op || &op == &product_gate_op;
}

/// Whether the update could take the product's sums from L1, as they are made.
bool suits_product_update(const Instruction& fused);
void choose_product_update(const Call& call, Kernel& kernel);

/// A chain as one pass over blocks that stay in the cache. The kernel points into this.
class BlockChain {
 public:
  BlockChain(const Instruction& instruction, Kernel& kernel);

 private:
  std::vector<kernels::Walk> operands_;
  std::vector<kernels::BlockStep> steps_;
};

}  // namespace spool::detail
