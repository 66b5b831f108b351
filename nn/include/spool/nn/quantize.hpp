// Turns models into int8 ones. See docs/int8.md.
//
//   auto small = nn::quantize(model, samples);   // takes and gives f32, like `model`
//
// What is converted are the Linear, Conv1d and Conv2d layers of each Sequential and ModuleList in the model.
// In a Sequential, a layer takes in the batch norm and the ReLU, ReLU6, Hardtanh, LeakyReLU or PReLU that
// follow it, and leaves Identity in their places. All else stays f32. Each function that gives a model gives
// a copy that shares nothing.
#pragma once
#include <spool/nn/module.hpp>

#include <concepts>
#include <functional>

namespace spool::nn {

struct QuantizeOptions {
  /// Layers or containers that stay f32, by their names in named_modules().
  std::vector<std::string> keep = {};
  /// How far each training batch moves a layer's input range towards its own.
  double momentum = 0.01;
};

}  // namespace spool::nn

namespace spool::detail {
void insert_fake_int8(nn::Module& model, const nn::QuantizeOptions& options);
void convert_to_int8(nn::Module& model);
void load_int8(nn::Module& model, const StateDict& state);
}  // namespace spool::detail

namespace spool::nn {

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
