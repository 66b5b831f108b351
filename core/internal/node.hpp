// The history: one Node per op that a gradient may pass through, and what its backward rule sees.
#pragma once
#include "core/internal/op.hpp"
#include "core/internal/tensor_impl.hpp"

namespace spool::detail {

/// A tensor that a backward rule reads, with the version that it had. It has no history, so it forms no
/// cycle.
struct Saved {
  Tensor values;
  uint64_t version = 0;
};

/// One input of a node, and where its gradient goes.
struct Edge {
  bool needs_grad() const { return node || leaf.defined(); }

  Shape shape;
  Ref<Node> node;
  Tensor leaf;
  Saved saved;
  uint32_t result_index = 0;
  DType dtype = DType::f32;
  Layout layout = Layout::strided;
  bool present = false;
  bool wanted = false;  ///< By the walk in progress.
};

struct NodeResult {
  Shape shape;
  Saved saved;
  Tensor grad;  ///< Summed by the walk in progress.
  DType dtype = DType::f32;
  Device device = Device::cpu;
};

struct Node : Counted, Cached {
  Node(const Op& made_by, const Attrs& settings);
  /// Without recursion, however long the chain.
  static void destroy(Node* node) noexcept;
  /// The sequence number that the next node will get.
  static uint64_t next_sequence();

  const Op& op;
  Attrs attrs;
  CachedVector<Edge> edges;
  CachedVector<NodeResult> results;
  uint64_t sequence;  ///< Higher than that of every node that this one depends on.
  Node* next_to_free = nullptr;
  bool released = false;      ///< A backward pass has freed what it saved.
  bool history_lost = false;  ///< As TensorImpl::history_lost, of any input.
  bool visited = false;       ///< By the walk in progress.
  bool wanted = false;
};

/// Makes `results` the outcome of a new node, and saves what the op declares.
void record_node(const Op& op, const Attrs& attrs, Inputs inputs, std::span<const Tensor> results);

/// Refuses a view whose values have changed through a write that its history does not show.
void require_current_history(const char* who, const TensorImpl& tensor);

/// What a backward rule works with.
class Backward {
 public:
  Backward(Node& node, TensorList& input_grads) : node_(node), input_grads_(input_grads) {}

  /// The gradient of result `i`, in any strides. Of an op with several results, some may be undefined.
  const Tensor& grad(size_t i = 0) const { return node_.results[i].grad; }
  /// What the op declared in saves_inputs and saves_results. An absent input is undefined.
  Tensor input(size_t i) const;
  Tensor result(size_t i = 0) const;

  size_t input_count() const { return node_.edges.size(); }
  bool has(size_t i) const { return i < input_count() && node_.edges[i].present; }
  const Shape& shape(size_t i) const { return node_.edges[i].shape; }
  DType dtype(size_t i) const { return node_.edges[i].dtype; }
  Layout layout(size_t i) const { return node_.edges[i].layout; }
  const Attrs& attrs() const { return node_.attrs; }

  bool wants(size_t i) const { return i < input_count() && node_.edges[i].wanted; }
  /// The tape undoes broadcasting and converts the dtype. A gradient that is not set counts as zero.
  void set(size_t i, Tensor gradient) { input_grads_[i] = std::move(gradient); }

 private:
  Tensor restore(const Saved& saved, const char* role, size_t i) const;

  Node& node_;
  TensorList& input_grads_;
};

}  // namespace spool::detail
