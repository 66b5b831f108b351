// Models from and for other frameworks. CMake: spool::onnx, pkg-config: spool-onnx. See docs/guide/onnx.md.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/onnx_export.hpp>

#include <optional>

namespace spool::detail::onnx {
struct Imported;
}

namespace spool::io {

/// In `parameters` and `constants`, as in freeze(), `*` stands for any text, and "layer1" also names all that
/// starts with "layer1.". A name that matches nothing is an error.
struct OnnxOptions {
  /// Cuts the graph: these values become the outputs, and what they do not need is left out.
  std::vector<std::string> outputs = {};
  std::vector<std::string> parameters = {};  ///< Are trained, though they look like constants.
  std::vector<std::string> constants = {};   ///< Are no parameters, though they look like weights.
  /// Takes any size in the inputs' first dim, though the file fixes one. You vouch that the graph allows it.
  bool any_batch = false;
  int64_t max_elements = int64_t{1} << 31;  ///< The most that any value of the graph may have.
};

/// What the file declares of an input.
struct OnnxInput {
  std::string name;            ///< As in the file.
  DType dtype;                 ///< What run() must be given.
  std::optional<Shape> shape;  ///< With -1 for a free size.
};

/// An ONNX graph as a module. Its parameters have their names in the file, and its buffers are the running
/// statistics.
class OnnxModel : public nn::Layer<OnnxModel> {
 public:
  /// For a graph with one input and one output.
  Tensor forward(const Tensor& x) const;
  /// Takes the inputs, and gives the outputs, in the graph's order.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

  /// In the order that run() takes them.
  std::vector<OnnxInput> inputs() const;
  /// Their names alone.
  std::vector<std::string> input_names() const;
  /// In the order that run() gives them.
  std::vector<std::string> output_names() const;
  /// The result of each node, in order: the places where OnnxOptions::outputs can cut.
  std::vector<std::string> value_names() const;
  /// The file's tensors that are neither parameters nor buffers. They are read-only.
  StateDict constants() const;

  /// These parameters no longer need a gradient, or do again.
  void freeze(const std::vector<std::string>& names) const;
  /// Lets those parameters learn again.
  void unfreeze(const std::vector<std::string>& names) const;

  void members(nn::Members& members) override;
  std::string settings() const override;

 private:
  friend OnnxModel load_onnx(const std::string& path, const OnnxOptions& options);
  friend void save_onnx(const std::string& path, const OnnxModel& model);
  OnnxModel() = default;

  std::shared_ptr<const detail::onnx::Imported> imported_;
  std::vector<Tensor> weights_;
};

/// The model is in evaluation mode, and its parameters need gradients. If it cannot be loaded, one message
/// lists all that is not supported.
OnnxModel load_onnx(const std::string& path, const OnnxOptions& options = {});

/// Writes the file that `model` came from, with the weights as they are now, all or nothing. What was in
/// external files goes to `path` + ".data".
void save_onnx(const std::string& path, const OnnxModel& model);

}  // namespace spool::io
