// Runs models in the layout of ONNX's own tests, for node_tests.py: each folder that is named on standard
// input has model.onnx and inputs.safetensors, and gets outputs.safetensors or refusal.txt.
#include <spool/compiler/compile.hpp>
#include <spool/io/tensor_files.hpp>
#include <spool/onnx.hpp>

#include <fstream>
#include <iostream>

using namespace spool;

namespace {

void save_in_order(const std::string& path, const std::vector<Tensor>& tensors) {
  StateDict state;
  for (const Tensor& tensor : tensors) state.emplace(std::to_string(state.size()), tensor.detach());
  io::save_safetensors(path, state);
}

void run_case(const std::string& folder) {
  const io::OnnxModel model = io::load_onnx(folder + "/model.onnx");
  const StateDict stored = io::load_safetensors(folder + "/inputs.safetensors");
  std::vector<Tensor> inputs(stored.size());
  for (const auto& [name, tensor] : stored) inputs.at(std::stoul(name)) = tensor;
  save_in_order(folder + "/outputs.safetensors", model.run(inputs));

  const auto step = compile([&](const std::vector<Tensor>& all) { return model.run(all); });
  step(inputs);
  save_in_order(folder + "/replayed.safetensors", step(inputs));
}

}  // namespace

int main() {
  for (std::string folder; std::getline(std::cin, folder);) {
    try {
      run_case(folder);
    } catch (const Error& error) {
      std::ofstream(folder + "/refusal.txt") << error.what();
    }
  }
}
