// Gradients as values, without touching any tensor's grad().
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>

namespace spool {

/// The options of grad().
struct GradOptions {
  bool create_graph = false;  ///< Record the backward pass too, for higher derivatives. Implies retain_graph.
  bool retain_graph = false;  ///< Keep what the ops saved, for another pass.
  bool allow_unused =
      false;         ///< An input that `y` does not depend on gives an undefined tensor, not an error.
  Tensor seed = {};  ///< The gradient of `y`; needed unless it has one element.
};

/// The gradient of `y` with respect to each input, which need not be a leaf.
std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& inputs, const GradOptions& options = {});

/// `f(x)`, without keeping what its ops save for their gradients: the backward pass calls `f` again, with the
/// same random draws. So what `f` refers to must last until then, and it must not write to other tensors than
/// batch norm's statistics.
Tensor checkpoint(const std::function<Tensor(const Tensor&)>& f, const Tensor& x);

/// The options of jacobian().
struct JacobianOptions {
  bool create_graph = false;  ///< The result can itself be differentiated.
};

/// Of shape [f(x)'s shape, x's shape]; one backward pass per element of f(x).
Tensor jacobian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x, JacobianOptions options = {});
/// Of shape [x's shape, x's shape], for an `f` that returns one element.
Tensor hessian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x, JacobianOptions options = {});

}  // namespace spool
