// From the plans of compiled steps to graphs that need no host: what a plan does around its graph, they do in
// it.
#pragma once
#include <spool/compiler/export_c.hpp>

#include "compiler/internal/value_graph.hpp"

namespace spool::detail::c {

/// Graph::inputs are the function's dense, row-major inputs, and Graph::outputs its outputs.
struct Function {
  std::string name;
  Graph graph;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  const ValueGraph* recorded = nullptr;
  /// For each gradient that the state keeps, the tensor that it belongs to.
  std::map<const Storage*, const Storage*> gradient_owners = {};
};

/// A gradient that one call leaves for another becomes a lasting buffer, which is 0 where the host has none.
std::vector<Function> lower(const std::vector<NamedStep>& steps);

/// Calls `visit` on each value that the code reads or writes, or that is an output.
template <class AnyGraph, class Visit>
void for_each_value(AnyGraph& graph, const Visit& visit) {
  const auto visit_all = [&](auto& values) {
    for (auto& value : values) {
      if (value.present()) visit(value);
    }
  };
  for (auto& instruction : graph.code) {
    visit_all(instruction.inputs);
    visit_all(instruction.results);
  }
  visit_all(graph.outputs);
}

}  // namespace spool::detail::c
