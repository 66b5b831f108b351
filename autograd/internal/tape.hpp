// The walk back through the history.
#pragma once
#include "core/internal/node.hpp"

namespace spool::detail {

struct TapeOptions {
  const char* who;
  bool retain_graph;
  bool create_graph;
};

/// (root): stands in a recording, as a composite without parts or results, where a walk back starts.
inline constexpr Op backward_mark_op{.name = "backward"};

/// Undoes broadcasting and type promotion, for every op at once.
Tensor fit_to_input(const Op& op, Tensor gradient, const Shape& wanted, DType dtype);

/// Every node that `root` depends on, the latest first.
CachedVector<Ref<Node>> nodes_behind(const Tensor& root);
/// Whether a backward pass from here could still reach a leaf.
bool has_live_history(const Tensor& root);

/// The gradients of `targets`; undefined where none arrives. An undefined `seed` stands for 1.
TensorList gradients_of(const Tensor& root, const Tensor& seed, Inputs targets, const TapeOptions& options);

struct LeafGradient {
  Tensor leaf;
  Tensor gradient;
};
/// The gradients of all leaves, in the order of their first arrival. No leaf's grad() is touched.
CachedVector<LeafGradient> leaf_gradients(const Tensor& root, const Tensor& seed, const TapeOptions& options);

/// Replaces what one backward() has found, before any of it is added to a grad().
using GradientExchange = void (*)(std::span<LeafGradient> found);

/// For the calling thread; null for none. Compiled steps that call backward() then record again.
void set_gradient_exchange(GradientExchange exchange);

}  // namespace spool::detail
