// Trains fashion_mnist's network, or fashion_cnn's, on as many processes as mpirun starts.
#include <spool/format.hpp>
#include <spool/mpi.hpp>
#include <spool/spool.hpp>

#include "examples/support/fashion.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string data = example::fashion_folder;
  int64_t epochs = 10;
  bool eager = false;
  bool cnn = false;
};

nn::Sequential network(bool cnn) {
  if (cnn) {
    return nn::Sequential(nn::Conv2d(1, 16, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                          nn::Conv2d(16, 32, 3, {.padding = 1}), nn::ReLU6(), nn::MaxPool2d(2), nn::Flatten(),
                          nn::Linear(int64_t{32} * 7 * 7, 10));
  }
  return nn::Sequential(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(),
                        nn::Linear(128, 10));
}

double accuracy_on(const example::LabelledImages& data, const nn::Module& model) {
  const Tensor scores = predict(model, mpi::shard(unsqueeze(data.images, 1)));
  return mpi::mean(mean(eq(argmax(scores, 1), mpi::shard(data.labels)).to(DType::f64))).item<double>();
}

void train(const Settings& settings) {
  const auto [train, test] = example::load_fashion(settings.data);
  const nn::Sequential model = network(settings.cnn);
  const mpi::DataParallel parallel(model);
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
    ProgressBar bar(fmt::format("epoch {:2}/{}", epoch, settings.epochs), images,
                    {.unit = "images", .out = mpi::rank() == 0 ? stdout : nullptr});
    double own_loss = 0;
    int64_t left = images;
    for (auto [x, y] :
         mpi::batches({unsqueeze(train.images, 1), train.labels}, {.size = 64, .shuffle = true})) {
      const Tensor loss = settings.eager ? eager_step(x, y) : compiled_step(x, y);
      own_loss += loss.item<double>() * mpi::share();
      bar.advance(std::min<int64_t>(64, std::exchange(left, left - 64)));
    }
    const auto total_loss = mpi::sum(full({}, own_loss, DType::f64)).item<double>();
    bar.finish(fmt::format("loss {:.6f}", total_loss / static_cast<double>(images)));
  }
  const double accuracy = accuracy_on(test, model);
  if (mpi::rank() == 0) fmt::print("test accuracy {:.4f}\n", accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Trains a network on Fashion-MNIST, on as many processes as mpirun starts.");
  flags.add("--data", settings.data, "The folder with the four IDX files, gzipped or not");
  flags.add("--epochs", settings.epochs, "Passes over the training images");
  flags.add("--eager", settings.eager, "Run each op as it is called, without compile()");
  flags.add("--cnn", settings.cnn, "Train the network with two convolutions");
  return flags.run(argc, argv, [&] { train(settings); });
}
