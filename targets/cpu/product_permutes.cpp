#include "ops/internal/copy.hpp"
#include "ops/internal/matmul.hpp"
#include "targets/cpu/passes.hpp"

namespace spool::detail {
namespace {

/// Where each element of `made` ends up in `copied`, if `read` is `made` with its dims in another order.
std::optional<Operand> layout_after_copy(const Operand& made, const Operand& read, const Operand& copied) {
  if (read.numel != made.numel || made.numel == 0 || copied.dtype != made.dtype) return {};
  Shape strides;
  for (int64_t dim = 0; dim < made.rank(); ++dim) {
    const auto is_same_dim = [&](int64_t other) {
      return read.shape[other] == made.shape[dim] && read.strides[other] == made.strides[dim];
    };
    int64_t other = 0;
    while (other < read.rank() && !is_same_dim(other)) ++other;
    if (made.shape[dim] > 1 && other == read.rank()) return {};
    strides.push_back(made.shape[dim] > 1 ? copied.strides[other] : 1);
  }
  return Operand(made.shape, strides, made.dtype);
}

}  // namespace

void fuse_product_permutes(Rewriter& rewriter) {
  for (Instruction& product : rewriter.graph.code) {
    if (product.op != &product_op) continue;
    Value& made = product.results[0];
    Instruction* copy = rewriter.sole_follower(made);
    if (copy == nullptr || copy->op != &copy_op || made.type.dtype != DType::f32) continue;
    const Value& copied = copy->results[0];
    const std::optional<Operand> layout = layout_after_copy(made.type, copy->inputs[0].type, copied.type);
    // The kernel stores whole vectors of a row.
    if (!layout || layout->strides.back() != 1) continue;
    made = {copied.buffer, copied.offset, *layout};
    rewriter.drop(*copy);
  }
}

}  // namespace spool::detail
