#include "core/internal/node.hpp"

#include <algorithm>
#include <atomic>

#include "core/internal/context.hpp"
#include "core/internal/variable.hpp"

namespace spool::detail {
namespace {

std::atomic<uint64_t> sequence_counter = 0;

bool declared(uint32_t mask, size_t i) { return (mask >> std::min<size_t>(i, 31) & 1) != 0; }

Saved save(const Tensor& tensor) { return {alias_of(tensor), impl(tensor).storage->version}; }

void attach(const Tensor& tensor, Ref<Node> node, size_t result_index) {
  TensorImpl& self = impl(tensor);
  self.node = std::move(node);
  self.result_index = static_cast<uint32_t>(result_index);
  self.requires_grad = true;
  self.history_lost = false;
}

Tensor with_history(const Tensor& values, Ref<Node> node, size_t result_index) {
  Tensor tensor = alias_of(values);
  attach(tensor, std::move(node), result_index);
  return tensor;
}

}  // namespace

Node::Node(const Op& made_by, const Attrs& settings)
    : op(made_by), attrs(settings), sequence(sequence_counter.fetch_add(1, std::memory_order_relaxed)) {}

uint64_t Node::next_sequence() { return sequence_counter.load(std::memory_order_relaxed); }

void Node::destroy(Node* node) noexcept {
  // Deleting a node drops its inputs' nodes; those join this list instead of deepening the stack.
  constinit thread_local Node* waiting = nullptr;
  constinit thread_local bool freeing = false;
  node->next_to_free = std::exchange(waiting, node);
  if (freeing) return;
  freeing = true;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_free);
  freeing = false;
}

void record_node(const Op& op, const Attrs& attrs, Inputs inputs, std::span<const Tensor> results) {
  const auto node = Ref<Node>::adopt(new Node(op, attrs));
  node->edges.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const TensorImpl& input = impl(inputs[i]);
    Edge& edge = node->edges[i];
    node->history_lost |= input.history_lost;
    edge.present = true;
    edge.shape = input.type.shape;
    edge.dtype = input.type.dtype;
    edge.layout = input.layout;
    edge.node = input.node;
    edge.result_index = input.result_index;
    if (input.requires_grad && !input.node) {
      if (recording()) Variable::ignore(edge.leaf);
      edge.leaf = inputs[i];
    }
    if (declared(op.saves_inputs, i)) edge.saved = save(inputs[i]);
  }
  node->results.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    const TensorImpl& result = impl(results[i]);
    node->results[i].shape = result.type.shape;
    node->results[i].dtype = result.type.dtype;
    node->results[i].device = result.storage->device;
    if (declared(op.saves_results, i)) node->results[i].saved = save(results[i]);
    if (is_floating(result.type.dtype) && !declared(op.auxiliary_results, i)) attach(results[i], node, i);
  }
}

void require_current_history(const char* who, const TensorImpl& tensor) {
  if (tensor.is_view && tensor.history_version != tensor.storage->history_version) {
    fail(who,
         "a view of shape {} was taken before a write into its base that needs a gradient; take the view "
         "after "
         "the write",
         tensor.type.shape);
  }
}

Tensor Backward::restore(const Saved& saved, const char* role, size_t i) const {
  if (!saved.values.defined()) {
    fail(node_.op.name,
         "its backward rule reads {} {}, which it did not save; a value from inside checkpoint() can be "
         "differentiated only together with its result",
         role, i);
  }
  const uint64_t version = impl(saved.values).storage->version;
  if (version != saved.version) {
    fail(node_.op.name,
         "its {} {}, of shape {}, is needed for the gradient but was overwritten (version {}, saved at {}); "
         "write "
         "into a clone() instead",
         role, i, impl(saved.values).type.shape, version, saved.version);
  }
  return saved.values;
}

Tensor Backward::input(size_t i) const {
  if (!has(i)) return {};
  const Edge& edge = node_.edges[i];
  Tensor values = restore(edge.saved, "input", i);
  if (!context.grad_enabled || !edge.needs_grad()) return values;
  return edge.node ? with_history(values, edge.node, edge.result_index) : edge.leaf;
}

Tensor Backward::result(size_t i) const {
  Tensor values = restore(node_.results[i].saved, "result", i);
  const bool differentiable = is_floating(node_.results[i].dtype) && !declared(node_.op.auxiliary_results, i);
  return context.grad_enabled && differentiable ? with_history(values, Ref<Node>::share(&node_), i) : values;
}

}  // namespace spool::detail
