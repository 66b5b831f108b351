// From a module to a flow, by way of the value graphs of several sizes of the batch.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>

#include <algorithm>
#include <cmath>

#include "compiler/internal/recording.hpp"
#include "nn/quantize/graph/flow.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/copy.hpp"
#include "ops/internal/quantize.hpp"

namespace spool::detail {
namespace {

constexpr const char* tracer_name = "quantize_graph";

/// The operations as the model called them. The parts of a composite stand for it where it gives back its
/// inputs' memory, or is a rounding, which find_roundings() knows however it is written.
std::vector<const Operation*> outermost_operations(const ValueGraph& graph) {
  std::vector<const Operation*> found;
  for (size_t place = graph.operations.size(); place-- > 0;) {
    const Operation& operation = graph.operations[place];
    const auto is_input = [&](ValueId result) {
      return result != 0 && std::ranges::any_of(operation.inputs, [&](ValueId input) {
               return graph.values[input].buffer == graph.values[result].buffer;
             });
    };
    if (operation.parts && operation.op->view == nullptr &&
        (std::ranges::any_of(operation.results, is_input) ||
         std::string_view(operation.op->name).starts_with("fake_quantize"))) {
      continue;
    }
    found.push_back(&operation);
    place -= operation.parts.value_or(0);
  }
  return {found.rbegin(), found.rend()};
}

/// Gives each version of a view a value of its own, and leaves out plain copies.
class FlowReader {
 public:
  explicit FlowReader(const ValueGraph& graph) : graph_(graph), bases_(graph.buffers.size()) {
    for (const Operation& operation : graph.operations) {
      for (const ValueId id : operation.results) {
        if (id == 0 || operation.parts) continue;
        const Buffer::Kind kind = graph.buffers[graph.values[id].buffer].kind;
        if (kind == Buffer::Kind::lasting || kind == Buffer::Kind::random_state)
          fail(tracer_name, "in eval mode, the model's {} changes its state or draws random numbers",
               operation.op->name);
      }
    }
    for (const Value& input : graph.inputs)
      bases_[input.buffer] = {flow.inputs.emplace_back(fresh(input)), input};
    for (const Operation* operation : outermost_operations(graph)) add(*operation);
    for (const Value& output : graph.outputs) flow.outputs.push_back(read(output));
  }

  Flow flow;

 private:
  /// All of a buffer that the model sees.
  struct Base {
    Flow::Id id = 0;
    Value value = {};
  };
  /// The steps that lead to a view from its base, as that was.
  struct View {
    Value value;
    std::vector<Flow::Step> steps;
  };

  Flow::Id fresh(const Value& value) { return flow.add({value.type.dtype, value.type.shape}); }

  Flow::Id append(Flow::Step step, std::vector<Flow::Id> inputs, Flow::Id like) {
    step.inputs = std::move(inputs);
    step.results = {flow.add({flow.values[like].dtype, flow.values[like].shape})};
    return flow.steps.emplace_back(std::move(step)).results[0];
  }

  /// Up to date. Empty for the base itself.
  std::vector<Flow::Step> steps_to(const Value& value) {
    Base& base = bases_[value.buffer];
    std::vector<View>& views = views_[value.buffer];
    const auto view =
        std::find_if(views.rbegin(), views.rend(), [&](const View& v) { return v.value == value; });
    if (view != views.rend()) {
      Flow::Id from = base.id;
      for (Flow::Step& step : view->steps) {
        if (step.inputs[0] != from) {
          step.results = {append(step, {from}, step.results[0])};
          step.inputs = {from};
        }
        from = step.results[0];
      }
      return view->steps;
    }
    const Buffer& buffer = graph_.buffers[value.buffer];
    if (buffer.kind == Buffer::Kind::lasting && (base.id == 0 || base.value != value)) {
      base = {fresh(value), value};
      flow.values[base.id].tensor = TensorImpl::make(value.type, buffer.storage, value.offset);
      views.clear();
    }
    if (base.id == 0 || base.value != value)
      fail(tracer_name, "cannot tell where the model's {} {} comes from", value.type.dtype, value.type.shape);
    return {};
  }

