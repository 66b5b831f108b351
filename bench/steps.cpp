// Whole training steps (forward, backward and update), eager and compiled.
// Usage: bench_steps THREADS [NETWORK...]
#include "bench/networks.hpp"

namespace bench {
namespace {

/// The check is how far ten steps on one batch lowered its loss.
template <class Step>
void time_steps(const std::string& name, const char* mode, Network& network, Step step) {
  std::vector<Tensor> inputs, labels;
  for (int i = 0; i < 16; ++i) {
    inputs.push_back(network.make_input(network.source));
    labels.push_back(network.source.indices({network.batch}, network.classes));
  }
  // Labels rotate against inputs, so that the loss never reaches zero.
  const auto loss_on = [&](size_t i) { return Tensor(step(inputs[i % 16], labels[i % 15])).item<float>(); };
  const float first = loss_on(0);
  float last = first;
  for (int i = 0; i < 10; ++i) last = loss_on(0);
  size_t batch = 0;
  report(name, mode, microseconds([&] { loss_on(++batch); }), first - last);
}

template <class Optimizer>
auto step_of(Network& network, Optimizer& optimizer) {
  return [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = spool::cross_entropy(network.forward(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
}

template <class MakeOptimizer>
void train(const CommandLine& command, const std::string& name, const MakeOptimizer& make_optimizer,
           const std::function<Network()>& make_network) {
  if (!command.wants(name)) return;
  Network network = make_network();
  auto optimizer = make_optimizer(network);
  time_steps(name, "eager", network, step_of(network, optimizer));
#ifndef SPOOL_ON_LIBTORCH  // It cannot capture a training step from C++.
  network = make_network();
  optimizer = make_optimizer(network);
  time_steps(name, "compiled", network, spool::compile(step_of(network, optimizer)));
#endif
}

}  // namespace
}  // namespace bench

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
}
