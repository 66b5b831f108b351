#include <spool/ops/compare.hpp>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "io/internal/file.hpp"
#include "onnx/operators/operator.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {
namespace {

void keep_needed(Graph& graph, std::unordered_set<std::string>& needed) {
  for (const Port& port : graph.outputs) needed.insert(port.name);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    bool is_needed = false;
    for (std::string& name : node->outputs) {
      if (!needed.contains(name)) name.clear();
      is_needed |= !name.empty();
    }
    if (!is_needed) node->outputs.clear();
    if (!is_needed) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    for_each_subgraph(*node, [&](Graph& subgraph) { keep_needed(subgraph, needed); });
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

void bypass_identities(Graph& graph, std::unordered_map<std::string, std::string>& originals) {
  const auto bypass = [&](std::string& name) {
    if (const auto original = originals.find(name); original != originals.end()) name = original->second;
  };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, bypass);
    for_each_subgraph(node, [&](Graph& subgraph) { bypass_identities(subgraph, originals); });
    if (full_name(node) == "Identity") originals[node.outputs[0]] = node.inputs[0];
  }
  for (Port& port : graph.outputs) bypass(port.name);
  std::erase_if(graph.nodes, [](const Node& node) { return full_name(node) == "Identity"; });
}

}  // namespace

void for_each_subgraph(const Node& node, const std::function<void(Graph&)>& visit) {
  for (const auto& [name, value] : node.attributes) {
    if (const auto* subgraph = std::get_if<Subgraph>(&value)) visit(**subgraph);
  }
}

void for_each_node(Graph& graph, const std::function<void(Node&)>& visit) {
  for (Node& node : graph.nodes) {
    for_each_subgraph(node, [&](Graph& subgraph) { for_each_node(subgraph, visit); });
    visit(node);
  }
}

Names names_read_by(const Node& node) {
  Names names = node.inputs;
  for_each_subgraph(node, [&](Graph& subgraph) {
    for (const Port& port : subgraph.outputs) names.push_back(port.name);
    for (const Node& inner : subgraph.nodes)
      std::ranges::move(names_read_by(inner), std::back_inserter(names));
  });
  return names;
}

std::string label_of(const Node& node) {
  const auto output =
      std::ranges::find_if(node.outputs, [](const std::string& name) { return !name.empty(); });
  const bool goes_by_output = node.name.empty() && output != node.outputs.end();
  return goes_by_output ? "the node that gives " + excerpt(*output, 200) : "node " + excerpt(node.name, 200);
}

void prune(Graph& graph) {
  std::unordered_set<std::string> needed;
  keep_needed(graph, needed);
  std::erase_if(graph.initializers, [&](const Initializer& each) { return !needed.contains(each.name); });
}

void remove_identities(Graph& graph) {
  std::unordered_map<std::string, std::string> originals;
  bypass_identities(graph, originals);
}

void join_quantizers(Graph& graph) {
  std::unordered_map<std::string, Tensor> constants;
  for (const Initializer& each : graph.initializers) {
    if (each.role == Role::constant) constants[each.name] = each.tensor;
  }
  const auto is_same = [&](const std::string& one, const std::string& other) {
    if (one == other || !constants.contains(one) || !constants.contains(other)) return one == other;
    const Tensor &a = constants[one], &b = constants[other];
    return a.shape() == b.shape() && a.dtype() == b.dtype() && allclose(a, b, 0, 0);
  };
  std::unordered_map<std::string, const Node*> quantizers;
  for_each_node(graph, [&](Node& node) {
    if (full_name(node) == "QuantizeLinear") quantizers[node.outputs[0]] = &node;
    if (full_name(node) != "DequantizeLinear" || !quantizers.contains(node.inputs[0])) return;
    const Node& first = *quantizers[node.inputs[0]];
    Setup before(first), after(node);
    if (std::ranges::equal(std::span(first.inputs).subspan(1), std::span(node.inputs).subspan(1), is_same) &&
        before.integer("axis", 1) == after.integer("axis", 1) && !after.dtype("output_dtype") &&
        before.integer("block_size", 0) == after.integer("block_size", 0) && !before.dtype("precision")) {
      node = {"FakeQuantize", first.inputs, node.outputs, first.attributes, node.name, "spool", 1};
    }
  });
}

}  // namespace spool::detail::onnx
