#include "onnx/export/draft.hpp"

#include <fmt/ranges.h>

#include <spool/core/from_memory.hpp>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/internal/tensor_impl.hpp"

namespace spool::detail::onnx {

constexpr const char* missing_domain = "missing";

std::string Draft::fresh_name(const std::string& stem) { return fmt::format("/{}_{}", stem, names_++); }

Names Draft::add_with(size_t results, const std::string& op, Names inputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  Names outputs(results);
  for (std::string& name : outputs) name = fresh_name(op);
  graph.nodes.push_back(
      {op, std::move(inputs), outputs, std::move(attributes), outputs[0], {}, export_opset});
  return outputs;
}

std::string Draft::add(const std::string& op, Names inputs, Attributes attributes) {
  return add_with(1, op, std::move(inputs), std::move(attributes))[0];
}

std::string Draft::add_missing(const std::string& what, Names inputs) {
  std::string name = add(what, std::move(inputs));
  graph.nodes.back().domain = missing_domain;
  return name;
}

std::string Draft::store(const Tensor& values, std::string name, Role role) {
  if (name.empty()) name = fresh_name(role == Role::constant ? "Constant" : "weight");
  graph.initializers.push_back({name, values, role});
  return name;
}

std::string Draft::ints(const Ints& values) { return store(tensor(values)); }

std::string Draft::scalar(Number value, DType dtype) { return store(constant(value, dtype)); }

std::string Draft::filled(const Shape& shape, const Tensor& value) {
  return shape.empty() ? store(value) : add("Expand", {store(value), ints(shape)});
}

std::string Draft::range(int64_t count, int64_t step) {
  return add("Range", {scalar(0), scalar(count * step), scalar(step)});
}

std::string Draft::reshaped(const std::string& x, const Shape& shape) {
  if (shape.numel() == 0) return add("Reshape", {x, ints(shape)}, {{"allowzero", int64_t{1}}});
  return add("Reshape", {x, ints(shape)});
}

std::string Draft::cast(const std::string& x, DType from, DType to) {
  return from == to ? x : add("Cast", {x}, {{"to", type_code(to)}});
}

std::string Draft::swapped(const std::string& x, int64_t rank, int64_t dim, int64_t other) {
  Ints order(static_cast<size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[static_cast<size_t>(dim)], order[static_cast<size_t>(other)]);
  return dim == other ? x : add("Transpose", {x}, {{"perm", order}});
}

void Draft::prune() {
  std::set<std::string> needed, missing;
  for (const Port& port : graph.outputs) needed.insert(port.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    if (node->domain == missing_domain) missing.insert(node->op);
  }
  const bool draws = missing.erase("next_key") > 0;
  if (!missing.empty()) {
    fail(export_name, "cannot write these ops: {}{}", fmt::to_string(fmt::join(missing, ", ")),
         draws ? ". A file draws no random numbers: call eval(), or pass them as an input" : "");
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return std::ranges::none_of(node.outputs, is_needed); });
  std::erase_if(graph.initializers, [&](const Initializer& each) { return !is_needed(each.name); });
}

Writer through_i32(Writer writer, bool keeps_dtype) {
  return [writer = std::move(writer), keeps_dtype](Usage use) -> Written {
    const DType dtype = use.types.back().dtype;
    if (size_of(dtype) > 1) return writer(use);
    // The first of three inputs is a condition.
    for (size_t i = use.in.size() == 3 ? 1 : 0; i < use.in.size(); ++i) {
      use.in[i] = use.draft.cast(use.in[i], dtype, DType::i32);
      use.types[i].dtype = DType::i32;
    }
    Written wide = writer(use);
    if (!keeps_dtype) return wide;
    return use.draft.cast(wide.names[0], DType::i32, dtype);
  };
}

}  // namespace spool::detail::onnx
