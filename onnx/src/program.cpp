#include "onnx/src/program.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/internal/tensor_impl.hpp"
#include "onnx/src/passes.hpp"

namespace spool::detail::onnx {
namespace {

using Slots = std::unordered_map<std::string, size_t>;

size_t new_slot(const std::string& name, Slots& slots) {
  return slots.try_emplace(name, slots.size()).first->second;
}

Block block_for(const Graph& graph, Slots& slots) {
  Block block;
  std::unordered_set<std::string> unreleased;
  for (const Node& node : graph.nodes) {
    Step& step = block.steps.emplace_back();
    step.prepared = prepare(node);
    step.label = fmt::format("{} ({})", label_of(node), full_name(node));
    for (const std::string& name : node.inputs) step.inputs.push_back(slots.at(name));
    for_each_subgraph(node, [&](const Graph& branch) { step.branches.push_back(block_for(branch, slots)); });
    for (const std::string& name : node.outputs) step.outputs.push_back(new_slot(name, slots));
    unreleased.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const Port& port : graph.outputs) {
    block.outputs.push_back(slots.at(port.name));
    unreleased.erase(port.name);
  }
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    for (const std::string& name : names_read_by(graph.nodes[i])) {
      if (unreleased.erase(name) != 0) block.steps[i].last_reads.push_back(slots.at(name));
    }
  }
  return block;
}

/// The values of one run. Known ones are assigned only OnHost; see unguarded_handle().
class Execution {
 public:
  Execution(std::vector<Source> initial, const Placement& placement)
      : sources(std::move(initial)), values_(sources.size()), placement_(placement) {}

  void run(const Block& block) {
    for (const Step& step : block.steps) {
      try {
        step.prepared.kind == Kind::branch ? branch(step) : compute(step);
      } catch (const Error& error) {
        fail(step.label, "{}", error.what());
      }
      for (const size_t slot : step.last_reads) {
        if (!sources[slot].is_known()) values_[slot] = Tensor();
      }
    }
  }

  std::vector<Source> sources;

 private:
  void compute(const Step& step) {
    const auto is_known = [&](size_t slot) { return slot == no_slot || sources[slot].is_known(); };
    if (step.prepared.kind != Kind::random && std::ranges::all_of(step.inputs, is_known)) {
      const OnHost on_host;
      return keep(step, {placement_.max_elements}, Origin::host);
    }
    keep(step, placement_, step.prepared.kind == Kind::shape ? Origin::host : Origin::computed);
  }

  void keep(const Step& step, const Placement& placement, Origin origin) {
    std::vector<Tensor> results = results_of(step, sources.data(), placement);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const size_t slot = step.outputs[i];
      if (slot == no_slot) continue;
      if (origin == Origin::host) seal(results[i]);
      sources[slot] = {&(values_[slot] = std::move(results[i])), origin};
    }
  }

  void branch(const Step& step) {
    const Block& taken = step.branches[Args(sources.data(), step.inputs, placement_).integer(0) != 0 ? 1 : 0];
    run(taken);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const size_t slot = step.outputs[i];
      const Source result = sources[taken.outputs[i]];
      if (slot != no_slot)
        sources[slot] = result.is_known() ? result : Source{&(values_[slot] = *result.tensor)};
    }
  }

  std::vector<Tensor> values_;
  const Placement& placement_;
};

}  // namespace

std::vector<Tensor> results_of(const Step& step, const Source* sources, const Placement& placement) {
  const Args args(sources, step.inputs, placement);
  std::vector<Tensor> results = step.prepared.compute(args).tensors;
  args.require_all_read();
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i] == no_slot) continue;
    if (i >= results.size() || !results[i].defined()) refuse("it has no output {}", i);
    const Operand& type = impl(results[i]).type;
    if (type.numel > placement.max_elements) placement.require_size(type.shape);
  }
  return results;
}

Program::Program(const Graph& graph, int64_t max_elements) : max_elements_(max_elements) {
  Slots slots{{"", no_slot}};
  for (const Port& port : graph.inputs) new_slot(port.name, slots);
  sources_.resize(slots.size());
  for (const Initializer& each : graph.initializers) {
    if (each.role == Role::constant) continue;
    new_slot(each.name, slots);
    sources_.push_back({nullptr, each.role == Role::buffer ? Origin::buffer : Origin::computed});
  }
  constants_.reserve(graph.initializers.size());
  for (const Initializer& each : graph.initializers) {
    if (each.role != Role::constant) continue;
    new_slot(each.name, slots);
    seal(each.tensor);
    sources_.push_back({&constants_.emplace_back(each.tensor), Origin::constant});
  }
  top_ = block_for(graph, slots);
  sources_.resize(slots.size());
}

std::vector<Tensor> Program::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& weights,
                                 Placement placement) const {
  placement.max_elements = max_elements_;
  placement.converted = &converted_;
  Execution execution(sources_, placement);
  size_t slot = no_slot;
  for (const Tensor& input : inputs) execution.sources[++slot].tensor = &input;
  for (const Tensor& weight : weights) execution.sources[++slot].tensor = &weight;
  execution.run(top_);

  std::vector<Tensor> outputs;
  outputs.reserve(top_.outputs.size());
  for (const size_t output : top_.outputs) {
    // The caller may write to a result, also to one that is a constant or repeats its elements.
    const Tensor result = placement.placed(execution.sources[output]);
    const bool is_own = !impl(result).storage->constant && !impl(result).type.may_overlap_itself();
    outputs.push_back(is_own ? result : result.clone());
  }
  return outputs;
}

}  // namespace spool::detail::onnx
