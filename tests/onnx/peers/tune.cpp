// Spool's side of check.py: runs an ONNX file on three batches, trains it, and writes what it found.
// Usage: onnx_tune MODEL FOLDER RATE train|eval f32|f64
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <algorithm>
#include <iostream>

using namespace spool;

namespace {

using Tensors = std::vector<Tensor>;
constexpr int batch_count = 3;

void tune(const std::string& path, const std::string& folder, double rate, bool training, DType steps_dtype) {
  io::OnnxModel model = io::load_onnx(path);
  const StateDict given = io::load_safetensors(folder + "/batches.safetensors");
  const auto key = [](const std::string& name, int batch) { return name + "." + std::to_string(batch); };
  const auto inputs_of = [&](int batch) {
    Tensors inputs;
    for (const std::string& name : model.input_names()) inputs.push_back(given.at(key(name, batch)));
    return inputs;
  };
  StateDict found;
  const auto note_outputs = [&](const std::string& when, const auto& run) {
    const NoGrad no_grad;
    for (int batch = 0; batch < batch_count; ++batch) {
      int place = 0;
      for (const Tensor& output : run(inputs_of(batch))) found[key(key(when, batch), place++)] = output;
    }
  };
  const auto loss_of = [&](const Tensors& inputs, const Tensor& labels) {
    const Tensors outputs = model.run(inputs);
    const Tensor scores = *std::ranges::find_if(outputs, &Tensor::requires_grad);
    if (scores.size(-1) == 1) return mean(square(scores));
    return cross_entropy(flatten(scores, 0, -2), labels);
  };
  const auto run = [&](const Tensors& inputs) { return model.run(inputs); };
  note_outputs("before", run);

  loss_of(inputs_of(0), given.at("labels.0")).backward();
  for (const auto& [name, weight] : model.named_parameters()) {
    found["weight." + name] = weight.detach().clone();
    found["grad." + name] = weight.grad().to_dense();
  }

  model.to(steps_dtype);
  optim::SGD sgd(model.parameters(), {.lr = rate});
  const auto step = compile([&](const Tensors& inputs, const Tensor& labels) {
    Tensors cast = inputs;
    for (Tensor& x : cast) x = is_floating(x.dtype()) ? x.to(steps_dtype) : x;
    sgd.zero_grad();
    Tensor loss = loss_of(cast, labels);
    loss.backward();
    sgd.step();
    return loss;
  });
  model.train(training);
  for (int batch = 0; batch < batch_count; ++batch)
    found[key("loss", batch)] = step(inputs_of(batch), given.at(key("labels", batch)));
  model.eval();
  for (const auto& [name, weight] : model.named_parameters())
    found["stepped." + name] = weight.detach().clone();
  model.to(DType::f32);

  note_outputs("after", compile(run));
  io::save_onnx(folder + "/tuned.onnx", model);
  io::export_onnx(folder + "/exported.onnx", model, inputs_of(0),
                  {.input_names = model.input_names(), .dynamic_batch = true});
  const auto unfused = compile(run, {.optimize = false});
  unfused.prepare(inputs_of(batch_count - 1));
  std::string kernels;
  for (const auto& kernel : unfused.report().kernels) kernels.append(kernel.name).append(" ");
  io::save_safetensors(folder + "/found.safetensors", found, {{"kernels", kernels}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6) throw Error("usage: onnx_tune MODEL FOLDER RATE train|eval f32|f64");
  tune(argv[1], argv[2], std::stod(argv[3]), std::string(argv[4]) == "train",
       std::string(argv[5]) == "f64" ? DType::f64 : DType::f32);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
