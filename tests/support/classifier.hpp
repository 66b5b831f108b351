// A small model with every kind of lasting state: weights, moments, running statistics and random draws.
#pragma once
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

namespace spool::test {

struct Classifier {
  Classifier() { manual_seed(11); }

  Tensor learn(const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    adam.step();
    return loss;
  }
  auto compiled(const CompileOptions& options = {}) {
    return compile([this](const Tensor& x, const Tensor& y) { return learn(x, y); }, options);
  }
  /// A copy of all that a step changes.
  Tensor state() const {
    std::vector<Tensor> pieces;
    for (const StateDict& part : {model.state_dict(), adam.state_dict()}) {
      for (const auto& entry : part) pieces.push_back(flatten(entry.second.detach().to(DType::f64)));
    }
    return cat(pieces);
  }

  static Tensor features(int64_t batch) { return reshape(sin(arange(batch * 6) * 1.7), {batch, 6}); }
  static Tensor labels(int64_t batch) { return remainder(arange(batch), 3); }

  nn::Sequential model = (manual_seed(5), nn::Sequential(nn::Linear(6, 9), nn::ReLU(), nn::BatchNorm1d(9),
                                                         nn::Dropout(0.25), nn::Linear(9, 3)));
  optim::Adam adam{model.parameters(), {.lr = 0.01, .eps = 1e-4}};
};

}  // namespace spool::test