  Flow::Id read(const Value& value) {
    const std::vector<Flow::Step> steps = steps_to(value);
    return steps.empty() ? bases_[value.buffer].id : steps.back().results[0];
  }

  void write(const Value& value, Flow::Id id) {
    if (bases_[value.buffer].id == 0) bases_[value.buffer] = {id, value};
    const std::vector<Flow::Step> steps = steps_to(value);
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const Flow::Id whole = step->inputs[0];
      id = step->is("reshape") ? append({&flow_reshape_op, flow.values[whole].shape, {}, {}}, {id}, whole)
                               : append(*step, {whole, id}, whole);
    }
    bases_[value.buffer].id = id;
  }

  void add(const Operation& operation) {
    const Instruction call = graph_.instruction_of(operation);
    Flow::Step step{call.op, call.attrs, {}, {}};
    if (call.op->view != nullptr && bases_[call.inputs[0].buffer].id == 0 &&
        graph_.buffers[call.inputs[0].buffer].kind == Buffer::Kind::temporary) {
      const Value& unset = call.inputs[0];  // It is about to be filled in part by part.
      write(unset,
            append({&fill_op, fill_attrs(unset.type.shape, 0, unset.type.dtype), {}, {}}, {}, fresh(unset)));
    }
    for (const Value& input : call.inputs) step.inputs.push_back(input.present() ? read(input) : 0);
    if (call.op == &copy_op && call.inputs[0].type.dtype == call.results[0].type.dtype)
      return write(call.results[0], step.inputs[0]);
    for (const Value& result : call.results) step.results.push_back(result.present() ? fresh(result) : 0);
    if (step.is("reshape")) step.op = &flow_reshape_op;
    flow.steps.push_back(step);
    if (call.op->view != nullptr) {
      std::vector<Flow::Step> steps = steps_to(call.inputs[0]);
      steps.push_back(step);
      return views_[call.results[0].buffer].push_back({call.results[0], steps});
    }
    for (size_t i = 0; i < call.results.size(); ++i) {
      if (call.results[i].present()) write(call.results[i], step.results[i]);
    }
  }

  const ValueGraph& graph_;
  std::vector<Base> bases_;
  std::map<BufferId, std::vector<View>> views_;
};

/// The first dim of each `batched` input gets the size `batch`.
Flow flow_of(const StepFunction& function, const std::vector<Tensor>& inputs,
             const std::vector<bool>& batched, int64_t batch) {
  std::vector<Tensor> stand_ins;
  stand_ins.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    // A recording reads no values, so these need no memory.
    const Shape shape = batched[i] ? inputs[i].shape().replaced(0, batch) : inputs[i].shape();
    stand_ins.push_back(TensorImpl::make({shape, inputs[i].dtype()}, Storage::allocate(1, Device::cpu)));
  }
  const Recording recording = record_step(function, stand_ins, {}, nullptr);
  take_back_assignments(recording);
  if (recording.reassigns)
    fail(tracer_name, "the model keeps a state from call to call; make that an input and an output");
  for (const Form& result : recording.results) {
    if (result.value_count() != 1) fail(tracer_name, "the model's results must be dense tensors");
  }
  Flow flow = FlowReader(recording.graph).flow;
  flow.batched = batched;
  return flow;
}

bool is_same_view_of_memory(const Tensor& a, const Tensor& b) {
  return impl(a).storage == impl(b).storage && impl(a).offset == impl(b).offset &&
         impl(a).type == impl(b).type;
}

