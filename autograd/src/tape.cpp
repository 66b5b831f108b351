#include "autograd/internal/tape.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "autograd/src/late_terms.hpp"
#include "core/internal/context.hpp"
#include "core/internal/warn.hpp"
#include "ops/internal/elementwise.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view lost_history_rule =
    "{} took the result of a compiled step, and no gradient passes into one; compile() the whole of it, with "
    "the backward pass, or else detach() that result or call the step under NoGrad";

Tensor checked_seed(const char* who, const Tensor& root, const Tensor& seed) {
  require_defined(who, root);
  if ((impl(root).from_replay || impl(root).history_lost) && !impl(root).requires_grad) {
    fail(who, "the result of a compiled step has no history; move the call of {}() inside the step", who);
  }
  if (!root.requires_grad()) {
    fail(who, "the tensor does not depend on anything that requires a gradient, or was made under NoGrad");
  }
  require_current_history(who, impl(root));
  require_values(who, *impl(root).storage);
  if (!seed.defined()) {
    if (root.numel() != 1)
      fail(who, "shape {} has {} elements, not 1, so it needs a seed", root.shape(), root.numel());
    return root.dim() == 0 ? scalar_like(root, 1) : reshape(scalar_like(root, 1), root.shape());
  }
  if (seed.shape() != root.shape())
    fail(who, "the seed has shape {}, the tensor {}", seed.shape(), root.shape());
  return seed.to(root.dtype());
}

/// One backward pass. What it leaves in the nodes is cleared when it ends, also after an error.
class TapeWalk {
 public:
  TapeWalk(const Tensor& root, const TapeOptions& options)
      : root_(root),
        options_(options),
        nodes_(nodes_behind(root)),
        mode_(context.grad_enabled, options.create_graph) {}
  TapeWalk(const TapeWalk&) = delete;
  TapeWalk& operator=(const TapeWalk&) = delete;
  ~TapeWalk() {
    for (const Ref<Node>& node : nodes_) {
      for (NodeResult& result : node->results) {
        if (result.grad.defined()) result.grad = {};
      }
    }
  }

