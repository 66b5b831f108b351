// A recording holds sizes as plain numbers. Those that follow the batch size show in the constants of graphs
// for several sizes, and become nodes that compute them from the input's shape.
#include <spool/core/from_memory.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "onnx/export/translate.hpp"

namespace spool::detail::onnx {
namespace {

template <class T>
using ByBatch = std::array<T, probed_batches.size()>;

template <class Take>
auto by_batch(const Take& take) {
  return ByBatch<decltype(take(size_t{0}))>{take(0), take(1), take(2)};
}

bool holds_the_same(const Tensor& a, const Tensor& b) {
  const TensorImpl &first = impl(a), &second = impl(b);
  if (first.type.shape != second.type.shape || first.type.dtype != second.type.dtype) return false;
  if (first.data() == second.data() && first.type == second.type) return true;
  return is_floating(a.dtype()) ? allclose(a, b, 0, 0, true)
                                : a.to_vector<int64_t>() == b.to_vector<int64_t>();
}

bool is_same_node(const Node& a, const Node& b) {
  const auto is_same = [](const auto& one, const auto& other) {
    const auto have_equal = [&]<class T>(const T& value) {
      if constexpr (std::is_same_v<T, Tensor> || std::is_aggregate_v<T>)
        return false;
      else
        return value == std::get<T>(other.second);
    };
    return one.first == other.first && std::visit(have_equal, one.second);
  };
  return a.op == b.op && a.inputs == b.inputs && std::ranges::equal(a.attributes, b.attributes, is_same);
}

class BatchFitter {
 public:
  BatchFitter(Draft& draft, std::string batch) : draft_(draft), batch_(std::move(batch)) {}

  /// The name of what gives these constants to `reader`; empty if there is no such rule.
  std::string follow(const ByBatch<Tensor>& constants, const Node& reader, size_t input) {
    const Shape shape = constants[0].shape();
    if (std::ranges::any_of(constants, [&](const Tensor& each) { return each.dim() != shape.rank(); }))
      return {};
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      if (constants[1].size(dim) != shape[dim] || constants[2].size(dim) != shape[dim])
        return grown(constants, dim);
    }
    std::string name;
    if (reader.op == "Reshape" && input == 1 && reader.attributes.empty())
      name = with_one_left_open(constants);
    if (name.empty()) name = on_lines(constants);
    if (name.empty()) return name;
    // A bound that a small batch makes negative would count from the end.
    if (reader.op == "Slice" && input > 0) name = draft_.add("Max", {name, draft_.scalar(0)});
    return draft_.cast(name, DType::i64, constants[0].dtype());
  }

 private:
  /// None unless all are whole.
  static Ints whole_numbers(const Tensor& constant) {
    if (!is_floating(constant.dtype())) return constant.to_vector<int64_t>();
    const auto is_whole = [](double value) { return std::abs(value) < 0x1p53 && value == std::round(value); };
    return std::ranges::all_of(constant.to_vector<double>(), is_whole) ? constant.to_vector<int64_t>()
                                                                       : Ints();
  }

  std::string with_one_left_open(const ByBatch<Tensor>& constants) {
    const auto shapes = by_batch([&](size_t i) { return whole_numbers(constants[i]); });
    Ints open = shapes[0];
    for (size_t dim = 0; dim < open.size(); ++dim) {
      if (shapes[1][dim] != open[dim] || shapes[2][dim] != open[dim]) open[dim] = -1;
    }
    return std::ranges::count(open, -1) == 1 ? draft_.ints(open) : "";
  }

  /// As i64.
  std::string on_lines(const ByBatch<Tensor>& constants) {
    const Shape shape = constants[0].shape();
    const auto values = by_batch([&](size_t i) { return whole_numbers(constants[i]); });
    if (constants[1].shape() != shape || constants[2].shape() != shape ||
        std::ranges::any_of(values, &Ints::empty))
      return {};
    Ints slopes(values[0].size()), bases(slopes.size());
    for (size_t i = 0; i < slopes.size(); ++i) {
      const auto is_small = [&](const Ints& each) { return each[i] > -(1LL << 48) && each[i] < 1LL << 48; };
      if (!std::ranges::all_of(values, is_small)) return {};
      slopes[i] = (values[1][i] - values[0][i]) / (probed_batches[1] - probed_batches[0]);
      bases[i] = values[0][i] - slopes[i] * probed_batches[0];
      for (size_t probe = 1; probe < values.size(); ++probe) {
        if (values[probe][i] != bases[i] + slopes[i] * probed_batches[probe]) return {};
      }
    }
    const std::string growth = draft_.add("Mul", {batch_, draft_.store(tensor(slopes, shape))});
    return draft_.add("Add", {growth, draft_.store(tensor(bases, shape))});
  }

