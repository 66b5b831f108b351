#include <spool/autograd/debug.hpp>

#include <unordered_map>

#include "autograd/internal/tape.hpp"
#include "core/internal/apply.hpp"
#include "core/internal/dot.hpp"

namespace spool {

using namespace detail;

std::string to_dot(const Tensor& tensor) {
  require_defined("to_dot", tensor);
  DotWriter dot;
  std::unordered_map<const void*, std::string> ids;
  const auto id_of = [&](const void* object) {
    return ids.try_emplace(object, fmt::format("n{}", ids.size())).first->second;
  };
  const auto draw_leaf = [&](const Tensor& leaf) {
    if (!ids.contains(&impl(leaf)))
      dot.node(id_of(&impl(leaf)), fmt::format("{} {}", leaf.dtype(), leaf.shape()), "ellipse");
    return id_of(&impl(leaf));
  };
  if (tensor.is_leaf()) draw_leaf(tensor);
  for (const Ref<Node>& node : nodes_behind(tensor)) {
    const std::string id = id_of(node.get());
    dot.node(id, fmt::format("{}\n{}", node->op.name, node->results[0].shape), "box");
    for (const Edge& edge : node->edges) {
      if (edge.needs_grad()) dot.edge(edge.node ? id_of(edge.node.get()) : draw_leaf(edge.leaf), id);
    }
  }
  return dot.text();
}

}  // namespace spool