  /// Marks the edges that lead to something wanted, so that no other gradient is computed.
  template <class IsTarget>
  void mark(const IsTarget& is_target) {
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      (*node)->wanted = false;
      for (Edge& edge : (*node)->edges) {
        edge.wanted = edge.needs_grad() && ((edge.node && edge.node->wanted) || is_target(edge));
        (*node)->wanted |= edge.wanted;
      }
      if ((*node)->wanted) require_usable(**node);
    }
  }

  /// The first op that took what a compiled step gave, where eager code would have gone on into the step.
  const Op* meets_lost_history() const {
    const auto node = std::ranges::find_if(nodes_, [](const Ref<Node>& each) { return each->history_lost; });
    return node != nodes_.end() ? &(*node)->op : nullptr;
  }

  TensorList leaves() const {
    TensorList found;
    if (nodes_.empty()) found.push_back(root_);
    for (const Ref<Node>& node : nodes_) {
      for (const Edge& edge : node->edges) {
        if (edge.leaf.defined()) found.push_back(edge.leaf);
      }
    }
    return found;
  }

  /// `reached(node)` sees each node once its results' gradients are complete.
  template <class Reached>
  CachedVector<LeafGradient> run(Tensor seed, const Reached& reached) {
    const TensorImpl& root = impl(root_);
    if (recording() && context.differentiating == nullptr)
      context.recorder->record_composite(backward_mark_op, {}, {root_}, {}, context.recorder->position());
    leaves_.reserve(2 * nodes_.size());
    (root.node ? root.node->results[root.result_index].grad : total_of(root_)) = std::move(seed);
    for (const Ref<Node>& node : nodes_) {
      if (!late_.empty()) {
        for (NodeResult& result : node->results) complete(&result, result.grad);
      }
      reached(*node);
      if (node->wanted) differentiate(*node);
    }
    if (!late_.empty()) {
      for (LeafGradient& each : leaves_) complete(&impl(each.leaf), each.gradient);
    }
    return std::move(leaves_);
  }

 private:
  void require_usable(const Node& node) const {
    if (node.released) {
      fail(options_.who, "what {} saved was freed by an earlier backward pass; give that one retain_graph",
           node.op.name);
    }
    if (recording() && node.sequence < context.recorder->first_sequence) {
      fail(options_.who,
           "reaches {}, which ran outside the compiled step; move it inside, or detach() its result",
           node.op.name);
    }
  }

  Tensor& total_of(const Tensor& leaf) {
    const auto [place, is_new] = leaf_places_.try_emplace(&impl(leaf), leaves_.size());
    if (is_new) leaves_.push_back({leaf, {}});
    return leaves_[place->second].gradient;
  }

  Tensor& total_at(const Edge& edge) {
    return edge.node ? edge.node->results[edge.result_index].grad : total_of(edge.leaf);
  }

  LateTerms& late_terms_at(const Edge& edge) {
    return edge.node ? late_[&edge.node->results[edge.result_index]] : late_[&impl(edge.leaf)];
  }
  void complete(const void* owner, Tensor& total) {
    if (const auto entry = late_.extract(owner)) entry.mapped().add_to(total);
  }

  /// False if there is no total yet, which the node's own rule then makes.
  bool holds_part(Node& node) {
    Tensor& total = total_at(node.edges[0]);
    if (!total.defined()) return false;
    late_terms_at(node.edges[0]).hold_part(node, total);
    node.results[0].grad = {};
    if (!options_.retain_graph) release(node);
    return true;
  }

  void add_at(const Edge& edge, Tensor&& term) {
    Tensor& total = total_at(edge);
    if (!total.defined()) {
      total = std::move(term);
    } else if (impl(term).layout == Layout::sliced) {
      late_terms_at(edge).hold_sparse(std::move(term));
    } else {
      total = total + term;
    }
  }

  void differentiate(Node& node) {
    const Op& op = node.op;
    bool any_gradient = false;
    for (NodeResult& result : node.results) {
      if (!result.grad.defined()) continue;
      any_gradient = true;
      if (impl(result.grad).layout != Layout::strided && !op.sparse && !op.takes_sparse_grad)
        result.grad = result.grad.to_dense();
    }
    if (!any_gradient || (takes_a_part(node) && holds_part(node))) return;

    TensorList gradients(node.edges.size());
    {
      const ScopedValue current(context.differentiating, &op);
      Backward rule(node, gradients);
      op.backward(rule);
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!node.edges[i].wanted && gradients[i].defined()) gradients[i] = {};
    }
    if (context.observer != nullptr) context.observer->differentiated(op, gradients);
    for (NodeResult& result : node.results) result.grad = {};
    if (!options_.retain_graph) release(node);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) continue;
      const Edge& edge = node.edges[i];
      add_at(edge, fit_to_input(op, std::move(gradients[i]), edge.shape, edge.dtype));
    }
  }

  /// A node that saved nothing can be walked again, as in PyTorch.
  static void release(Node& node) {
    const auto drop = [&](Saved& saved) { node.released |= Tensor(std::move(saved.values)).defined(); };
    for (Edge& edge : node.edges) drop(edge.saved);
    for (NodeResult& result : node.results) drop(result.saved);
  }

  using Place = std::pair<const TensorImpl* const, size_t>;

  const Tensor& root_;
  TapeOptions options_;
  CachedVector<Ref<Node>> nodes_;
  CachedVector<LeafGradient> leaves_;
  std::unordered_map<const TensorImpl*, size_t, std::hash<const TensorImpl*>, std::equal_to<>,
                     CachingAllocator<Place>>
      leaf_places_;
  std::map<const void*, LateTerms> late_;  ///< By the address of a node's result, or of a leaf's TensorImpl.
  ScopedValue<bool> mode_;
};

}  // namespace

