// Whole training steps (forward, backward and update), eager and compiled.
// Usage: bench_steps THREADS [NETWORK...]
#include "bench/models.hpp"
#include "bench/training.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  using namespace spool::optim;
  const CommandLine command(argc, argv);
  const auto sgd = [](const Network& n) { return SGD(n.parameters, {.lr = 0.02}); };
  const auto momentum = [](const Network& n) { return SGD(n.parameters, {.lr = 0.02, .momentum = 0.9}); };
  const auto adam = [](const Network& n) { return Adam(n.parameters, {.lr = 1e-3}); };
  train(command, "online", sgd, [] { return mlp(1, {16, 32, 32, 4}); });
  train(command, "tiny", adam, [] { return mlp(16, {16, 32, 32, 4}); });
  train(command, "mlp", adam, [] { return mlp(64, {784, 256, 128, 10}); });
  train(command, "wide", momentum, [] { return mlp(256, {1024, 1024, 1024, 10}); });
  train(command, "embed", sgd, [] { return embedder(128, 100000, 64, 4); });
  train(command, "sparse", sgd, [] { return bag_of_words(128, 50000, 50, 64); });
  train(command, "cnn", adam, [] { return cnn(64, 1, 28, 16, 3); });
  train(command, "attention", adam, [] { return attention(16, 32, 64, 4); });
  const auto adamw = [](const Network& n) { return AdamW(n.parameters, {.lr = 3e-4}); };
  train(command, "tall", adamw, [] { return mlp(2048, {32, 64, 64, 64, 4}); });
  train(command, "resnet20", adamw, [] { return resnet(16, 32, {16, 32, 64}, 3); });
  train(command, "resnet18", adamw, [] { return resnet(8, 32, {64, 128, 256, 512}, 2); });
  train(command, "mobilenet", adamw, [] {
    return mobilenet(16, 96, {8, 16, 32, 32, 64, 64, 128, 128, 128, 256});
  });
  train(command, "gpt", adamw, [] { return gpt(4, 128, 256, 4, 8192); });
  train(command, "long", adamw, [] { return gpt(1, 1024, 128, 2, 256); });
  train(command, "lstm", adamw, [] { return lstm(16, 64, 32, 128); });
}
