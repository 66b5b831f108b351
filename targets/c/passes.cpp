#include "targets/c/passes.hpp"

#include <algorithm>

#include "compiler/internal/checks.hpp"
#include "compiler/internal/recompute.hpp"
#include "ops/internal/pool.hpp"
#include "targets/c/products/products.hpp"

namespace spool::detail::c {
namespace {

/// Runs the instruction now. Its results become constants, unless a check fails.
bool evaluate(Graph& graph, const Instruction& instruction) {
  std::vector<Ref<Storage>> storages;
  std::vector<void*> inputs;
  std::vector<void*> results;
  for (const Value& input : instruction.inputs) {
    inputs.push_back(input.present() ? graph.buffers[input.buffer].storage->data + input.offset : nullptr);
  }
  for (const Value& result : instruction.results) {
    results.push_back(storages.emplace_back(Storage::allocate(result.type.span_bytes(), Device::cpu))->data);
  }
  Kernel kernel;
  instruction.op->choose(InstructionCall(instruction).call(), kernel);
  const Ref<Storage> scratch = Storage::allocate(kernel.scratch_bytes, Device::cpu);
  if (Fault fault; !kernel.run({inputs.data(), results.data(), scratch->data}, fault)) return false;
  for (size_t i = 0; i < storages.size(); ++i) {
    graph.buffers[instruction.results[i].buffer] = {Buffer::Kind::lasting, storages[i]->bytes, storages[i]};
  }
  return true;
}

/// What follows from frozen tensors alone moves from RAM to flash, unless it is far larger than they are.
void fold_constants(Rewriter& rewriter, const std::function<bool(const Buffer&)>& is_frozen) {
  constexpr int64_t small_bytes = 1024;
  Graph& graph = rewriter.graph;
  const Uses& uses = rewriter.uses();
  for (Instruction& instruction : graph.code) {
    bool foldable = !instruction.op->has_effects && instruction.op->updates == 0;
    int64_t room = instruction.inputs.empty() ? 8 : small_bytes;
    for (const Value& input : instruction.inputs) {
      if (!input.present()) continue;
      foldable &= is_frozen(graph.buffers[input.buffer]);
      room += input.type.span_bytes();
    }
    for (const Value& result : instruction.results) {
      foldable =
          foldable && uses.producer(result.buffer) && graph.covers_buffer(result) && result.type.numel > 0;
      room -= result.type.span_bytes();
    }
    if (foldable && room >= 0 && evaluate(graph, instruction)) rewriter.drop(instruction);
  }
  rewriter.settle();
}

/// Only a backward pass reads where the winners were.
void drop_unused_places(Rewriter& rewriter) {
  const Uses& uses = rewriter.uses();
  for (Instruction& instruction : rewriter.graph.code) {
    if (instruction.op != &max_pool_op) continue;
    const BufferId places = instruction.results[1].buffer;
    if (!uses.readers(places).empty() || uses.is_output(places)) continue;
    instruction.results[1] = {};
    rewriter.note_edit();
  }
}

class CTarget final : public Target {
 public:
  bool has_kernel(const Op& op) const override {
    return kernel_for(op) != nullptr && (makes_chains || &op != &elementwise_chain_op);
  }
  /// A gradient is left to its readers only if the factors that must be kept instead are smaller.
  bool accepts(const Graph& graph, const Instruction& instruction) const override {
    if (instruction.op != &product_update_op && instruction.op != &check_product_op) return true;
    const Value &a = instruction.inputs[instruction.results.size()], &b = instruction.inputs.back();
    const auto kept_bytes = [&](const Value& factor) {
      const Buffer& buffer = graph.buffers[factor.buffer];
      return buffer.kind == Buffer::Kind::temporary ? buffer.bytes : 0;
    };
    const kernels::GemmShape shape = product_batch(instruction).shape;
    return kept_bytes(a) + kept_bytes(b) < shape.m * shape.n * size_of(a.type.dtype);
  }
  void before_fusion(Rewriter& rewriter) const override {
    if (rewriter.run(fold_frozen_norm_gradients)) simplify(rewriter);
    if (is_frozen) fold_constants(rewriter, is_frozen);
    rewriter.run(remove_dead_code);
    rewriter.run(drop_unused_places);
  }
  void after_fusion(Rewriter& rewriter) const override { fuse_finishes(rewriter, is_frozen); }

  std::function<bool(const Buffer&)> is_frozen;
  bool makes_chains = true;
};

}  // namespace

const Target& target() {
  static const CTarget nothing_frozen{};
  return nothing_frozen;
}

void optimize(Graph& graph, const std::function<bool(const Buffer&)>& is_frozen) {
  CTarget folding;
  folding.is_frozen = is_frozen;
  folding.makes_chains = false;
  detail::optimize(graph, folding);
}

}  // namespace spool::detail::c
