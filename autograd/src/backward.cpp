// backward() and grad(): what becomes of the gradients that the tape finds.
#include <spool/autograd/grad.hpp>
#include <spool/ops/arithmetic.hpp>

#include <algorithm>
#include <thread>

#include "autograd/internal/tape.hpp"
#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/warn.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool {

using namespace detail;

namespace {

constinit thread_local GradientExchange gradient_exchange = nullptr;
/// Plans depend on this flag, which turns false for good when the exchange changes.
std::shared_ptr<bool>& exchange_is_current() {
  // Not a global: Clang takes it that making one never throws, and would skip the callers' destructors.
  thread_local std::shared_ptr<bool> flag = std::make_shared<bool>(true);
  return flag;
}

/// A CSR tensor's gradient lies within its pattern; a dense tensor's is dense, or slices of it.
Tensor in_layout_of(const Tensor& input, Tensor gradient) {
  const Layout layout = impl(gradient).layout;
  if (input.is_sparse() && layout != impl(input).layout)
    return sparse::with_values(input, sparse::values_at(gradient, input));
  if (!input.is_sparse() && layout == Layout::csr) return gradient.to_dense();
  return gradient;  // Moved: a second handle would make with_own_values() copy it.
}

/// A gradient that is handed out may be written to, so it must share its values with nothing.
Tensor with_own_values(Tensor gradient) {
  TensorImpl& self = impl(gradient);
  const Storage& storage = *self.storage;
  // A sparse tensor refers to its storage twice: itself, and through its values.
  const bool alone = gradient.is_sparse() ? impl(self.parts.values).unique() && storage.references == 2
                                          : storage.unique() && self.type.contiguous;
  if (!self.unique() || !alone || storage.read_only || storage.kind == Storage::Kind::borrowed)
    return gradient.clone();
  self.is_view = false;
  return gradient;
}

/// Lets one thread at a time add to a leaf's gradient.
class Turn {
 public:
  explicit Turn(const Tensor& leaf) : taken_(impl(leaf).accumulating) {
    while (taken_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  ~Turn() { taken_.store(false, std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::atomic<bool>& taken_;
};

void accumulate(const Tensor& leaf, Tensor gradient) {
  const Turn turn(leaf);
  // Adding to a dropped gradient is harmless, as in a GAN's critic, until someone uses the incomplete sum.
  const ScopedValue unread(impl(leaf).grad_dropped, false);
  const Tensor earlier = leaf.grad();
  if (!earlier.defined()) {
    leaf.set_grad(with_own_values(std::move(gradient)));
  } else if (earlier.is_sparse() || context.grad_enabled || impl(earlier).requires_grad) {
    leaf.set_grad(earlier + gradient);
  } else if (gradient.is_sparse()) {
    sparse::add_into(earlier, gradient);
  } else {
    add_(earlier, gradient);
  }
}

}  // namespace

void detail::set_gradient_exchange(GradientExchange exchange) {
  gradient_exchange = exchange;
  *std::exchange(exchange_is_current(), std::make_shared<bool>(true)) = false;
}

void Tensor::backward(BackwardOptions options) const { backward(Tensor(), options); }

void Tensor::backward(const Tensor& seed, BackwardOptions options) const {
  // Every rule runs before any grad() changes, so that an error leaves them all as they were.
  CachedVector<LeafGradient> found = leaf_gradients(
      *this, seed, {"backward", options.retain_graph || options.create_graph, options.create_graph});
  const ScopedValue mode(context.grad_enabled, options.create_graph);
  for (auto& [leaf, gradient] : found) gradient = in_layout_of(leaf, std::move(gradient));
  if (recording()) read_flag(exchange_is_current());
  if (options.create_graph && !recording() &&
      std::ranges::any_of(found, [](const LeafGradient& entry) { return !entry.gradient.is_leaf(); })) {
    warn("backward",
         "with create_graph, a leaf and the history of its gradient may hold each other, so that neither is "
         "freed; use grad(), or clear the gradient with set_grad({{}}) when done");
  }
  if (gradient_exchange != nullptr) gradient_exchange(found);
  for (auto& [leaf, gradient] : found) {
    accumulate(leaf, std::move(gradient));
    if (recording()) context.recorder->made_gradient(impl(leaf).grad);
  }
}

std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& inputs, const GradOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_defined("grad", inputs[i]);
    if (!inputs[i].requires_grad())
      fail("grad", "input {}, of shape {}, does not require a gradient", i, inputs[i].shape());
  }
  TensorList found = gradients_of(
      y, options.seed, inputs, {"grad", options.retain_graph || options.create_graph, options.create_graph});
  const ScopedValue mode(context.grad_enabled, options.create_graph);
  std::vector<Tensor> gradients(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (found[i].defined()) {
      gradients[i] = with_own_values(in_layout_of(inputs[i], std::move(found[i])));
      // One with a history is only on the way to another.
      if (recording() && !options.create_graph) context.recorder->made_gradient(gradients[i]);
    } else if (!options.allow_unused) {
      fail("grad", "the result does not depend on input {}, of shape {}; allow_unused permits that", i,
           inputs[i].shape());
    }
  }
  return gradients;
}

}  // namespace spool
