// quantize_graph(), which traces, calibrates and converts, and the module that it gives.
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/internal/context.hpp"
#include "core/internal/warn.hpp"
#include "nn/internal/mode_scope.hpp"
#include "nn/quantize/graph/flow.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/promotion.hpp"

namespace spool::detail {
namespace {

std::vector<Tensor> tensors_of(const Flow& flow) {
  std::vector<Tensor> tensors;
  tensors.reserve(flow.values.size());
  for (const Flow::Value& value : flow.values) tensors.push_back(value.tensor);
  return tensors;
}

/// Refuses inputs that the flow was not made for.
std::vector<Tensor> run_flow(const Flow& flow, std::vector<Tensor> slots, const std::vector<Tensor>& inputs,
                             const std::function<void(Flow::Id, const Tensor&)>& visit = {}) {
  const char* who = "QuantizedGraph";
  if (inputs.size() != flow.inputs.size())
    fail(who, "takes {} inputs, got {}", flow.inputs.size(), inputs.size());
  for (const Tensor& input : inputs) require_dense(who, input), refuse_gradient(who, {input});
  const int64_t batch = flow.batched[0] && inputs[0].dim() > 0 ? inputs[0].size(0) : 2;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Flow::Value& value = flow.values[flow.inputs[i]];
    const Shape shape = flow.batched[i] ? value.shape.replaced(0, batch) : value.shape;
    if (inputs[i].shape() != shape || inputs[i].dtype() != value.dtype) {
      fail(who, "input {} must be {} {}, got {} {}; {}", i, value.dtype, shape, inputs[i].dtype(),
           inputs[i].shape(),
           flow.batched[i] ? "only the batch's size may differ from the samples'"
                           : "this model takes one shape, whose batch the option batch_size sets");
    }
    if (visit) visit(flow.inputs[i], inputs[i]);
    slots[flow.inputs[i]] = inputs[i];
  }
  if (batch < flow.least_batch)
    fail(who, "the model takes other steps for a batch of {}; see the option batch_size", batch);
  return flow.run(std::move(slots), batch, visit);
}

/// All that share the first one's first dim are cut. A last batch that would be short overlaps the one
/// before.
std::vector<std::vector<Tensor>> in_batches_of(int64_t size, const std::vector<Tensor>& samples) {
  const int64_t count = samples[0].dim() > 0 ? samples[0].size(0) : 0;
  if (size < 0 || size > count)
    fail("quantize_graph", "batch_size must be from 0 to the {} samples, got {}", count, size);
  std::vector<std::vector<Tensor>> batches{samples};
  if (size > 0) batches.assign(static_cast<size_t>((count + size - 1) / size), samples);
  for (size_t i = 0; i < batches.size() && size > 0; ++i) {
    const int64_t first = std::min(static_cast<int64_t>(i) * size, count - size);
    for (Tensor& each : batches[i]) {
      if (each.dim() > 0 && each.size(0) == count) each = slice(each, 0, first, first + size);
    }
  }
  return batches;
}

/// Warns if the int8 model is far off even on the samples.
void compare_on_samples(const nn::QuantizedGraph& small, const Int8Flow& flow,
                        const std::vector<std::vector<Tensor>>& batches,
                        const std::vector<std::vector<Tensor>>& expected) {
  std::vector<double> errors(flow.outputs.size()), sizes = errors;
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    std::vector<Tensor> given = batches[batch];
    for (size_t i = 0; i < given.size(); ++i) {
      if (flow.input_grids[i] != 0) given[i] = quantize(given[i], small.input_quantization(i)).codes();
    }
    const std::vector<Tensor> results = small.run(given);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& right = expected[batch][i];
      if (right.dtype() != DType::f32) continue;
      const Tensor got = flow.output_grids[i] != 0
                             ? dequantize(QTensor(results[i], small.output_quantization(i)))
                             : results[i];
      errors[i] += sum((got - right) * (got - right)).item<double>();
      sizes[i] += sum(right * right).item<double>();
    }
  }
  for (size_t i = 0; i < errors.size(); ++i) {
    if (errors[i] <= sizes[i] / 16 || !(sizes[i] > 0)) continue;
    warn("quantize_graph",
         "on the samples, output {} is off by {:.0f}% of its size; look for outliers, or keep some layers in "
         "f32",
         i, 100 * std::sqrt(errors[i] / sizes[i]));
  }
}

}  // namespace

std::vector<Tensor> call_as_module(const nn::Module& model, std::span<const Tensor> inputs) {
  if (inputs.size() != 1)
    fail("quantize_graph", "the {} has no forward() or run() for {} tensors", model.type_name(),
         inputs.size());
  return {model(inputs[0])};
}

