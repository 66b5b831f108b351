// Trains a 784-256-128-10 network on Fashion-MNIST.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include "examples/support/fashion.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string data = example::fashion_folder;
  int64_t epochs = 10;
  std::string device = "cpu";
  bool eager = false;
};

void train(const Settings& settings) {
  if (settings.device != "cpu" && settings.device != "cuda")
    throw Error("--device must be cpu or cuda, got " + settings.device);
  const Device device = settings.device == "cuda" ? Device::cuda : Device::cpu;
  auto model = nn::Sequential(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128),
                              nn::ReLU(), nn::Linear(128, 10));
  model.to(device);
  const example::Fashion data = example::load_fashion(settings.data);
  const example::LabelledImages train{data.train.images.to(device), data.train.labels.to(device)};
  const example::LabelledImages test{data.test.images.to(device), data.test.labels.to(device)};
  optim::Adam adam(model.parameters(), {.lr = 1e-3});
  const auto eager_step = [&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    adam.step();
    return loss;
  };
  const auto compiled_step = compile(eager_step);

  const int64_t images = train.labels.numel();
  for (int64_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    // At the full rate, the last few batches alone move the test accuracy by up to a point.
    if (epoch == settings.epochs && epoch > 1) adam.set_lr(1e-4);
    ProgressBar bar(fmt::format("epoch {:2}/{}", epoch, settings.epochs), images, {.unit = "images"});
    double total_loss = 0;
    for (auto [x, y] : batches({train.images, train.labels}, {.size = 64, .shuffle = true})) {
      const Tensor loss = settings.eager ? eager_step(x, y) : compiled_step(x, y);
      total_loss += loss.item<double>() * static_cast<double>(y.numel());
      bar.advance(y.numel());
    }
    bar.finish(fmt::format("loss {:.6f}", total_loss / static_cast<double>(images)));
  }
  fmt::print("test accuracy {:.4f}\n", accuracy(predict(model, test.images), test.labels).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Trains a 784-256-128-10 network on Fashion-MNIST.");
  flags.add("--data", settings.data, "The folder with the four IDX files, gzipped or not");
  flags.add("--epochs", settings.epochs, "Passes over the training images");
  flags.add("--device", settings.device, "cpu, or cuda in a build with -DSPOOL_CUDA=ON");
  flags.add("--eager", settings.eager, "Run each op as it is called, without compile()");
  return flags.run(argc, argv, [&] { train(settings); });
}