/// Whether `flow` does for this batch what `other` does.
bool serves(const Flow& flow, const Flow& other, int64_t batch) {
  const auto same_value = [](const Flow::Value& a, const Flow::Value& b) {
    if (!a.tensor.defined() || !b.tensor.defined()) return a.tensor.defined() == b.tensor.defined();
    return is_same_view_of_memory(a.tensor, b.tensor) ||
           (a.dtype == b.dtype && a.tensor.shape() == b.tensor.shape() &&
            all(eq(a.tensor, b.tensor)).item<bool>());
  };
  const auto same_step = [&](const Flow::Step& a, const Flow::Step& b) {
    return a.op == b.op && a.inputs == b.inputs && a.results == b.results && a.attrs_for(batch) == b.attrs;
  };
  return flow.outputs == other.outputs && std::ranges::equal(flow.steps, other.steps, same_step) &&
         std::ranges::equal(flow.values, other.values, same_value);
}

/// Sizes in settings, as of a reshape, are taken to grow evenly with the batch. Other batches then test that.
std::optional<Flow> flow_for_any_batch(const StepFunction& function, const std::vector<Tensor>& inputs) {
  if (inputs[0].dim() == 0) return {};
  std::vector<bool> batched;
  batched.reserve(inputs.size());
  for (const Tensor& input : inputs) batched.push_back(input.dim() > 0 && input.size(0) == inputs[0].size(0));
  const auto flow_for = [&](int64_t batch) {
    try {
      return flow_of(function, inputs, batched, batch);
    } catch (const Error&) {
      return Flow();
    }
  };
  Flow flow = flow_for(2);
  const Flow three = flow_for(3);
  if (flow.steps.empty() || flow.steps.size() != three.steps.size()) return {};
  for (size_t i = 0; i < flow.steps.size(); ++i) {
    const auto from = flow.steps[i].attrs.bytes(), to = three.steps[i].attrs.bytes();
    for (size_t at = 0; at + 8 <= std::min(from.size(), to.size()) && !std::ranges::equal(from, to);
         at += 8) {
      uint64_t words[2];
      std::memcpy(&words[0], &from[at], 8), std::memcpy(&words[1], &to[at], 8);
      flow.steps[i].growth.push_back(words[1] - words[0]);
    }
  }
  const auto is_served = [&](int64_t batch) { return serves(flow, flow_for(batch), batch); };
  if (!serves(flow, three, 3) || !is_served(inputs[0].size(0))) return {};
  constexpr int64_t large_prime = 10007;
  const Flow large = flow_for(large_prime);
  if (!serves(flow, large, large_prime)) return {};
  flow.least_batch = !is_served(1) ? 2 : !is_served(0) ? 1 : 0;
  for (Flow::Id id = 0; id < flow.values.size(); ++id) {
    const Shape small = std::exchange(flow.values[id].shape, large.values[id].shape);
    flow.values[id].batch_first = small.empty() || small.erased(0) == flow.values[id].shape.erased(0);
  }
  return flow;
}

void mark_parameters(Flow& flow, const nn::Module& model, const char* option,
                     const std::vector<std::string>& names, bool Flow::Value::*mark) {
  const std::vector<nn::NamedTensor> parameters = model.named_parameters();
  for (const std::string& name : names) {
    bool found = false;
    for (const auto& [key, parameter] : parameters) {
      if (key != name && !key.starts_with(name + ".")) continue;
      for (Flow::Value& value : flow.values) {
        if (!value.tensor.defined() || impl(value.tensor).storage != impl(parameter).storage) continue;
        if (!is_same_view_of_memory(value.tensor, parameter))
          fail(tracer_name, "{} names \"{}\", of which the model holds another view", option, key);
        found = value.*mark = true;
        if (value.learns) value.name = key;
      }
    }
    if (!found)
      fail(tracer_name, "{} names \"{}\", and the model uses no such layer or parameter", option, name);
  }
}

