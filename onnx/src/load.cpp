#include <spool/core/settings.hpp>
#include <spool/ops/compare.hpp>

#include <algorithm>

#include "io/internal/file.hpp"
#include "onnx/src/imported.hpp"

namespace spool::detail::onnx {
namespace {

Names values_in(const Graph& graph) {
  Names names;
  for (const Node& node : graph.nodes) {
    std::ranges::copy_if(node.outputs, std::back_inserter(names),
                         [](const std::string& name) { return !name.empty(); });
  }
  return names;
}

void cut_at(const Names& outputs, Graph& graph) {
  const Names values = values_in(graph);
  graph.outputs.clear();
  for (const std::string& name : outputs) {
    if (std::ranges::find(values, name) == values.end())
      refuse("no node gives the value {}; value_names() lists those that do", excerpt(name));
    graph.outputs.push_back({name});
  }
}

void require_supported(Graph& graph) {
  // For each reason, where it was first met, and how often.
  std::map<std::string, std::pair<std::string, int64_t>> faults;
  const auto note = [&](const std::string& reason, const std::string& place) {
    ++faults.try_emplace(reason, place, 0).first->second.second;
  };
  std::set<std::string> read;
  for (const Port& port : graph.outputs) read.insert(port.name);
  for_each_node(graph, [&](const Node& node) {
    read.insert(node.inputs.begin(), node.inputs.end());
    try {
      prepare(node);
    } catch (const Error& error) {
      const std::string name = excerpt(full_name(node));
      note(fmt::format("{} of opset {}: {}", name.substr(1, name.size() - 2), node.opset, error.what()),
           label_of(node));
    }
  });
  for (const Initializer& each : graph.initializers) {
    if (!each.tensor.defined()) note(each.unreadable, excerpt(each.name));
  }
  for (const Port& port : graph.inputs) {
    if (!port.dtype && read.contains(port.name))
      note("an input that is no tensor of Spool's dtypes", excerpt(port.name));
  }
  std::string list;
  for (const auto& [reason, where] : faults) {
    list += fmt::format("\n  {}, in {}", reason, where.first);
    if (where.second > 1) list += fmt::format(" and {} more", where.second - 1);
  }
  if (!list.empty()) refuse("cannot be loaded, since this is not supported:{}", list);
}

void require_modest_inputs(const Graph& graph, int64_t max_elements) {
  for (const Port& port : graph.inputs) {
    Ints sizes;
    for (const Dim& dim : port.shape.value_or(std::vector<Dim>()))
      sizes.push_back(std::max<int64_t>(dim.size, 1));
    try {
      Placement{max_elements}.require_size(Shape(sizes));
    } catch (const Error& error) {
      refuse("input {}: {}", excerpt(port.name), error.what());
    }
  }
}

/// See whole_size in Resize.
void note_producer(Graph& graph, const std::string& producer) {
  for_each_node(graph, [&](Node& node) {
    if (producer == "pytorch" && full_name(node) == "Resize" && node.opset > 10)
      node.attributes["whole_size"] = int64_t{1};
  });
}

/// Fills `imported`, and gives the tensors of its members.
std::vector<Tensor> import_into(Imported& imported, ModelFile file, const io::OnnxOptions& options) {
  imported.copies = untie(file);
  Graph graph = flattened(file.model);
  bypass_sequences(graph);
  if (!options.outputs.empty()) cut_at(options.outputs, graph);
  if (graph.outputs.empty()) refuse("its graph has no outputs");
  imported.inputs = graph.inputs;
  imported.outputs = graph.outputs;
  imported.any_batch = options.any_batch;
  prune(graph);
  imported.values = values_in(graph);
  require_supported(graph);
  require_modest_inputs(graph, options.max_elements);

  note_producer(graph, file.model.producer);
  remove_identities(graph);
  assign_roles(graph, options, file.model.producer == own_producer);
  for (const Initializer& each : graph.initializers) {
    if (each.role == Role::constant && each.place >= 0) imported.constants[each.name] = each.tensor;
  }
  fold_constants(graph, options.max_elements);
  join_quantizers(graph);
  prune(graph);
  recognise(graph);
  imported.program = std::make_unique<Program>(graph, options.max_elements);

  std::vector<Tensor> weights;
  for (const Initializer& each : graph.initializers) {
    if (each.role == Role::constant) continue;
    imported.members.push_back({each.name, each.role, each.tensor.dtype(), static_cast<size_t>(each.place)});
    weights.push_back(std::exchange(file.stored[imported.members.back().place], {}));
    weights.back().requires_grad_(each.role == Role::parameter);
  }
  imported.messages = file.messages;
  imported.stored = std::move(file.stored);
  return weights;
}

}  // namespace
}  // namespace spool::detail::onnx

namespace spool::io {

OnnxModel load_onnx(const std::string& path, const OnnxOptions& options) {
  using namespace detail::onnx;
  if (options.max_elements < 1 || options.max_elements > int64_t{1} << 40)
    detail::fail("load_onnx", "max_elements must be from 1 to 2^40, got {}", options.max_elements);
  const OnHost on_host;
  return detail::within_memory(path, [&] {
    ModelFile file = read_model(path, options.max_elements);
    const auto imported = std::make_shared<Imported>();
    imported->path = path;
    OnnxModel model;
    try {
      model.weights_ = import_into(*imported, std::move(file), options);
    } catch (const Error& error) {
      detail::fail(path, "{}", error.what());
    }
    model.imported_ = imported;
    model.eval();
    return model;
  });
}

void save_onnx(const std::string& path, const OnnxModel& model) {
  using namespace detail::onnx;
  if (detail::recording()) detail::fail("save_onnx", "cannot save inside a compiled step");
  const NoGrad no_grad;
  const Imported& imported = *model.imported_;
  std::vector<Tensor> stored = imported.stored;
  for (size_t i = 0; i < imported.members.size(); ++i)
    stored[imported.members[i].place] = model.weights_[i].to(Device::cpu).to(imported.members[i].dtype);
  std::vector<Untied> untied;
  size_t place = stored.size() - imported.copies.size();
  for (const Copy& copy : imported.copies) {
    const Tensor& now = stored[place++];
    if (!allclose(now, stored[static_cast<size_t>(copy.source_place)], 0, 0, true))
      untied.emplace_back(copy.untied).tensor = now;
  }
  rewrite_model(path, *imported.messages, stored, untied);
}

}  // namespace spool::io
