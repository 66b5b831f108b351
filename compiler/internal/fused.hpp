// The ops that only passes make. They have no kernel of their own: each target brings one, or goes without.
#pragma once
#include "compiler/internal/graph.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/internal/updates.hpp"

namespace spool::detail {

/// Of an elementwise op, which may have been given none.
inline Parameters parameters_of(const Attrs& attrs) {
  return attrs.bytes().empty() ? Parameters{} : attrs.as<Parameters>();
}

/// product_op with an input at product_addend_input, and with one at product_gate_input.
inline constexpr Op product_add_op{.name = "matmul+add", .strided = true};
inline constexpr Op product_gate_op{.name = "matmul+relu_backward", .strided = true};
/// product_op or product_add_op, and then relu. All three keep their ProductAttrs.
inline constexpr Op product_relu_op{.name = "matmul+relu", .strided = true};

struct ActivatedProductAttrs {
  ProductAttrs product;
  const Op* activation;  ///< Elementwise, with one input, whose dtype it keeps.
  Parameters parameters;
};
/// Like product_relu_op, for any other activation.
inline constexpr Op activated_product_op{.name = "matmul+activation", .strided = true};

struct ProductUpdateAttrs {
  UpdateAttrs update;
  ProductAttrs product;
};
/// A dense update whose gradient is one product without a bias. The left factor is in the gradient's place,
/// and the right one is the last input.
inline constexpr Op product_update_op{.name = "matmul+update", .strided = true};
/// (a, b), ProductAttrs: check_finite_op on such a product.
inline constexpr Op check_product_op{.name = "matmul+check_finite", .strided = true, .can_fail = true};

/// Elementwise ops whose results have one shape, to be done in order for each element. A slot holds one
/// element of a value. Slots are numbered: the chain's inputs, which broadcast, its results, and then the
/// values that are never stored. Each is written once, and the last step writes the last result.
struct Chain {
  static constexpr size_t most_slots = InstructionCall::most_operands;
  struct Step {
    Instruction instruction;  ///< As it was, for its op, its Parameters and the types of its operands.
    std::array<uint8_t, 4> inputs = {};
    uint8_t result = 0;
  };
  /// From the attrs of elementwise_chain_op.
  static const Chain& of(const Attrs& attrs) { return *static_cast<const Chain*>(attrs.owner.get()); }

  std::vector<Step> steps;
  size_t slot_count = 0;
};
inline constexpr Op elementwise_chain_op{.name = "elementwise_chain", .strided = true};

}  // namespace spool::detail
