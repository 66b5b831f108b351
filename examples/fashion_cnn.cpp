// Trains a network with two convolutions on Fashion-MNIST.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include "examples/support/fashion.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string data = example::fashion_folder;
  int64_t epochs = 5;
};

void train(const Settings& settings) {
  const auto [train, test] = example::load_fashion(settings.data);
  auto model = nn::Sequential(nn::Conv2d(1, 16, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                              nn::Conv2d(16, 32, 3, {.padding = 1}), nn::ReLU6(), nn::MaxPool2d(2),
                              nn::Flatten(), nn::Linear(32L * 7 * 7, 10));
  optim::Adam adam(model.parameters(), {.lr = 1e-3});
  const auto step = compile([&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    adam.step();
    return loss;
  });

  for (int64_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    ProgressBar bar(fmt::format("epoch {}/{}", epoch, settings.epochs), train.labels.numel(),
                    {.unit = "images"});
    double loss = 0;
    const auto shuffled = batches({unsqueeze(train.images, 1), train.labels}, {.size = 64, .shuffle = true});
    for (auto [x, y] : shuffled) {
      loss += step(x, y).item<double>() / static_cast<double>(shuffled.size());
      bar.advance(y.numel());
    }
    bar.finish(fmt::format("loss {:.4f}", loss));
  }
  fmt::print("test accuracy {:.4f}\n",
             accuracy(predict(model, unsqueeze(test.images, 1)), test.labels).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Trains a network with two convolutions on Fashion-MNIST.");
  flags.add("--data", settings.data, "The folder with the four IDX files, gzipped or not");
  flags.add("--epochs", settings.epochs, "Passes over the training images");
  return flags.run(argc, argv, [&] { train(settings); });
}
