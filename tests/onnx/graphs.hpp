// Small ONNX files for the tests, from the importer's plain structs.
#pragma once
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include "onnx/messages/messages.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

namespace spool::test {

namespace onnx = detail::onnx;

/// From the f32 input "x", of any shape, to the output "y".
inline onnx::Model model_of(std::vector<onnx::Node> nodes, const StateDict& tensors = {}) {
  onnx::Model model{{{{"x", DType::f32}}, {{"y", DType::f32}}, {}, std::move(nodes)}, {}, {}};
  for (const auto& [name, tensor] : tensors) model.graph.initializers.push_back({name, tensor});
  return model;
}

struct OnnxFile {
  explicit OnnxFile(const onnx::Model& model, int64_t opset = 17) { onnx::write_model(path, model, opset); }
  io::OnnxModel load(const io::OnnxOptions& options = {}) const { return io::load_onnx(path, options); }

  ScratchFolder folder;
  std::string path = folder / "model.onnx";
};

}  // namespace spool::test
