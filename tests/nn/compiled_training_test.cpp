// Modules, optimizers and schedules inside a compiled step.
#include <spool/compiler/compile.hpp>
#include <spool/core/settings.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/layers.hpp>
#include <spool/nn/recurrent.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/embedding.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/optim/clip.hpp>
#include <spool/optim/schedules.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

namespace {

struct Tagger : nn::Layer<Tagger> {
  Tensor forward(const Tensor& ids) const {
    return head(gru(lstm(embedding(table, ids, {.sparse_grad = true})).output).h);
  }
  void members(nn::Members& m) override {
    m.parameter("table", table);
    m.child("lstm", lstm);
    m.child("gru", gru);
    m.child("head", head);
  }

  Tensor table = randn({20, 3}).requires_grad_();
  nn::LSTM lstm{3, 4, {.bidirectional = true}};
  nn::GRU gru{8, 5};
  nn::Sequential head{nn::Dropout(0.3), nn::Linear(5, 2)};
};

using Make = optim::Optimizer (*)(const std::vector<Tensor>&);

/// The weights after a run in which the mode, a frozen layer, the weights themselves and their dtype change.
StateDict train(Make make, bool compiled) {
  manual_seed(1);
  Tagger model;
  const StateDict start = model.head.clone().state_dict();
  optim::Optimizer optimizer = make(model.parameters());
  optim::CosineAnnealingLR schedule(optimizer, {.T_max = 20, .warmup_steps = 2});
  const auto eager_step = [&](const Tensor& ids) {
    optimizer.zero_grad();
    mean(square(model(ids) - 1)).backward();
    clip_grad_norm_(model.parameters(), 0.5);
    optimizer.step();
    schedule.step();
  };
  const auto compiled_step = compile(eager_step);
  for (int step = 0; step < 12; ++step) {
    model.train(step != 3);
    model.gru.requires_grad_(step != 5);
    if (step == 7) model.head.load_state_dict(start);
    if (step == 9) model.to(DType::f64);
    const Tensor ids = randint(0, 20, {3, 2});
    compiled ? compiled_step(ids) : eager_step(ids);
  }
  return model.state_dict();
}

}  // namespace

TEST_CASE("a compiled step trains as an eager one does, with each optimizer") {
  using Tensors = std::vector<Tensor>;
  using namespace optim;
  const Make optimizers[] = {
      [](const Tensors& p) -> Optimizer { return SGD(p, {.lr = 0.1}); },
      [](const Tensors& p) -> Optimizer { return SGD(p, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5}); },
      [](const Tensors& p) -> Optimizer { return AdamW(p, {.lr = 0.01, .eps = 1e-4, .lazy = true}); },
      [](const Tensors& p) -> Optimizer { return RMSprop(p, {.eps = 1e-4}); },
      [](const Tensors& p) -> Optimizer { return Adagrad(p, {.eps = 1e-4}); },
  };
  for (const Make make : optimizers) {
    const StateDict compiled = train(make, true);
    for (const auto& entry : train(make, false))
      CHECK_MESSAGE(is_close(compiled.at(entry.first), entry.second), entry.first);
  }
}

TEST_CASE("a compiled step follows set_lr") {
  const Tensor w = zeros({3}).requires_grad_();
  optim::Adam adam({w}, {.lr = 0.1});
  const auto step = compile([&] {
    adam.zero_grad();
    sum(w).backward();
    adam.step();
  });
  for (int i = 0; i < 3; ++i) step();
  adam.set_lr(0);
  step();
  CHECK(has_values(w, {-0.3, -0.3, -0.3}, 1e-6));
  CHECK(has_values(adam.state_dict().at("state.0.step"), {4}));
}

TEST_CASE("an optimizer cannot be made inside a compiled step") {
  const Tensor w = zeros({3}).requires_grad_();
  CHECK(refuses([&] { compile([&] { optim::Adam({w}).step(); })(); }, {"Adam", "before compile()"}));
}
