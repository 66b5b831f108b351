// Turns models into int8 ones. See docs/guide/int8.md.
//
//   auto small = nn::quantize_graph(model, samples);   // any module; int8 from end to end
//   auto same_type = nn::quantize(model, samples);     // layer by layer
//
// What quantize() converts are the Linear, Conv1d and Conv2d layers of each Sequential and ModuleList in the
// model. In a Sequential, a layer takes in the batch norm and the ReLU, ReLU6, Hardtanh, LeakyReLU or PReLU
// that follow it, and leaves Identity in their places. All else stays f32. Each function that gives a model
// gives a copy that shares nothing.
#pragma once
#include <spool/compiler/compile.hpp>
#include <spool/nn/module.hpp>
#include <spool/ops/quantize.hpp>

#include <concepts>
#include <functional>

namespace spool::nn {

/// The options of quantize() and fake_quantize().
struct QuantizeOptions {
  /// Layers or containers that stay f32, by their names in named_modules().
  std::vector<std::string> keep = {};
  /// How far each training batch moves a layer's input range towards its own.
  double momentum = 0.01;
};

/// The options of quantize_graph().
struct QuantizeGraphOptions {
  /// Layers or parameters that stay f32, by their names in named_modules() or named_parameters().
  std::vector<std::string> keep = {};
  /// Those that stay parameters, to be trained. All that follows them stays f32.
  std::vector<std::string> learn = {};
  /// Codes take the place of the f32 inputs, or outputs.
  bool int8_inputs = false;
  bool int8_outputs = false;  ///< The same for the outputs.
  /// Both of those, and no floating point between them: an op that would need it is refused.
  bool integer_only = false;
  /// If not 0, the model takes batches of this size alone, and the samples are cut into such.
  int64_t batch_size = 0;
};

class QuantizedGraph;

}  // namespace spool::nn

namespace spool::detail {
struct Int8Flow;
nn::QuantizedGraph quantize_function(const nn::Module& model, const StepFunction& function,
                                     std::vector<Tensor> samples, const nn::QuantizeGraphOptions& options);

/// Refuses all but one input.
std::vector<Tensor> call_as_module(const nn::Module& model, std::span<const Tensor> inputs);

/// Calls run() with all the inputs, or else forward() with up to six.
template <class Model, class... First>
std::vector<Tensor> call_with_all(const Model& model, std::span<const Tensor> inputs, const First&... first) {
  constexpr size_t count = sizeof...(First);
  if constexpr (requires(std::vector<Tensor> all) { as_list(model.run(all)); }) {
    return as_list(model.run(std::vector<Tensor>(inputs.begin(), inputs.end())));
  } else {
    if constexpr (requires(Model & changeable) { as_list(changeable.forward(first...)); }) {
      if (inputs.size() == count) return as_list(const_cast<Model&>(model)(first...));
    }
    if constexpr (count < 6) {
      if (inputs.size() > count) return call_with_all(model, inputs, first..., inputs[count]);
    }
    return call_as_module(model, inputs);
  }
}

void insert_fake_int8(nn::Module& model, const nn::QuantizeOptions& options);
void convert_to_int8(nn::Module& model);
void load_int8(nn::Module& model, const StateDict& state);
}  // namespace spool::detail

namespace spool::nn {

/// What quantize_graph() gives. It shares nothing with the f32 model, and prints its steps.
class QuantizedGraph : public Layer<QuantizedGraph> {
 public:
  /// For one input and one output.
  Tensor forward(const Tensor& x) const;
  /// For any number of inputs and outputs.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

  /// What the codes of an int8 input or output stand for.
  Quantization input_quantization(size_t index = 0) const;
  /// The same for an output.
  Quantization output_quantization(size_t index = 0) const;
  /// The ops that stayed f32, in the order in which they run.
  const std::vector<std::string>& f32_ops() const;

  void members(Members& members) override;
  std::string settings() const override;

 private:
  friend QuantizedGraph detail::quantize_function(const Module&, const detail::StepFunction&,
                                                  std::vector<Tensor>, const nn::QuantizeGraphOptions&);
  explicit QuantizedGraph(const std::shared_ptr<detail::Int8Flow>& flow);
  Quantization quantization(const char* side, const std::vector<size_t>& ids, size_t index) const;

  std::shared_ptr<const detail::Int8Flow> flow_;
  std::vector<Tensor> tensors_;
  Tensor format_;
};

/// The int8 form of all that `model` computes in eval mode. `samples` has a batch of typical values for each
/// input.
template <std::derived_from<Module> Model>
QuantizedGraph quantize_graph(const Model& model, const std::vector<Tensor>& samples,
                              const QuantizeGraphOptions& options = {}) {
  const auto call = [&](std::span<const Tensor> inputs) { return detail::call_with_all(model, inputs); };
  return detail::quantize_function(model, call, samples, options);
}
template <std::derived_from<Module> Model>
QuantizedGraph quantize_graph(const Model& model, const Tensor& samples,
                              const QuantizeGraphOptions& options = {}) {
  return nn::quantize_graph(model, std::vector<Tensor>{samples}, options);
}

/// For quantization-aware training: an f32 model whose layers round their inputs and weights as the int8 ones
/// will. While it trains, it follows the ranges of those inputs.
template <std::derived_from<Module> Model>
Model fake_quantize(const Model& model, const QuantizeOptions& options = {}) {
  Model copy = model.clone();
  detail::insert_fake_int8(copy, options);
  return copy;
}

/// Sets the ranges of a model from fake_quantize() to those that its layers see, in eval mode and without
/// rounding, for a batch of typical inputs.
void calibrate(const Module& model, const Tensor& samples);
/// The same for whatever calls of the model `run` makes.
void calibrate(const Module& model, const std::function<void()>& run);

/// The int8 form of a model from fake_quantize() that was trained or calibrated. It is frozen, in eval mode.
template <std::derived_from<Module> Model>
Model quantize(const Model& model) {
  Model copy = model.clone();
  detail::convert_to_int8(copy);
  return copy;
}

/// Post-training quantization: fake_quantize(), calibrate() and quantize() in one.
template <std::derived_from<Module> Model>
Model quantize(const Model& model, const Tensor& samples, const QuantizeOptions& options = {}) {
  Model copy = nn::fake_quantize(model, options);
  calibrate(copy, samples);
  detail::convert_to_int8(copy);
  return copy;
}

/// The int8 model whose state_dict() is `state`. `model` is the f32 one, and its weights do not matter.
template <std::derived_from<Module> Model>
Model load_quantized(const Model& model, const StateDict& state) {
  Model copy = model.clone();
  detail::load_int8(copy, state);
  return copy;
}

}  // namespace spool::nn
