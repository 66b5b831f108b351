// The function's nodes stay on the tape, but give up the values that they saved. A node behind them, which
// the backward pass meets first, runs the function again and hands those back.
#include <spool/autograd/grad.hpp>

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/random_state.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/recomputing.hpp"

namespace spool::detail {
namespace {

/// The nodes behind `result` that were made from sequence number `first` on, in an order that each run
/// repeats.
std::vector<Ref<Node>> nodes_since(uint64_t first, const Tensor& result) {
  std::vector<Ref<Node>> nodes;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Ref<Node>& node) {
    if (node && node->sequence >= first && seen.insert(node.get()).second) nodes.push_back(node);
  };
  visit(impl(result).node);
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const Edge& edge : nodes[next]->edges) visit(edge.node);
  }
  return nodes;
}

std::vector<Saved*> slots_of(const std::vector<Ref<Node>>& nodes) {
  std::vector<Saved*> slots;
  for (const Ref<Node>& node : nodes) {
    for (Edge& edge : node->edges) slots.push_back(&edge.saved);
    for (NodeResult& result : node->results) slots.push_back(&result.saved);
  }
  return slots;
}

struct Segment {
  std::function<Tensor(const Tensor&)> function;
  Tensor random_state;
  bool input_requires_grad;
  std::vector<Ref<Node>> nodes;
  std::vector<size_t> given_up;  ///< Among slots_of(nodes).
  size_t result_hash = 0;
};

/// Tells whether both runs read the same values, which no version shows if no op saved them. 0 where the
/// values are not at hand.
size_t hash_of_values(const Tensor& result) {
  if (recording() || result.is_sparse() || result.device() != Device::cpu) return 0;
  const Tensor values = result.detach().contiguous();
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(impl(values).data()),
                                        static_cast<size_t>(impl(values).type.span_bytes())});
}

/// What others hold too, such as weights, costs nothing to keep, and so stays under its version check.
void give_up_values(Segment& segment) {
  const std::vector<Saved*> slots = slots_of(segment.nodes);
  const auto is_candidate = [](const Saved* slot) {
    return slot->values.defined() && !slot->values.is_sparse() &&
           slot->version == impl(slot->values).storage->version;
  };
  std::unordered_map<const Storage*, int32_t> holders;
  for (const Saved* slot : slots) {
    if (is_candidate(slot)) ++holders[impl(slot->values).storage.get()];
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!is_candidate(slots[i])) continue;
    const Storage& storage = *impl(slots[i]->values).storage;
    if (holders[&storage] == storage.references) segment.given_up.push_back(i);
  }
  for (const size_t i : segment.given_up) slots[i]->values = Tensor();
}

/// A copy that no pass sees through, or a plan would merge the second run into the first and keep its values.
constexpr Op second_run_op{
    .name = "checkpoint_input",
    .check = check_like_input,
    .choose =
        [](const Call& call, Kernel& kernel) {
          kernel.set([bytes = static_cast<size_t>(call.in(0).span_bytes())](const Buffers& buffers) {
            std::memcpy(buffers.results[0], buffers.inputs[0], bytes);
          });
        },
    .decompose = [](Inputs in, const Attrs& /*attrs*/) { return TensorList{in[0].clone()}; },
    .keeps_half = true};

Tensor run_again(const Segment& segment, Tensor x) {
  if (recording() && !x.is_sparse()) x = apply_op(second_run_op, {x});
  const ScopedValue with_history(context.grad_enabled, true);
  const ScopedValue again(recomputing, true);
  const Tensor draws = random_state().clone();
  random_state().copy_(segment.random_state);
  Tensor result;
  try {
    result = segment.function(x.detach().requires_grad_(segment.input_requires_grad));
  } catch (...) {
    random_state().copy_(draws);
    throw;
  }
  random_state().copy_(draws);
  require_defined("checkpoint", result);
  return result;
}

void restore_values(Backward& b) {
  const auto& segment = *static_cast<const Segment*>(b.attrs().owner.get());
  const Tensor x = b.input(1).detach();
  const uint64_t first_node = Node::next_sequence();
  const Tensor result = run_again(segment, x);
  const std::vector<Ref<Node>> nodes = nodes_since(first_node, result);
  const auto is_alike = [](const Ref<Node>& first, const Ref<Node>& second) {
    return &first->op == &second->op && first->attrs == second->attrs &&
           std::ranges::equal(first->edges, second->edges, {}, &Edge::shape, &Edge::shape);
  };
  if (!std::ranges::equal(segment.nodes, nodes, is_alike))
    fail("checkpoint",
         "the function ran other ops in the backward pass; keep its modes and branches until then");
  if (hash_of_values(result) != segment.result_hash)
    fail("checkpoint",
         "the function gave other values in the backward pass: a tensor that it reads was overwritten or "
         "replaced; capture a clone() by value");
  const std::vector<Saved*> slots = slots_of(segment.nodes), again = slots_of(nodes);
  for (const size_t i : segment.given_up) *slots[i] = std::move(*again[i]);
  b.set(0, b.grad());
}

/// Inputs: the function's result and its argument.
constexpr Op checkpoint_op{.name = "checkpoint",
                           .decompose = [](Inputs in, const Attrs& /*attrs*/) { return TensorList{in[0]}; },
                           .backward = restore_values,
                           .saves_inputs = bits(1),
                           .keeps_half = true,
                           .sparse = true};

}  // namespace
}  // namespace spool::detail

spool::Tensor spool::checkpoint(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  using namespace detail;
  require_defined("checkpoint", x);
  if (!f) fail("checkpoint", "got no function");
  if (!context.grad_enabled) return f(x);
  // A recording runs it again on a contiguous copy, and other strides may take other ops.
  if (recording() && !x.is_sparse() && !x.is_contiguous()) return checkpoint(f, x.contiguous());
  const auto segment =
      std::make_shared<Segment>(Segment{f, random_state().clone(), x.requires_grad(), {}, {}});
  const uint64_t first = Node::next_sequence(), version = impl(x).storage->version;
  const Tensor result = f(x);
  require_defined("checkpoint", result);
  if (impl(x).storage->version != version)
    fail("checkpoint", "the function wrote into its argument; clone() it first");
  segment->nodes = nodes_since(first, result);
  give_up_values(*segment);
  if (segment->given_up.empty()) return result;
  segment->result_hash = hash_of_values(result);
  Attrs attrs;
  attrs.owner = segment;
  return apply_op(checkpoint_op, {result, x.detach()}, attrs);
}
