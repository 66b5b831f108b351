#include <algorithm>
#include <unordered_map>

#include "core/internal/tensor_impl.hpp"
#include "onnx/src/passes.hpp"
#include "onnx/src/program.hpp"

namespace spool::detail::onnx {
namespace {

/// Under this recorder a node allocates nothing, and only shows what it would take.
struct Meter final : Recorder {
  Meter() { serial = UINT32_MAX; }
  void record(const Op& /*op*/, const Attrs& /*attrs*/, Inputs /*inputs*/, Inputs /*results*/) override {}
  void record_composite(const Op& /*op*/, const Attrs& /*attrs*/, Inputs /*inputs*/, Inputs /*results*/,
                        size_t /*first*/) override {}
  size_t position() const override { return 0; }
  void reads_length(const Tensor& /*tensor*/) override {}
  Ref<Storage> placeholder(int64_t size, Device /*device*/) override {
    bytes += static_cast<double>(size);
    auto storage = Ref<Storage>::adopt(new Storage);
    storage->bytes = size;
    storage->kind = Storage::Kind::recorded;
    storage->recording = serial;
    return storage;
  }

  double bytes = 0;
};

class Folder {
 public:
  Folder(std::vector<Initializer>& initializers, int64_t max_elements)
      : initializers_(initializers), max_elements_(max_elements) {
    for (const Initializer& each : initializers) {
      if (each.role == Role::constant) seal(constants_[each.name] = each.tensor);
      // Enough to dequantize all weights.
      budget_ += 24 * static_cast<double>(impl(each.tensor).type.span_bytes());
    }
  }

  void fold(Graph& graph, bool always_runs) {
    for (Node& node : graph.nodes) {
      for_each_subgraph(node, [&](Graph& branch) { fold(branch, false); });
      try {
        if (folds(node)) node.outputs.clear();
      } catch (const TooLargeToFold&) {
        continue;
      } catch (const Error& error) {
        if (always_runs) refuse("{} ({}): {}", label_of(node), full_name(node), error.what());
      }
    }
    std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
  }

 private:
  bool folds(const Node& node) {
    std::vector<Source> sources;
    Step step;
    double cost = 0;
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !constants_.contains(name)) return false;
      step.inputs.push_back(sources.size());
      sources.push_back(name.empty() ? Source() : Source{&constants_[name], Origin::constant});
      if (!name.empty()) cost += static_cast<double>(constants_[name].numel());
    }
    step.prepared = prepare(node);
    for (const std::string& name : node.outputs) step.outputs.push_back(name.empty() ? no_slot : no_slot + 1);
    if (step.prepared.kind > Kind::shape || cost > budget_ / 8) return false;
    if ((cost += measured(step, sources)) > budget_) return false;
    budget_ -= cost;
    const std::vector<Tensor> results = results_of(step, sources.data(), {max_elements_});
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      seal(constants_[node.outputs[i]] = results[i]);
      initializers_.push_back({node.outputs[i], results[i]});
    }
    return true;
  }

  double measured(const Step& step, const std::vector<Source>& sources) const {
    Meter meter;
    const ScopedValue<Recorder*> installed(context.recorder, &meter);
    const ScopedValue unread(context.values_were_read, false);
    try {
      results_of(step, sources.data(), {.max_elements = max_elements_, .is_trial = true});
    } catch (const Error&) {
      // The size of its result depends on values.
      if (context.values_were_read) throw TooLargeToFold();
      throw;
    }
    return meter.bytes;
  }

  std::vector<Initializer>& initializers_;
  int64_t max_elements_;
  std::unordered_map<std::string, Tensor> constants_;
  double budget_ = 64 << 20;  ///< In bytes.
};

}  // namespace

void fold_constants(Graph& graph, int64_t max_elements) {
  Folder(graph.initializers, max_elements).fold(graph, true);
}

}  // namespace spool::detail::onnx
