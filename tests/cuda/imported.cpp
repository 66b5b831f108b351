// An ONNX model's constants, shape arithmetic and index tables must follow it to the GPU.
#include <spool/onnx.hpp>

#include "tests/cuda/devices.hpp"
#include "tests/support/paths.hpp"

namespace spool::test {
namespace {

TEST_CASE("cuda: an imported model trains as on the CPU" * needs_gpu()) {
  const ScratchFolder folder;
  const nn::Sequential image(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                             nn::Flatten(2));
  const nn::Embedding words(7, 4);
  const nn::GRU gru(4, 4, {.batch_first = true});
  const nn::TransformerEncoderLayer encoder(
      4, 2, {.dim_feedforward = 6, .activation = "gelu", .batch_first = true});
  image.eval(), encoder.eval();
  const auto network = [&](const Tensor& x, const Tensor& ids) {
    return mean(encoder(cat({image(x), gru(words(ids)).output}, 1), {.is_causal = true}), 1);
  };
  const Tensors inputs{randn({3, 2, 6, 6}), randint(0, 7, {3, 5})};
  io::export_onnx(folder / "model.onnx", network, inputs, {.dynamic_batch = true});

  const auto trained = [&](Device device, bool compiled) {
    io::OnnxModel model = io::load_onnx(folder / "model.onnx");
    model.to(device);
    optim::SGD sgd(model.parameters(), {.lr = 0.1});
    const auto eager = [&](const Tensors& x) {
      sgd.zero_grad();
      mean(sin(model.run(x)[0])).backward();
      sgd.step();
    };
    const auto step = compile(eager);
    for (int times = 0; times < 3; ++times)
      compiled ? step(moved(inputs, device)) : eager(moved(inputs, device));
    return model.parameters();
  };
  for (const bool compiled : {false, true})
    check_agree(trained(gpu, compiled), trained(Device::cpu, false), 1e-4);
}

}  // namespace
}  // namespace spool::test
