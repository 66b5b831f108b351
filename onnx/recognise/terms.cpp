#include "onnx/recognise/terms.hpp"

#include <algorithm>
#include <cmath>

#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {

FactsByName facts_of(const Graph& graph) {
  FactsByName all;
  for (const Port& port : graph.inputs) all[port.name] = {};
  for (const Initializer& each : graph.initializers)
    all[each.name] = {.stored = &each, .follows_shapes = each.role == Role::constant};
  for (const Node& node : graph.nodes) {
    for (const std::string& name : names_read_by(node)) ++all[name].readers;
    const auto follows = [&](const std::string& name) { return name.empty() || all[name].follows_shapes; };
    const bool follows_shapes = node.op == "Shape" || std::ranges::all_of(node.inputs, follows);
    for (const std::string& name : node.outputs)
      all[name] = {name == node.outputs[0] ? &node : nullptr, nullptr, 0, follows_shapes};
  }
  for (const Port& port : graph.outputs) all[port.name].readers += 2;
  all.erase("");
  return all;
}

Term::Term(const FactsByName& all, const std::string& name) : all_(&all), name_(name) {
  if (const auto found = all.find(name); found != all.end()) facts_ = &found->second;
}

const Facts& Term::facts() const {
  static constexpr Facts none;
  return facts_ != nullptr ? *facts_ : none;
}

Term Term::operand(std::string_view op, size_t place) const {
  const Node* node = facts().node;
  if (node == nullptr || node->op != op || !node->domain.empty() || place >= node->inputs.size()) return {};
  return {*all_, node->inputs[place]};
}

std::array<std::pair<Term, Term>, 2> Term::pairs(std::string_view op) const {
  const Term first = operand(op, 0), second = operand(op, 1);
  return {std::pair(first, second), std::pair(second, first)};
}

Term Term::beside(std::string_view op, const Term& other) const {
  for (const auto& [one, rest] : pairs(op)) {
    if (rest == other) return one;
  }
  return {};
}

Term Term::beside(std::string_view op, double number) const {
  for (const auto& [one, rest] : pairs(op)) {
    if (rest.is_number(number)) return one;
  }
  return {};
}

Term Term::without_factor(double factor) const {
  return operand("Div", 1).is_number(1 / factor) ? operand("Div") : beside("Mul", factor);
}

Tensor Term::constant() const {
  const Initializer* stored = facts().stored;
  return stored != nullptr && stored->role == Role::constant ? stored->tensor : Tensor();
}

std::optional<double> Term::number() const {
  const Tensor value = constant();
  if (!value.defined() || value.dim() != 0 || !is_floating(value.dtype())) return std::nullopt;
  return value.item<double>();
}

bool Term::is_number(double value) const {
  const std::optional<double> own = number();
  if (!own || std::isinf(value)) return own == value;
  constexpr double roundings_by_dtype[] = {0x1p-22, 0x1p-51, 0x1p-11, 0x1p-8};
  return std::abs(*own - value) <= std::abs(value) * roundings_by_dtype[static_cast<int>(constant().dtype())];
}

}  // namespace spool::detail::onnx