Tensor fit_to_input(const Op& op, Tensor gradient, const Shape& wanted, DType dtype) {
  if (impl(gradient).type.shape != wanted) {
    const Shape given = gradient.shape();
    const int64_t lead = given.rank() - wanted.rank();
    DimList repeated;
    bool fits = lead >= 0;
    for (int64_t dim = 0; dim < given.rank() && fits; ++dim) {
      const int64_t size = dim < lead ? 1 : wanted[dim - lead];
      if (size != given[dim]) repeated.push_back(dim);
      fits = size == given[dim] || size == 1;
    }
    if (!fits) fail(op.name, "its backward rule gave shape {} for an input of shape {}", given, wanted);
    if (!repeated.empty()) gradient = sum(gradient, repeated);
    if (gradient.shape() != wanted) gradient = reshape(gradient, wanted);
  }
  return impl(gradient).type.dtype == dtype ? gradient : gradient.to(dtype);
}

CachedVector<Ref<Node>> nodes_behind(const Tensor& root) {
  CachedVector<Ref<Node>> nodes;
  nodes.reserve(32);
  const auto visit = [&](const Ref<Node>& node) {
    if (!node || node->visited) return;
    nodes.push_back(node);
    node->visited = true;
  };
  const auto unmark = [&] {
    for (const Ref<Node>& node : nodes) node->visited = false;
  };
  try {
    visit(impl(root).node);
    // By index, since the list grows on the way.
    for (size_t next = 0; next < nodes.size(); ++next) {
      for (const Edge& edge : nodes[next]->edges) visit(edge.node);
    }
  } catch (...) {
    unmark();
    throw;
  }
  unmark();
  std::ranges::sort(nodes, std::greater(), [](const Ref<Node>& node) { return node->sequence; });
  return nodes;
}

bool has_live_history(const Tensor& root) {
  return impl(root).requires_grad &&
         std::ranges::none_of(nodes_behind(root), [](const Ref<Node>& node) { return node->released; });
}

TensorList gradients_of(const Tensor& root, const Tensor& seed, Inputs targets, const TapeOptions& options) {
  Tensor first = checked_seed(options.who, root, seed);
  TapeWalk walk(root, options);
  // The targets may well lie on this side of the step.
  if (const Op* op = walk.meets_lost_history()) warn(options.who, lost_history_rule, op->name);
  if (recording()) context.recorder->differentiates(targets, walk.leaves());
  walk.mark([&](const Edge& edge) {
    for (size_t i = 0; i < targets.size(); ++i) {
      const TensorImpl& target = impl(targets[i]);
      if (edge.node ? edge.node == target.node && edge.result_index == target.result_index
                    : edge.leaf.is_same(targets[i]))
        return true;
    }
    return false;
  });
  TensorList gradients(targets.size());
  const CachedVector<LeafGradient> leaves = walk.run(std::move(first), [&](const Node& node) {
    for (size_t i = 0; i < targets.size(); ++i) {
      if (impl(targets[i]).node.get() == &node)
        gradients[i] = node.results[impl(targets[i]).result_index].grad;
    }
  });
  for (const auto& [leaf, gradient] : leaves) {
    for (size_t i = 0; i < targets.size(); ++i) {
      if (leaf.is_same(targets[i])) gradients[i] = gradient;
    }
  }
  return gradients;
}

CachedVector<LeafGradient> leaf_gradients(const Tensor& root, const Tensor& seed,
                                          const TapeOptions& options) {
  Tensor first = checked_seed(options.who, root, seed);
  TapeWalk walk(root, options);
  if (const Op* op = walk.meets_lost_history()) fail(options.who, lost_history_rule, op->name);
  walk.mark([](const Edge& edge) { return edge.leaf.defined() && edge.leaf.requires_grad(); });
  return walk.run(std::move(first), [](const Node& /*node*/) {});
}

}  // namespace spool::detail