void fold_constants(Flow& flow) {
  for (const Flow::Step& step : std::exchange(flow.steps, {})) {
    const auto any = [&](bool Flow::Value::*mark) {
      return std::ranges::any_of(step.inputs, [&](Flow::Id id) { return flow.values[id].*mark; });
    };
    const bool folds =
        step.growth.empty() && !step.op->has_effects && !step.op->reads_closure &&
        std::ranges::all_of(step.inputs, [&](Flow::Id id) { return id == 0 || flow.is_constant(id); });
    TensorList tensors;
    for (size_t i = 0; i < step.inputs.size() && folds; ++i)
      tensors.push_back(flow.values[step.inputs[i]].tensor);
    if (folds) tensors = step.apply(tensors, step.attrs);
    for (size_t i = 0; i < step.results.size(); ++i) {
      if (step.results[i] == 0) continue;
      Flow::Value& result = flow.values[step.results[i]];
      result.learns = any(&Flow::Value::learns);
      if (folds) result.tensor = tensors[i], result.kept = any(&Flow::Value::kept);
    }
    // What is repeated is not stored.
    if (!folds || step.is("expand")) flow.steps.push_back(step);
  }
}

/// The grid of 256 steps to which `result` is `source` rounded, if there is one. `ends` are its two extremes.
std::optional<Quantization> rounding_between(const Flow& flow, Flow::Id source, Flow::Id result,
                                             const Tensor& ends) {
  const double low = ends[0].item<double>(), scale = (ends[1].item<double>() - low) / 255;
  if (!(scale > 1e-30 && scale < 1e15 && low <= 0 && -low < 255.5 * scale)) return {};
  const int64_t zero = std::llround(-low / scale);
  const Tensor grid = arange(-zero, 256 - zero).to(DType::f32) * scale;
  Tensor rounded;
  for (const double aside : {-0.49, 0.49}) {
    rounded = flow.functions_of(source, grid + aside * scale)[result];
    if (!rounded.defined() || !allclose(rounded, grid, 0, scale / 1000)) return {};
  }
  return Quantization{std::abs(rounded[zero == 255 ? 254 : zero + 1].item<double>()), zero - 128};
}

/// Makes one step of each QuantizeLinear with its DequantizeLinear, and of what fake_quantize() does.
void find_roundings(Flow& flow) {
  const auto rounds = [](const Flow::Step& step) { return step.op == &round_op || step.op == &quantize_op; };
  if (std::ranges::none_of(flow.steps, rounds)) return;
  const Tensor far = tensor<float>({-1e20F, 1e20F}, {2});
  for (Flow::Id source = 1; source < flow.values.size(); ++source) {
    if (flow.values[source].dtype != DType::f32 || flow.values[source].tensor.defined()) continue;
    // All are found first, since functions_of() does not see through the steps that take their places.
    std::map<Flow::Id, Quantization> found;
    for (const auto& [result, ends] : flow.functions_of(source, far)) {
      if (ends.dtype() != DType::f32) continue;
      if (const auto grid = rounding_between(flow, source, result, ends)) found[result] = *grid;
    }
    for (const auto& [result, grid] : found) {
      *std::ranges::find(flow.steps, std::vector{result}, &Flow::Step::results) = {
          &flow_rounding_op, grid, {source}, {result}};
    }
  }
}

}  // namespace

Flow trace(const nn::Module& model, const StepFunction& function, const std::vector<Tensor>& inputs,
           bool any_batch, const nn::QuantizeGraphOptions& options) {
  std::optional<Flow> general = any_batch ? flow_for_any_batch(function, inputs) : std::nullopt;
  Flow flow = general ? std::move(*general) : flow_of(function, inputs, std::vector<bool>(inputs.size()), 0);
  flow.prune();
  mark_parameters(flow, model, "keep", options.keep, &Flow::Value::kept);
  mark_parameters(flow, model, "learn", options.learn, &Flow::Value::learns);
  fold_constants(flow);
  find_roundings(flow);
  flow.prune();
  return flow;
}

}  // namespace spool::detail
