// The passes for exported C. They are after RAM, which a microcontroller has least of.
#pragma once
#include <functional>

#include "compiler/internal/target.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/internal/updates.hpp"

namespace spool::detail::c {

struct ProductUpdateAttrs {
  UpdateAttrs update;
  ProductAttrs product;
};
/// A dense update whose gradient is a product that is never stored. The left operand is in the gradient's
/// place, and the right one is the last input.
extern const Op product_update_op;
/// (a, b), ProductAttrs: check_finite_op on such a product.
extern const Op check_product_op;

/// Its kernels are those of the emit_*.cpp files.
const Target& target();

/// `is_frozen` tells the lasting buffers that nothing on the device writes.
void optimize(Graph& graph, const std::function<bool(const Buffer&)>& is_frozen);

}  // namespace spool::detail::c