  /// A table whose slices along `dim` are all alike, as in a mask, or go up in even steps, as in an arange().
  std::string grown(const ByBatch<Tensor>& tables, int64_t dim) {
    if (std::ranges::any_of(tables, [&](const Tensor& table) { return table.size(dim) < 2; })) return {};
    const auto firsts = by_batch([&](size_t i) { return slice(tables[i], dim, 0, 1); });
    const auto repeats = [&](const Tensor& table) {
      return table.shape().replaced(dim, 1) == firsts[0].shape() &&
             holds_the_same(table, expand(firsts[0], table.shape()));
    };
    if (std::ranges::all_of(tables, repeats)) {
      const std::string shape = on_lines(by_batch([&](size_t i) { return tensor(Ints(tables[i].shape())); }));
      return shape.empty() ? shape : draft_.add("Expand", {draft_.store(firsts[0]), shape});
    }
    ByBatch<Tensor> steps;
    for (size_t i = 0; i < tables.size(); ++i) {
      const Tensor wide = tables[i].to(is_floating(tables[i].dtype()) ? DType::f64 : DType::i64);
      const Tensor rises = slice(wide, dim, 1, wide.size(dim)) - slice(wide, dim, 0, -1);
      steps[i] = slice(rises, dim, 0, 1);
      if (!holds_the_same(rises, expand(steps[i], rises.shape()))) return {};
    }
    const std::string first = on_lines(firsts), step = on_lines(steps);
    const std::string count =
        on_lines(by_batch([&](size_t i) { return constant(tables[i].size(dim), DType::i64); }));
    if (first.empty() || step.empty() || count.empty()) return {};
    const Shape along = Shape(Ints(tables[0].shape().size(), 1)).replaced(dim, -1);
    const std::string places =
        draft_.reshaped(draft_.add("Range", {draft_.scalar(0), count, draft_.scalar(1)}), along);
    return draft_.cast(draft_.add("Add", {first, draft_.add("Mul", {places, step})}), DType::i64,
                       tables[0].dtype());
  }

  Draft& draft_;
  std::string batch_;
};

/// Frees the sizes that differ between the drafts.
void free_sizes(Graph& graph, const std::vector<Draft>& drafts, std::vector<Port> Graph::*ports) {
  for (size_t i = 0; i < (graph.*ports).size(); ++i) {
    const auto shapes = by_batch([&](size_t probe) { return (drafts[probe].graph.*ports)[i].shape.value(); });
    std::vector<Dim> dims = shapes[0];
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      const auto sizes = by_batch([&](size_t probe) { return shapes[probe].at(dim).size; });
      if (sizes[0] != sizes[1] || sizes[0] != sizes[2])
        dims[dim] = {-1, sizes == probed_batches ? "batch" : ""};
    }
    (graph.*ports)[i].shape = dims;
  }
}

std::string batch_size_in(Draft& draft) {
  for (const Port& input : draft.graph.inputs) {
    const std::vector<Dim> dims = input.shape.value_or(std::vector<Dim>());
    const auto batch = std::ranges::find(dims, -1, &Dim::size);
    if (batch != dims.end())
      return draft.add("Gather", {draft.add("Shape", {input.name}), draft.scalar(batch - dims.begin())});
  }
  refuse_dynamic_batch("no input has a batch");
}

}  // namespace

void refuse_dynamic_batch(const std::string& reason) {
  fail(export_name,
       "cannot write a dynamic batch: {}. Without dynamic_batch the file is for the examples' sizes", reason);
}

Draft with_dynamic_batch(const std::vector<Draft>& drafts) {
  const Graph& first = drafts[0].graph;
  for (const Draft& other : drafts) {
    const auto is_same_port = [](const Port& a, const Port& b) {
      return a.name == b.name && a.shape && b.shape && a.shape->size() == b.shape->size();
    };
    if (!std::ranges::equal(first.nodes, other.graph.nodes, is_same_node) ||
        !std::ranges::equal(first.outputs, other.graph.outputs, is_same_port) ||
        !std::ranges::equal(first.initializers, other.graph.initializers, {}, &Initializer::name,
                            &Initializer::name))
      refuse_dynamic_batch("the ops that the function calls depend on the batch size");
  }
  std::map<std::string, ByBatch<Tensor>> varying;
  for (size_t i = 0; i < first.initializers.size(); ++i) {
    const auto values = by_batch([&](size_t probe) { return drafts[probe].graph.initializers[i].tensor; });
    if (!holds_the_same(values[0], values[1]) || !holds_the_same(values[0], values[2]))
      varying[first.initializers[i].name] = values;
  }

  Draft draft = drafts[0];
  draft.graph.nodes.clear();
  free_sizes(draft.graph, drafts, &Graph::inputs);
  free_sizes(draft.graph, drafts, &Graph::outputs);
  BatchFitter fitter(draft, batch_size_in(draft));
  for (Node node : first.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto found = varying.find(node.inputs[i]);
      if (found == varying.end()) continue;
      node.inputs[i] = fitter.follow(found->second, node, i);
      if (node.inputs[i].empty()) {
        refuse_dynamic_batch(
            fmt::format("input {} of a {} is computed on the host, and is no whole multiple of "
                        "the batch size plus a whole number",
                        i, node.op));
      }
    }
    draft.graph.nodes.push_back(std::move(node));
  }
  draft.prune();
  return draft;
}

}  // namespace spool::detail::onnx
