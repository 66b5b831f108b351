#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>

#include <algorithm>
#include <unordered_map>

#include "onnx/operators/operator.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {
namespace {

bool is_statistic(const Node& node, size_t i) { return node.op == "BatchNormalization" && i >= 3; }

std::string placeholder_for(std::string name) {
  for (char& c : name) c = c == '.' ? '_' : c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

class Untier {
 public:
  Untier(Graph& graph, int64_t first_place) : graph_(graph), first_place_(first_place) {
    for (const Initializer& each : graph.initializers) {
      taken_.insert(each.name);
      if (each.is_node || !each.tensor.defined() || !is_floating(each.tensor.dtype())) continue;
      originals_.emplace(each.name, each);
      budget_ += 64 * each.tensor.numel();
    }
    for (const Port& port : graph.inputs) taken_.insert(port.name);
    for_each_node(graph, [&](const Node& node) { taken_.insert(node.outputs.begin(), node.outputs.end()); });
  }

  /// PyTorch's older exporter leaves an Identity under the name of each parameter that it has merged.
  void untie_identities() {
    for (Node& node : graph_.nodes) {
      if (full_name(node) != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1 ||
          !node.attributes.empty() || !originals_.contains(node.inputs[0]))
        continue;
      add_copy(node.inputs[0], node.outputs[0]);
      node.outputs.clear();
    }
    std::erase_if(graph_.nodes, [](const Node& node) { return node.outputs.empty(); });
  }

  /// Its newer one leaves only notes. Two readers mean the same tensor if their calls share a parameter.
  void untie_by_notes() {
    std::set<std::string> noted;
    for (const Node& node : graph_.nodes) noted.insert(node.parameters.begin(), node.parameters.end());
    constexpr size_t original = SIZE_MAX;
    std::unordered_map<std::string, std::map<std::string, size_t>> copies_by_parameter;
    for (Node& node : graph_.nodes) {
      for (size_t i = 0; i < node.inputs.size() && !node.parameters.empty() && !node.outputs.empty(); ++i) {
        std::string& name = node.inputs[i];
        if (is_statistic(node, i) || !originals_.contains(name) || originals_[name].tensor.dim() == 0)
          continue;
        auto& known = copies_by_parameter[name];
        if (known.empty())
          known[noted.contains(placeholder_for(name)) ? placeholder_for(name) : node.parameters[0]] =
              original;
        const auto shared = std::ranges::find_if(
            node.parameters, [&](const std::string& each) { return known.contains(each); });
        const size_t copy = shared != node.parameters.end() ? known[*shared] : copies.size();
        if (copy == copies.size()) add_copy(name, free_name(name_in_module(node, name)));
        for (const std::string& each : node.parameters) known.emplace(each, copy);
        if (copy == original) continue;
        copies[copy].untied.readers.emplace_back(node.outputs[0], i);
        name = copies[copy].untied.name;
      }
    }
  }

  /// In a fresh model, one tensor of ones may be a scale, and the running variance of several layers.
  void untie_statistics() {
    // A layer is known by its scale, and may be applied twice.
    using Reader = std::pair<std::string, size_t>;
    std::unordered_map<std::string, Reader> owners;
    for_each_node(graph_, [&](const Node& node) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!is_statistic(node, i)) owners[node.inputs[i]] = {};
      }
    });
    std::map<std::pair<std::string, Reader>, size_t> made;
    for (Node& node : graph_.nodes) {
      for (size_t i = 0; i < node.inputs.size() && !node.outputs.empty(); ++i) {
        std::string& name = node.inputs[i];
        if (!is_statistic(node, i) || !originals_.contains(name)) continue;
        const Reader reader{node.inputs[1], i};
        if (owners.try_emplace(name, reader).first->second == reader) continue;
        const auto [copy, is_new] = made.try_emplace({name, reader}, copies.size());
        if (is_new) add_copy(name, free_name(name + (i == 3 ? ".running_mean" : ".running_var")));
        Untied& untied = copies[copy->second].untied;
        untied.readers.emplace_back(node.outputs[0], i);
        name = untied.name;
      }
    }
  }

  std::vector<Copy> copies;

 private:
  /// What stands for no parameter of the call, such as the zeros for a missing bias, is named as the exporter
  /// would.
  std::string name_in_module(const Node& node, const std::string& name) const {
    std::string last = name.substr(name.rfind('.') + 1);
    if (name.starts_with("val_"))
      last = allclose(originals_.at(name).tensor, zeros_like(originals_.at(name).tensor), 0, 0) ? "bias"
                                                                                                : "weight";
    const bool is_parameter =
        std::ranges::any_of(node.parameters, [&](const std::string& each) { return each.ends_with(last); });
    const bool is_group_norms = node.op == "InstanceNormalization" && name.starts_with("val_");
    return !is_parameter || is_group_norms ? fmt::format("val_{}", taken_.size())
           : node.module.empty()           ? last
                                           : node.module + "." + last;
  }

  std::string free_name(const std::string& wish) {
    std::string name = wish;
    for (size_t number = copies.size(); !taken_.insert(name).second; ++number)
      name = fmt::format("{}_{}", wish, number);
    return name;
  }

  void add_copy(const std::string& of, const std::string& name) {
    const Initializer& original = originals_.at(of);
    if ((budget_ -= original.tensor.numel()) < 0)
      refuse("it repeats its tensors past the limit of 64 times their size");
    graph_.initializers.push_back(
        {.name = name, .tensor = original.tensor.clone(), .place = first_place_ + std::ssize(copies)});
    copies.push_back({{name, graph_.initializers.back().tensor}, original.place});
  }

  Graph& graph_;
  int64_t first_place_;
  std::unordered_map<std::string, Initializer> originals_;
  std::set<std::string> taken_;
  int64_t budget_ = 1 << 24;  ///< In elements.
};

}  // namespace

std::vector<Copy> untie(ModelFile& file) {
  Untier untier(file.model.graph, std::ssize(file.stored));
  if (file.model.producer == "pytorch") untier.untie_identities();
  untier.untie_by_notes();
  untier.untie_statistics();
  for (Copy& copy : untier.copies) file.stored.push_back(std::exchange(copy.untied.tensor, {}));
  return std::move(untier.copies);
}

}  // namespace spool::detail::onnx
