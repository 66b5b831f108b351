// Times whole training steps of a network, eager and compiled.
#pragma once
#include "bench/networks.hpp"

namespace bench {

/// The check is how far ten steps on one batch lowered its loss.
template <class Step>
void time_steps(const std::string& name, const char* mode, Network& network, Step step) {
  std::vector<Tensor> inputs, labels;
  for (int i = 0; i < 16; ++i) {
    inputs.push_back(network.make_input(network.source));
    labels.push_back(network.source.indices({network.labels}, network.classes));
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

}  // namespace bench
