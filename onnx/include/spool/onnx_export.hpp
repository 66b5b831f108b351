// Writes a module or a function of tensors as an ONNX file. <spool/onnx.hpp> includes this.
#pragma once
#include <spool/compiler/compile.hpp>
#include <spool/nn/module.hpp>

namespace spool::io {

/// The options of export_onnx().
struct OnnxExportOptions {
  /// By default "input" and "output", and if there are several "input_0" and so on.
  std::vector<std::string> input_names = {};
  std::vector<std::string> output_names = {};  ///< The same for the outputs.
  /// The file takes any batch size. A function that no one graph can follow at every size is refused.
  bool dynamic_batch = false;
  /// For each input the dim that is the batch, or -1 if it has none. By default dim 0, unless it is a scalar.
  std::vector<int64_t> batch_dims = {};
  /// Names for the tensors that a function captures, such as a model's state_dict().
  StateDict state = {};
};

}  // namespace spool::io

namespace spool::detail::onnx {

void export_function(const std::string& path, const StepFunction& function, const nn::Module* module,
                     const std::vector<Tensor>& examples, const io::OnnxExportOptions& options);

template <class Result>
void append_tensors(const Result& result, std::vector<Tensor>& tensors) {
  if constexpr (std::is_same_v<Result, Tensor>) {
    if (result.defined()) tensors.push_back(result);
  } else if constexpr (requires { result.begin(); }) {
    for (const auto& part : result) append_tensors(part, tensors);
  } else if constexpr (requires { std::tuple_size<Result>::value; }) {
    std::apply([&](const auto&... parts) { (append_tensors(parts, tensors), ...); }, result);
  } else {
    const auto& [first, second] = result;  // As in the results of recurrent layers, attention and sort().
    append_tensors(std::tie(first, second), tensors);
  }
}

/// A layer's own call operator claims to take anything.
template <class Function, class... Arguments>
constexpr bool takes() {
  if constexpr (!std::is_base_of_v<nn::Module, Function>) {
    return std::is_invocable_v<Function&, const Arguments&...>;
  } else if constexpr (std::is_abstract_v<Function>) {
    return std::is_same_v<std::tuple<Arguments...>, std::tuple<Tensor>>;
  } else {
    return requires(Function & module, const Arguments&... arguments) { module.forward(arguments...); };
  }
}

/// Hands over the inputs one by one, or else as a vector.
template <bool takes_tensors = false, class Function, class... Taken>
std::vector<Tensor> results_of(Function& function, std::span<const Tensor> inputs, const Taken&... taken) {
  constexpr bool takes_these = takes<Function, Taken...>();
  std::vector<Tensor> results;
  if constexpr (takes_these) {
    if (inputs.size() == sizeof...(Taken)) return append_tensors(function(taken...), results), results;
  }
  if constexpr (sizeof...(Taken) < 8) {
    const Tensor next = sizeof...(Taken) < inputs.size() ? inputs[sizeof...(Taken)] : Tensor();
    return results_of<(takes_tensors || takes_these)>(function, inputs, taken..., next);
  } else if constexpr (takes_tensors) {
    throw Error("export_onnx: the function does not take " + std::to_string(inputs.size()) + " tensors");
  } else {
    return append_tensors(function(std::vector<Tensor>(inputs.begin(), inputs.end())), results), results;
  }
}

}  // namespace spool::detail::onnx

namespace spool::io {

class OnnxModel;

/// Writes what `function` does to tensors like the examples, all or nothing. It takes them one by one or as a
/// vector, and returns a tensor, or a pair, tuple or vector of them. A module is written in evaluation mode,
/// with the names of its state_dict(). One message lists all ops that ONNX cannot express.
template <class Function>
void export_onnx(const std::string& path, Function&& function, const std::vector<Tensor>& examples,
                 const OnnxExportOptions& options = {}) {
  using Plain = std::remove_cvref_t<Function>;
  const nn::Module* module = nullptr;
  if constexpr (std::is_base_of_v<nn::Module, Plain>) module = &function;
  const auto call = [&](std::span<const Tensor> inputs) {
    if constexpr (std::is_base_of_v<OnnxModel, Plain>) {
      return function.run({inputs.begin(), inputs.end()});
    } else if constexpr (std::is_base_of_v<nn::Module, Plain>) {
      return detail::onnx::results_of(const_cast<Plain&>(function), inputs);
    } else {
      return detail::onnx::results_of(function, inputs);
    }
  };
  detail::onnx::export_function(path, call, module, examples, options);
}

}  // namespace spool::io
