#include <algorithm>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"
#include "onnx/src/imported.hpp"

namespace spool::detail::onnx {
namespace {

Names port_names(const std::vector<Port>& ports) {
  Names names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

std::string quoted_list(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) text += (text.empty() ? "" : ", ") + excerpt(port.name);
  return "[" + text + "]";
}

/// Module::to() tells nobody, so this looks at what it has done to the weights. Without any, the inputs lead.
Placement placement_for(const Imported& imported, const std::vector<Tensor>& weights,
                        const std::vector<Tensor>& inputs) {
  Placement placement{};
  const auto follow = [&](DType in_file, const Tensor& tensor) {
    placement.device = tensor.device();
    if (is_floating(in_file) && is_floating(tensor.dtype()))
      placement.floats[static_cast<size_t>(in_file)] = tensor.dtype();
  };
  for (size_t i = 0; i < weights.size(); ++i) follow(imported.members[i].dtype, weights[i]);
  for (size_t i = 0; i < inputs.size() && weights.empty(); ++i)
    follow(imported.inputs[i].dtype.value_or(DType::i64), inputs[i]);
  return placement;
}

void check_input(const Imported& imported, const Port& port, const Tensor& x, const Placement& placement) {
  if (port.dtype && x.dtype() != placement.dtype_for(*port.dtype))
    refuse("input {} must be {}, got {}", excerpt(port.name), placement.dtype_for(*port.dtype), x.dtype());
  if (!port.shape) return;
  const std::vector<Dim>& dims = *port.shape;
  const auto differs = [&](int64_t dim) {
    const int64_t size = dims[static_cast<size_t>(dim)].size;
    return size >= 0 && size != x.size(dim);
  };
  bool rest_fits = x.dim() == std::ssize(dims);
  for (int64_t dim = 1; dim < x.dim() && rest_fits; ++dim) rest_fits = !differs(dim);
  if (rest_fits && (dims.empty() || imported.any_batch || !differs(0))) return;
  std::string declared;
  for (const Dim& dim : dims)
    declared += (declared.empty() ? "" : ", ") + (dim.size >= 0 ? std::to_string(dim.size) : "any");
  refuse("input {} must have shape [{}], got {}{}", excerpt(port.name), declared, x.shape(),
         rest_fits ? "; if the graph allows any batch, load it with {.any_batch = true}" : "");
}

/// A graph that was traced with one batch size may have that in a Reshape.
void check_batch(const Imported& imported, const Tensor& first_input, const std::vector<Tensor>& outputs) {
  const auto first_size = [](const Port& port) {
    return port.shape && !port.shape->empty() ? port.shape->front().size : -1;
  };
  const int64_t declared = first_size(imported.inputs[0]);
  for (size_t i = 0; i < outputs.size() && declared >= 0; ++i) {
    if (first_size(imported.outputs[i]) == declared && outputs[i].dim() > 0 &&
        outputs[i].size(0) != first_input.size(0))
      refuse("a batch of {} gave output {} the shape {}, so the graph does not allow any_batch",
             first_input.size(0), excerpt(imported.outputs[i].name), outputs[i].shape());
  }
}

void set_trained(const io::OnnxModel& model, const Names& patterns, bool on) {
  const std::vector<nn::NamedTensor> parameters = model.named_parameters();
  Names names;
  names.reserve(parameters.size());
  for (const nn::NamedTensor& parameter : parameters) names.push_back(parameter.name);
  try {
    const std::vector<bool> matched = matched_by(patterns, names, "parameter");
    for (size_t i = 0; i < names.size(); ++i) {
      if (!matched[i]) continue;
      parameters[i].tensor.requires_grad_(on);
      // An optimizer would go on using the last gradient.
      if (!on) parameters[i].tensor.set_grad({});
    }
  } catch (const Error& error) {
    fail(on ? "OnnxModel::unfreeze" : "OnnxModel::freeze", "{}", error.what());
  }
}

}  // namespace
}  // namespace spool::detail::onnx

namespace spool::io {

Tensor OnnxModel::forward(const Tensor& x) const {
  using detail::onnx::quoted_list;
  if (imported_->inputs.size() != 1 || imported_->outputs.size() != 1) {
    detail::fail(imported_->path,
                 "has the inputs {} and the outputs {}; call run(), or load it with {{.outputs = {{name}}}}",
                 quoted_list(imported_->inputs), quoted_list(imported_->outputs));
  }
  return run({x})[0];
}

std::vector<Tensor> OnnxModel::run(const std::vector<Tensor>& inputs) const {
  using namespace detail::onnx;
  const Imported& imported = *imported_;
  try {
    if (inputs.size() != imported.inputs.size())
      refuse("takes the {} inputs {}, got {}", imported.inputs.size(), quoted_list(imported.inputs),
             inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) refuse("input {} is undefined", detail::excerpt(imported.inputs[i].name));
    }
    Placement placement = placement_for(imported, weights_, inputs);
    placement.is_training = is_training();
    for (size_t i = 0; i < inputs.size(); ++i)
      check_input(imported, imported.inputs[i], inputs[i], placement);
    std::vector<Tensor> outputs = imported.program->run(inputs, weights_, placement);
    if (imported.any_batch && !inputs.empty()) check_batch(imported, inputs[0], outputs);
    return outputs;
  } catch (const Error& error) {
    detail::fail(imported.path, "{}", error.what());
  } catch (const std::bad_alloc&) {
    detail::fail(imported.path, "there is not enough memory to run it");
  }
}

std::vector<OnnxInput> OnnxModel::inputs() const {
  std::vector<OnnxInput> all;
  for (const detail::onnx::Port& port : imported_->inputs) {
    all.push_back({port.name, port.dtype.value_or(DType::f32), {}});
    if (!port.shape) continue;
    Shape& shape = all.back().shape.emplace();
    for (const detail::onnx::Dim& dim : *port.shape) shape.push_back(std::max<int64_t>(dim.size, -1));
  }
  return all;
}

std::vector<std::string> OnnxModel::input_names() const {
  return detail::onnx::port_names(imported_->inputs);
}
std::vector<std::string> OnnxModel::output_names() const {
  return detail::onnx::port_names(imported_->outputs);
}
std::vector<std::string> OnnxModel::value_names() const { return imported_->values; }

StateDict OnnxModel::constants() const {
  StateDict views;
  for (const auto& [name, tensor] : imported_->constants) views[name] = tensor.detach();
  return views;
}

void OnnxModel::freeze(const std::vector<std::string>& names) const {
  detail::onnx::set_trained(*this, names, false);
}
void OnnxModel::unfreeze(const std::vector<std::string>& names) const {
  detail::onnx::set_trained(*this, names, true);
}

void OnnxModel::members(nn::Members& members) {
  for (size_t i = 0; i < weights_.size(); ++i) {
    const detail::onnx::Member& member = imported_->members[i];
    member.role == detail::onnx::Role::buffer ? members.buffer(member.name, weights_[i])
                                              : members.parameter(member.name, weights_[i]);
  }
}

std::string OnnxModel::settings() const {
  using detail::onnx::quoted_list;
  return quoted_list(imported_->inputs) + " -> " + quoted_list(imported_->outputs);
}

}  // namespace spool::io
