// A bias, an addend, an activation and relu_backward as the last step of the product before them.
#include "compiler/internal/fused.hpp"
#include "compiler/internal/passes.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"

namespace spool::detail {
namespace {

/// The elementwise instruction that alone reads a product, if the product could write that instruction's
/// result instead, element for element.
Instruction* follower_of(Rewriter& rewriter, const Instruction& product) {
  if (product.op != &product_op && product.op != &product_add_op) return nullptr;
  Instruction* follower = rewriter.sole_follower(product.results[0]);
  if (follower == nullptr || follower->op->block == nullptr) return nullptr;
  const Operand &made = product.results[0].type, &result = follower->results[0].type;
  return result.contiguous && result.numel == made.numel && result.dtype == made.dtype ? follower : nullptr;
}

/// Whether the follower's input `i` is the product's result, in its order.
bool takes_whole(const Graph& graph, const Instruction& follower, size_t i, const Instruction& product) {
  return follower.inputs[i].buffer == product.results[0].buffer && graph.covers_buffer(follower.inputs[i]);
}

/// Puts the product, as `op` and with `extra` as its input `slot`, in place of itself, or else of its
/// follower: wherever all its inputs have the values that the two saw. Does nothing if there is no such
/// place, or if the target declines.
void absorb_follower(Rewriter& rewriter, Instruction& product, Instruction& follower, const Op& op,
                     const Value& extra = {}, size_t slot = 0) {
  const auto first = static_cast<size_t>(&product - rewriter.graph.code.data());
  const auto second = static_cast<size_t>(&follower - rewriter.graph.code.data());
  if (extra.buffer == product.results[0].buffer) return;
  const bool stays = !extra.present() || !rewriter.uses().written_between(extra.buffer, first, second);
  if (!stays && !rewriter.uses().can_move(first, second)) return;

  const Value& result = follower.results[0];
  Instruction fused{
      &op, product.attrs, product.inputs, {{result.buffer, result.offset, product.results[0].type}}};
  if (extra.present()) {
    fused.inputs.resize(slot + 1);
    fused.inputs[slot] = extra;
  } else if (&op == &activated_product_op) {
    fused.attrs =
        ActivatedProductAttrs{product.attrs.as<ProductAttrs>(), follower.op, parameters_of(follower.attrs)};
  }
  if (!rewriter.can_fuse(fused)) return;
  (stays ? product : follower) = std::move(fused);
  rewriter.drop(stays ? follower : product);
}

/// Whether `bias`, broadcast, gives each column of the product's result its own element.
bool is_bias(const Operand& bias, const Operand& sum, const Operand& product) {
  const int64_t columns = product.shape.back();
  return bias.contiguous && bias.rank() > 0 && bias.numel == columns && bias.shape.back() == columns &&
         sum.shape.back() == columns;
}

bool is_laid_out_as(const Operand& operand, const Operand& product) {
  return operand.contiguous && operand.numel == product.numel;
}

void absorb_one_add(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  for (Instruction& product : graph.code) {
    Instruction* add = follower_of(rewriter, product);
    if (add == nullptr || add->op != &add_op || product.op != &product_op) continue;
    const size_t side = takes_whole(graph, *add, 0, product) ? 0 : 1;
    if (!takes_whole(graph, *add, side, product)) continue;
    const Value term = add->inputs[1 - side];
    const Operand& made = product.results[0].type;
    const bool has_bias =
        product.inputs.size() > product_bias_input && product.inputs[product_bias_input].present();
    if (!has_bias && is_bias(term.type, add->results[0].type, made)) {
      absorb_follower(rewriter, product, *add, product_op, term, product_bias_input);
    } else if (is_laid_out_as(term.type, made)) {
      absorb_follower(rewriter, product, *add, product_add_op, term, product_addend_input);
    }
  }
}

}  // namespace

void fuse_product_adds(Rewriter& rewriter) {
  // A product that has just got its bias may still take an addend.
  if (rewriter.run(absorb_one_add)) absorb_one_add(rewriter);
}

void fuse_product_activations(Rewriter& rewriter) {
  Graph& graph = rewriter.graph;
  for (Instruction& product : graph.code) {
    Instruction* follower = follower_of(rewriter, product);
    if (follower == nullptr) continue;
    if (follower->inputs.size() == 1 && takes_whole(graph, *follower, 0, product)) {
      absorb_follower(rewriter, product, *follower,
                      follower->op == &relu_op ? product_relu_op : activated_product_op);
    } else if (follower->op == &relu_backward_op && takes_whole(graph, *follower, 1, product)) {
      const Value gate = follower->inputs[0];
      if (is_laid_out_as(gate.type, product.results[0].type)) {
        absorb_follower(rewriter, product, *follower, product_gate_op, gate, product_gate_input);
      }
    }
  }
}

}  // namespace spool::detail