nn::QuantizedGraph quantize_function(const nn::Module& model, const StepFunction& function,
                                     std::vector<Tensor> samples, const nn::QuantizeGraphOptions& options) {
  const char* who = "quantize_graph";
  if (recording()) fail(who, "cannot convert a model inside a compiled step");
  if (samples.empty()) fail(who, "got no samples");
  for (Tensor& each : samples) {
    require_dense(who, each);
    if (each.numel() == 0 || each.device() != Device::cpu)
      fail(who, "needs samples on the CPU, got {} on {}", each.shape(), each.device());
    each = each.detach();
  }
  const NoGrad no_grad;
  const ModeScope evaluation(model, false);
  std::vector<std::vector<Tensor>> batches = in_batches_of(options.batch_size, samples);
  Flow flow;
  try {
    flow = trace(model, function, batches[0], options.batch_size == 0, options);
  } catch (const Error& first) {
    // Many imported models take one sample at a time.
    if (options.batch_size != 0 || samples[0].dim() == 0) throw;
    batches = in_batches_of(1, samples);
    try {
      flow = trace(model, function, batches[0], false, options);
    } catch (const Error&) {
      throw first;
    }
  }

  Ranges ranges(flow.values.size());
  const auto note = [&](Flow::Id id, const Tensor& value) {
    if (value.dtype() != DType::f32 || value.numel() == 0) return;
    // A NaN stays.
    const auto low = min(value).item<double>(), high = max(value).item<double>();
    ranges[id] = {std::isnan(low) ? low : std::min(ranges[id].first, low), std::max(ranges[id].second, high)};
  };
  std::vector<std::vector<Tensor>> expected;
  expected.reserve(batches.size());
  for (const std::vector<Tensor>& batch : batches)
    expected.push_back(run_flow(flow, tensors_of(flow), batch, note));

  auto converted = std::make_shared<Int8Flow>(convert(flow, ranges, options));
  if (options.integer_only && !converted->f32_ops.empty()) {
    const std::set names(converted->f32_ops.begin(), converted->f32_ops.end());
    fail(who, "integer_only is set, and these ops have no int8 form here: {}",
         fmt::format("{}", fmt::join(names, ", ")));
  }
  nn::QuantizedGraph small(converted);
  compare_on_samples(small, *converted, batches, expected);
  return small;
}

}  // namespace spool::detail

namespace spool::nn {

using detail::fail;

QuantizedGraph::QuantizedGraph(const std::shared_ptr<detail::Int8Flow>& flow)
    : flow_(flow), tensors_(detail::tensors_of(*flow)), format_(full({}, 1, DType::i32)) {
  for (detail::Flow::Value& value : flow->values) value.tensor = Tensor();
  eval();
}

std::vector<Tensor> QuantizedGraph::run(const std::vector<Tensor>& inputs) const {
  is_training();  // A compiled step thereby notices when another model is assigned to this one.
  for (size_t id = 0; id < tensors_.size(); ++id) {
    if (const detail::Flow::Value& value = flow_->values[id];
        tensors_[id].defined() && tensors_[id].dtype() != value.dtype)
      fail("QuantizedGraph", "\"{}\" must stay {}, got {}", value.name, value.dtype, tensors_[id].dtype());
  }
  return detail::run_flow(*flow_, tensors_, inputs);
}

Tensor QuantizedGraph::forward(const Tensor& x) const {
  if (flow_->outputs.size() != 1) fail("QuantizedGraph", "has {} outputs; call run()", flow_->outputs.size());
  return run({x})[0];
}

Quantization QuantizedGraph::quantization(const char* side, const std::vector<size_t>& ids,
                                          size_t index) const {
  if (index >= ids.size() || ids[index] == 0)
    fail("QuantizedGraph", "has no int8 {0} {1}; see the option int8_{0}s", side, index);
  const std::vector<double> stored = tensors_[ids[index]].to_vector<double>();
  return {stored[0], std::llround(stored[1])};
}
Quantization QuantizedGraph::input_quantization(size_t index) const {
  return quantization("input", flow_->input_grids, index);
}
Quantization QuantizedGraph::output_quantization(size_t index) const {
  return quantization("output", flow_->output_grids, index);
}
const std::vector<std::string>& QuantizedGraph::f32_ops() const { return flow_->f32_ops; }

void QuantizedGraph::members(Members& members) {
  members.buffer("int8_graph_format", format_);
  for (size_t id = 0; id < tensors_.size(); ++id) {
    const detail::Flow::Value& value = flow_->values[id];
    value.learns ? members.parameter(value.name, tensors_[id]) : members.buffer(value.name, tensors_[id]);
  }
}

std::string QuantizedGraph::settings() const {
  std::string text;
  for (const detail::Flow::Step& step : flow_->steps) {
    if (step.is_view() || step.results.empty()) continue;
    text += fmt::format("\n  {} -> {}", step.op->name, flow_->values[step.results[0]].dtype);
  }
  return text + "\n";
}

}  // namespace spool::nn
