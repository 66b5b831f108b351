// Trains a 784-256-128-10 network on Fashion-MNIST and makes it int8: at once, and after an epoch with
// rounding.
#include <spool/format.hpp>
#include <spool/io.hpp>
#include <spool/spool.hpp>

#include "examples/support/fashion.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string data = example::fashion_folder;
  int64_t epochs = 10;
  std::string save;
};

void report(const char* name, const nn::Module& model, const example::LabelledImages& test) {
  int64_t bytes = 0;
  for (const auto& entry : model.state_dict()) bytes += entry.second.numel() * size_of(entry.second.dtype());
  const Tensor right = eq(argmax(predict(model, test.images), 1), test.labels);
  fmt::print("{:<28} {:>7} bytes, test accuracy {:.4f}\n", name, bytes,
             mean(right.to(DType::f64)).item<double>());
}

void train(const Settings& settings) {
  const auto [train, test] = example::load_fashion(settings.data);
  const nn::Sequential model(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128),
                             nn::ReLU(), nn::Linear(128, 10));
  optim::Adam adam(model.parameters(), {.lr = 1e-3});
  fit(model, adam, {train.images, train.labels}, {.epochs = settings.epochs, .batch_size = 64});

  const nn::Sequential rounding = nn::fake_quantize(model);
  optim::Adam gentle(rounding.parameters(), {.lr = 1e-4});
  fit(rounding, gentle, {train.images, train.labels}, {.epochs = 1, .batch_size = 64});
  const nn::Sequential tuned = nn::quantize(rounding);

  report("f32", model, test);
  report("int8", nn::quantize(model, slice(train.images, 0, 0, 1000)), test);
  report("int8 after one more epoch", tuned, test);
  if (!settings.save.empty()) io::save_safetensors(settings.save, tuned.state_dict());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Trains a 784-256-128-10 network on Fashion-MNIST, and makes it int8.");
  flags.add("--data", settings.data, "The folder with the four IDX files, gzipped or not");
  flags.add("--epochs", settings.epochs, "Passes over the training images in f32");
  flags.add("--save", settings.save, "A safetensors file for the last int8 model");
  return flags.run(argc, argv, [&] { train(settings); });
}
