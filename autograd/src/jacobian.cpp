#include <spool/autograd/grad.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"

namespace spool {

using namespace detail;

Tensor jacobian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x, JacobianOptions options) {
  require_defined("jacobian", x);
  require_floating("jacobian", x.dtype());
  const ScopedValue mode(context.grad_enabled, true);
  const Tensor point = options.create_graph && x.requires_grad() ? x.clone() : x.detach().requires_grad_();
  const Tensor y = f(point);
  require_defined("jacobian", y);
  Shape shape = y.shape();
  for (const int64_t size : x.shape()) shape.push_back(size);
  if (!y.requires_grad() || y.numel() == 0) return zeros(shape, x.dtype(), x.device());

  std::vector<Tensor> rows;
  for (int64_t i = 0; i < y.numel(); ++i) {
    const Tensor seed = zeros_like(y);
    select(flatten(seed), 0, i).fill_(1);
    const Tensor row = grad(
        y, {point},
        {.create_graph = options.create_graph, .retain_graph = true, .allow_unused = true, .seed = seed})[0];
    rows.push_back(flatten(row.defined() ? row.to_dense() : zeros_like(x)));
  }
  return reshape(cat(rows), shape);
}

Tensor hessian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x, JacobianOptions options) {
  const auto scalar = [&](const Tensor& point) {
    const Tensor y = f(point);
    if (y.numel() != 1) fail("hessian", "the function must return one element, got shape {}", y.shape());
    return reshape(y, {});
  };
  return jacobian([&](const Tensor& point) { return jacobian(scalar, point, {.create_graph = true}); }, x,
                  options);
}

}  // namespace spool
