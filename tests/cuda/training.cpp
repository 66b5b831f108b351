// Whole training steps on the GPU, eager and as a graph, against the same steps on the CPU.
#include <cmath>

#include "tests/cuda/devices.hpp"

namespace spool::test {
namespace {

/// Gives the losses and all state, after training on a device, eagerly or compiled.
using Training = std::function<Tensors(Device device, bool compiled)>;

void check_trains_as_on_cpu(const Training& training) {
  const auto seeded = [&](Device device, bool compiled) {
    manual_seed(3);
    return training(device, compiled);
  };
  const Tensors expected = seeded(Device::cpu, false);
  for (const bool compiled : {false, true}) {
    INFO("compiled: ", compiled);
    check_agree(seeded(gpu, compiled), expected, 1e-4);
  }
}

Tensors state_of(const nn::Module& model, const optim::Optimizer& optimizer) {
  Tensors state;
  for (const auto& dict : {model.state_dict(), optimizer.state_dict()}) {
    for (const auto& entry : dict) state.push_back(entry.second.clone());
  }
  return state;
}

auto classifier_step(const nn::Module& model, optim::Optimizer& optimizer) {
  return [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
}

Tensors train_classifier(const nn::Module& model, optim::Optimizer& optimizer, const Tensor& x,
                         bool compiled) {
  const Tensor labels = randint(0, 3, {x.size(0)}, DType::i64, x.device());
  const auto eager = classifier_step(model, optimizer);
  const auto step = compile(eager);
  Tensors losses;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (auto [batch, y] : batches({x, labels}, {.size = 8, .shuffle = true}))
      losses.push_back(compiled ? step(batch, y) : eager(batch, y).detach());
    optimizer.set_lr(optimizer.lr() / 2);
  }
  Tensors found = state_of(model, optimizer);
  found.push_back(stack(losses));
  return found;
}

TEST_CASE("cuda: an MLP with dropout trains as on the CPU" * needs_gpu()) {
  check_trains_as_on_cpu([](Device device, bool compiled) {
    auto model = nn::Sequential(nn::Linear(6, 16), nn::ReLU(), nn::Dropout(0.2), nn::Linear(16, 9),
                                nn::LeakyReLU(0.3), nn::LayerNorm(9), nn::Linear(9, 3));
    optim::Adam adam(model.parameters(), {.lr = 0.01});
    model.to(device);  // the optimizer's state follows
    return train_classifier(model, adam, randn({30, 6}).to(device), compiled);
  });
}

TEST_CASE("cuda: a convolutional network trains as on the CPU" * needs_gpu()) {
  check_trains_as_on_cpu([](Device device, bool compiled) {
    auto model = nn::Sequential(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                                nn::Flatten(), nn::Linear(16, 3));
    optim::SGD sgd(model.to(device).parameters(), {.lr = 0.05, .momentum = 0.9});
    return train_classifier(model, sgd, randn({16, 2, 6, 6}).to(device), compiled);
  });
}

TEST_CASE("cuda: sparse batches of any length train as on the CPU, from one recording" * needs_gpu()) {
  check_trains_as_on_cpu([](Device device, bool compiled) {
    nn::Linear model(40, 3);
    optim::SGD sgd(model.to(device).parameters(), {.lr = 0.1});
    const auto eager = classifier_step(model, sgd);
    const auto step = compile(eager);
    for (const double level : {1.5, 0.0, 2.0, -1.0}) {
      const Tensor x = relu(randn({8, 40}) - level).to_sparse().to(device);
      const Tensor y = randint(0, 3, {8}).to(device);
      for (int again = 0; again < 3; ++again) compiled ? step(x, y) : eager(x, y);
    }
    CHECK(step.report().recordings == (compiled ? 1 : 0));
    return state_of(model, sgd);
  });
}

TEST_CASE("cuda: a step takes host batches and plain numbers, and runs a schedule and clipping" *
          needs_gpu()) {
  check_trains_as_on_cpu([](Device device, bool compiled) {
    nn::Linear model(4, 2);
    optim::AdamW adam(model.to(device).parameters(), {.lr = 0.1});
    optim::CosineAnnealingLR schedule(adam, {.T_max = 5});
    const auto eager = [&](const Tensor& x, const auto& scale) {
      adam.zero_grad();
      mean(square(scale * model(x.to(device)) - 1)).backward();
      const Tensor norm = clip_grad_norm_(model.parameters(), 0.5);
      adam.step();
      schedule.step();
      return norm;
    };
    const auto step = compile([&](const Tensor& x, const Tensor& scale) { return eager(x, scale); });
    Tensors norms;
    for (const double scale : {1.0, 2.0, 0.5})
      norms.push_back(compiled ? step(randn({5, 4}), scale) : eager(randn({5, 4}), scale));
    Tensors found = state_of(model, adam);
    found.push_back(stack(norms));
    return found;
  });
}

TEST_CASE("cuda: fit() trains and validates as on the CPU" * needs_gpu()) {
  check_trains_as_on_cpu([](Device device, bool compiled) {
    auto model = nn::Sequential(nn::Linear(5, 8), nn::Tanh(), nn::Linear(8, 3));
    optim::RMSprop rmsprop(model.to(device).parameters(), {.lr = 0.01});
    const Dataset data{randn({40, 5}).to(device), randint(0, 3, {40}).to(device)};
    const History history =
        fit(model, rmsprop, data,
            {.epochs = 2, .batch_size = 8, .validation_split = 0.25, .compiled = compiled, .out = nullptr});
    return Tensors{predict(model, data.x), tensor(history["val_loss"]).to(device),
                   tensor(history["accuracy"]).to(device)};
  });
}

TEST_CASE("cuda: gradients through an embedding, an LSTM and attention add up over calls" * needs_gpu()) {
  check_trains_as_on_cpu([](Device device, bool compiled) {
    nn::Embedding embedding(9, 4, {.sparse_grad = true});
    nn::LSTM lstm(4, 6);
    nn::MultiheadAttention attention(6, 2);
    Tensors parameters;
    for (nn::Module* module : std::initializer_list<nn::Module*>{&embedding, &lstm, &attention})
      std::ranges::copy(module->to(device).parameters(), std::back_inserter(parameters));
    const auto eager = [&](const Tensor& ids) {
      const Tensor h = lstm(embedding(ids)).output;
      Tensor loss = sum(square(attention(h, h, h, {.is_causal = true}).output));
      loss.backward();
      return loss;
    };
    const auto step = compile(eager);
    for (int call = 0; call < 3; ++call) {
      const Tensor ids = randint(0, 9, {5, 2}, DType::i32, device);
      compiled ? step(ids) : eager(ids);
    }
    for (Tensor& parameter : parameters) parameter = parameter.grad();
    return parameters;
  });
}

TEST_CASE("cuda: a step that fails or is skipped changes nothing, and the next one runs" * needs_gpu()) {
  auto model = nn::Sequential(nn::Linear(4, 5), nn::BatchNorm1d(5), nn::Dropout(0.5), nn::Linear(5, 3));
  optim::Adam adam(model.to(gpu).parameters(), {.lr = 0.1});
  const auto step = compile(classifier_step(model, adam), {.skip_nonfinite = true});
  const Tensor x = randn({3, 4}, DType::f32, gpu);
  const Tensor y = longs({0, 2, 1}).to(gpu);
  step(x, y);
  const Tensors before = state_of(model, adam);
  manual_seed(9);
  const Tensor first_draw = rand({4});
  manual_seed(9);

  const Tensor far = longs({0, int64_t{1} << 40, -5}).to(gpu);
  CHECK(refuses([&] { step(x, far); }, {"cross_entropy: label 1099511627776 is out of range for 3 classes"}));
  CHECK(step.try_run({x, far}, {zeros({}, DType::f32, gpu)}) == RunStatus::bad_value);
  CHECK(std::isnan(step(x * INFINITY, y).item<float>()));
  CHECK(step.report().skipped_steps == 1);
  check_agree(state_of(model, adam), before, 0);
  CHECK(same_bits(rand({4}), first_draw));

  CHECK(std::isfinite(step(x, y).item<float>()));
  CHECK(!is_close(state_of(model, adam)[0], before[0]));
}

TEST_CASE("cuda: a step writes into its argument unless an index is bad, and its results stay valid" *
          needs_gpu()) {
  const auto step = compile([](const Tensor& x, const Tensor& ids) {
    add_(x, 1);
    return gather(x, ids);
  });
  const Tensor x = floats({0, 10, 20}).to(gpu);
  const Tensor first = step(x, longs({2}).to(gpu));
  CHECK(refuses([&] { step(x, longs({3}).to(gpu)); }, {"index 3 is out of range"}));
  CHECK(has_values(step(x, longs({1}).to(gpu)), {12}));
  CHECK(has_values(first, {21}));
  CHECK(has_values(x, {2, 12, 22}));
}

TEST_CASE("cuda: a step too large to spread out shares its memory, and can time its kernels" * needs_gpu()) {
  const auto branches = [](const Tensor& x) {
    Tensor total = select(x, 0, 0);
    for (int i = 1; i <= 17; ++i) total = total + amax(slice(x + i, 0, 0, 9));
    return total;
  };
  const auto step = compile(branches);
  const Tensor x = zeros({1 << 20}, DType::f32, gpu);
  CHECK(step(x).item<float>() == 153);
  CHECK(step.report().arena_bytes < 16 << 20);
  auto timed = compile([](const Tensor& y) { return exp(y); });
  timed.time_kernels();
  CHECK(has_values(timed(slice(x, 0, 0, 2)), {1, 1}));
  CHECK(timed.report().kernels.at(0).microseconds > 0);
}

TEST_CASE("cuda: a step that would wait for the GPU half way is refused" * needs_gpu()) {
  const auto step = compile([](const Tensor& x) { return x.to(Device::cpu) + 1; });
  CHECK(refuses([&] { step(zeros({2}, DType::f32, gpu)); },
                {"compile: a step cannot move shape [2] from cuda to cpu"}));
}

}  // namespace
}  // namespace spool::test
