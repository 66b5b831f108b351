// Runs under mpirun, on any number of ranks. Each case also trains alone, before it shares its model.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <spool/mpi.hpp>
#include <spool/spool.hpp>

#include <chrono>
#include <cmath>
#include <thread>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

/// The last batch of 8 has one row, so all ranks but one are left without.
struct Samples {
  explicit Samples(int64_t rows = 25) : x((manual_seed(1), randn({rows, 6}))), y(randint(0, 3, {rows})) {}
  Tensor x;
  Tensor y;
};

nn::Sequential seeded_mlp(uint64_t seed = 2) {
  manual_seed(seed);
  return nn::Sequential(nn::Linear(6, 9), nn::Tanh(), nn::Linear(9, 3));
}

void check_same_state(const nn::Module& model, const nn::Module& expected, double tolerance = 2e-5) {
  const StateDict state = expected.state_dict();
  for (const auto& entry : model.state_dict()) {
    INFO(entry.first);
    CHECK(is_close(entry.second, state.at(entry.first), tolerance));
  }
}

using Learn = std::function<Tensor(const Tensor&, const Tensor&)>;

Learn learner(const nn::Module& model, optim::Optimizer& optimizer) {
  return [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    clip_grad_norm_(model.parameters(), 0.5);
    optimizer.step();
    return loss;
  };
}

/// Two shuffled epochs with clipping: alone, then shared eagerly, then shared and compiled.
void check_matches_one_process(const nn::Sequential& start, const Tensor& x, const Tensor& y,
                               double momentum = 0.9) {
  const BatchOptions options{.size = 8, .shuffle = true};
  const nn::Sequential alone = start.clone();
  optim::SGD sgd(alone.parameters(), {.lr = 0.1, .momentum = momentum});
  std::vector<double> losses;
  manual_seed(3);
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (auto [in, labels] : batches({x, y}, options))
      losses.push_back(learner(alone, sgd)(in, labels).item<double>());
  }
  for (const bool compiled : {false, true}) {
    INFO("compiled: ", compiled);
    const nn::Sequential model = start.clone();
    optim::SGD shared_sgd(model.parameters(), {.lr = 0.1, .momentum = momentum});
    const mpi::DataParallel parallel(model);
    Learn step = [&](const Tensor& in, const Tensor& labels) {
      return mpi::mean(learner(model, shared_sgd)(in, labels));
    };
    if (compiled) step = compile(step);
    std::vector<Tensor> found;
    manual_seed(3 + static_cast<uint64_t>(mpi::rank()));
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (auto [in, labels] : mpi::batches({x, y}, options)) found.push_back(step(in, labels).detach());
    }
    CHECK(has_values(stack(found), losses, 2e-5));
    check_same_state(model, alone);
    parallel.check_in_sync();
  }
}

TEST_CASE("dense gradients") {
  const Samples data;
  check_matches_one_process(seeded_mlp(), data.x, data.y);
  check_matches_one_process(seeded_mlp().to(DType::f64), data.x.to(DType::f64), data.y);
  // The middle weight is a message of its own.
  check_matches_one_process(nn::Sequential(nn::Linear(6, 512), nn::Linear(512, 256), nn::Linear(256, 3)),
                            data.x, data.y);
}

TEST_CASE("batch norm takes its statistics over all ranks") {
  const Samples data(26);
  const nn::Sequential model(nn::Conv1d(2, 4, 2), nn::BatchNorm1d(4, {.momentum = std::nullopt}),
                             nn::Flatten(), nn::Linear(8, 5), nn::BatchNorm1d(5, {.eps = 0.1}),
                             nn::Linear(5, 3));
  check_matches_one_process(model, reshape(data.x, {-1, 2, 3}), data.y);
}

TEST_CASE("sparse gradients travel as rows") {
  const Samples data;
  const Tensor ids = randint(0, 30, {25, 2}) * 167;
  const nn::Sequential model(nn::Embedding(5000, 16, {.sparse_grad = true}), nn::Flatten(),
                             nn::Linear(32, 3));
  check_matches_one_process(model, ids, data.y, 0);
  const Tensor features = (randn({25, 40}) * (rand({25, 40}) < 0.1)).to_sparse();
  check_matches_one_process(nn::Sequential(nn::Linear(40, 3)), features, data.y, 0);

  const mpi::DataParallel parallel(model);
  const auto step = compile([&](const Tensor& x) { mean(model(x)).backward(); });
  const int64_t before = mpi::bytes_exchanged();
  step(mpi::shard(ids));
  CHECK(mpi::bytes_exchanged() - before < 3000);
  CHECK(model.parameters()[0].grad().is_sparse());
}

TEST_CASE("small gradients travel as one message, after a meeting of 32 bytes") {
  const nn::Sequential model = seeded_mlp();
  const mpi::DataParallel parallel(model);
  const int64_t before = mpi::bytes_exchanged();
  sum(model(mpi::shard(ones({8, 6})))).backward();
  CHECK(mpi::bytes_exchanged() - before == (mpi::size() > 1 ? 32 + 4 * (7 * 9 + 10 * 3) : 0));
}

TEST_CASE("gradients accumulate over batches") {
  const Samples data;
  const auto gradient = [&](bool shared) {
    const nn::Sequential model = seeded_mlp();
    std::optional<mpi::DataParallel> parallel;
    if (shared) parallel.emplace(model);
    for (auto [x, y] : batches({data.x, data.y}, {.size = 7})) {
      cross_entropy(model(shared ? mpi::shard(x) : x), shared ? mpi::shard(y) : y).backward();
    }
    return model.parameters()[0].grad();
  };
  CHECK(is_close(gradient(true), gradient(false)));
}

TEST_CASE("all start from rank 0's weights, and draw their own dropout masks") {
  const nn::Sequential model = seeded_mlp(2 + static_cast<uint64_t>(mpi::rank()));
  const mpi::DataParallel parallel(model);
  parallel.check_in_sync();
  const Tensor order = randperm(50);
  CHECK(same_bits(mpi::sum(order), order * mpi::size()));
  const auto draw = compile([](const Tensor& x) { return dropout(x, 0.5); });
  const Tensor kept = mpi::sum(draw(ones({200})) > 0);
  CHECK(any(ne(remainder(kept, mpi::size()), 0)).item<bool>() == (mpi::size() > 1));
}

TEST_CASE("a step that was compiled alone records again once its model is shared") {
  const Samples data;
  const nn::Sequential model = seeded_mlp();
  optim::SGD sgd(model.parameters(), {.lr = 0.1});
  const auto step = compile(learner(model, sgd));
  const auto run = [&] { step(mpi::shard(data.x).clone(), mpi::shard(data.y).clone()); };
  run();
  run();
  const mpi::DataParallel parallel(model);
  run();
  parallel.check_in_sync();
}

TEST_CASE("a batch that one rank refuses or finds not finite changes nothing on any") {
  const Samples data(12);
  const Tensor bad_labels = cat({slice(data.y, 0, 0, 11), longs({7})});
  const Tensor bad_x = cat({slice(data.x, 0, 0, 11), full({1, 6}, NAN)});
  const nn::Sequential alone = seeded_mlp();
  optim::SGD sgd(alone.parameters(), {.lr = 0.1, .momentum = 0.9});
  learner(alone, sgd)(data.x, data.y);
  for (const bool compiled : {false, true}) {
    const nn::Sequential model = seeded_mlp();
    optim::SGD shared_sgd(model.parameters(), {.lr = 0.1, .momentum = 0.9});
    const mpi::DataParallel parallel(model);
    Learn step = learner(model, shared_sgd);
    if (compiled) step = compile(step, {.skip_nonfinite = true});
    const bool is_last = mpi::rank() == mpi::size() - 1;
    for (int twice = 0; twice < 2; ++twice) {
      CHECK(refuses([&] { step(mpi::shard(data.x), mpi::shard(bad_labels)); },
                    {is_last ? "7" : "has given up this batch"}));
    }
    if (compiled) step(mpi::shard(bad_x), mpi::shard(data.y));
    step(mpi::shard(data.x), mpi::shard(data.y));
    check_same_state(model, alone);
    parallel.check_in_sync();
  }
}

TEST_CASE("a rank without a share adds nothing, not even NaN") {
  mpi::set_share(mpi::rank() == 0 ? 3 : 0);
  CHECK(has_values(mpi::mean(full({2}, mpi::rank() == 0 ? 5 : NAN)), {5, 5}));
  CHECK(has_values(mpi::sum(full({}, 2, DType::i32)), {2.0 * static_cast<double>(mpi::size())}));
  CHECK(refuses([] { mpi::set_share(-1); }, {"mpi::set_share", "-1"}));
  CHECK(refuses([] { compile([](const Tensor& x) { return mpi::shard(x); })(ones({4})); }, {"outside"}));
}

TEST_CASE("ranks that disagree all get an error") {
  if (mpi::size() == 1) return;
  const bool odd = mpi::rank() == 1;
  mpi::set_share(1);
  CHECK(refuses([&] { const mpi::DataParallel parallel(nn::Sequential(nn::Linear(4, odd ? 3 : 2))); },
                {"the models differ", "rank 0 has (0): Linear(4, 2)", "rank 1 has (0): Linear(4, 3)"}));
  CHECK(refuses([&] { mpi::sum(ones({odd ? 3 : 2})); }, {"different exchanges"}));
  CHECK(refuses([&] { mpi::batches({ones({odd ? 5 : 6})}, {.size = 2}).begin(); }, {"differ in their rows"}));
  const nn::Sequential model = seeded_mlp();
  const mpi::DataParallel parallel(model);
  CHECK(refuses([&] { sum(odd ? model(ones({6})) : model[0](ones({6}))).backward(); }, {"same parameters"}));
  CHECK(!model.parameters()[0].grad().defined());
  if (odd) model.state_dict().at("2.bias").zero_();
  CHECK(refuses([&] { parallel.check_in_sync(); }, {"drifted apart", "2.bias", "rank 1"}));
}

void check_fit_matches_one_process(const nn::Sequential& start, const Tensor& x, const Tensor& y,
                                   FitOptions options) {
  options.epochs = 3;
  options.batch_size = 8;
  options.out = nullptr;
  const auto fitted = [&](const nn::Module& model, int64_t seed) {
    optim::SGD sgd(model.parameters(), {.lr = 0.05, .momentum = 0.5});
    manual_seed(static_cast<uint64_t>(seed));
    return fit(model, sgd, {x, y}, options);
  };
  const nn::Sequential alone = start.clone();
  const History expected = fitted(alone, 4);
  const nn::Sequential model = start.clone();
  const mpi::DataParallel parallel(model);
  const History history = fitted(model, 4 + mpi::rank());
  for (const Series& series : expected.series)
    CHECK(has_values(tensor(history[series.name]), series.values, 1e-5));
  check_same_state(model, alone);
  parallel.check_in_sync();
}

TEST_CASE("fit() gives the history and the weights of one process") {
  const Samples data(42);
  check_fit_matches_one_process(seeded_mlp(), data.x, data.y, {.validation_split = 0.2});
  check_fit_matches_one_process(nn::fake_quantize(nn::Sequential(seeded_mlp()[0].as<nn::Linear>())), data.x,
                                data.y, {});

  // Some ranks have only ignored labels, but their rows count in the batch norm.
  const Samples padded(8);
  const Tensor labels = longs({0, -100, 2, 1, -100, -100, -100, -100});
  const nn::Sequential normed{seeded_mlp(), nn::BatchNorm1d(3)};
  check_fit_matches_one_process(normed, padded.x, labels,
                                {.shuffle = false, .validation = {padded.x, labels}});
}

TEST_CASE("fit() gives the history and the weights of one process with class weights and ignored labels") {
  const Samples data(26);
  // The second batch has no label, and the third none on some ranks.
  const Tensor labels = where((arange(26) >= 8) & (arange(26) < 20), -100, data.y);
  const nn::Sequential model{seeded_mlp(), nn::BatchNorm1d(3, {.eps = 0.1})};
  const ScoreFunction losses[] = {
      {},
      [](const Tensor& output, const Tensor& y) {
        return cross_entropy(output, y, {.weight = floats({0.2F, 1, 5}), .label_smoothing = 0.1}) +
               0.1 * mean(square(output));
      },
      [](const Tensor& output, const Tensor& y) {
        return cross_entropy(output, y, {floats({0, 0, 1})});
      },
      [](const Tensor& output, const Tensor& y) {
        return nll_loss(log_softmax(output, 1), clamp_min(y, 0), {.ignore_index = 0});
      },
      [](const Tensor& output, const Tensor& y) {
        return cross_entropy(output, y, {.reduction = Reduction::sum}) / sum(ne(y, -100));
      }};
  for (const ScoreFunction& loss : losses) {
    INFO("loss ", &loss - losses);
    for (const bool compiled : {false, true}) {
      check_fit_matches_one_process(model, data.x, labels,
                                    {.shuffle = compiled,
                                     .loss = loss,
                                     .metrics = {{"accuracy", accuracy}},
                                     .validation = {data.x, labels},
                                     .compiled = compiled});
    }
  }
}

TEST_CASE("each rank loads only its part of a loader's batches") {
  const Samples data;
  int64_t loaded = 0;
  const auto source = [&](int64_t row) {
    ++loaded;
    return std::vector{select(data.x, 0, row) + randn({6}), select(data.y, 0, row)};
  };
  const DataLoader loader(25, source, {.batch_size = 8, .shuffle = true});
  const auto fitted = [&](const nn::Module& model) {
    optim::SGD sgd(model.parameters(), {.lr = 0.05});
    return fit(model, sgd, loader, {.epochs = 2, .out = nullptr, .validation_loader = &loader});
  };
  const nn::Sequential alone = seeded_mlp(), model = seeded_mlp();
  const History expected = fitted(alone);
  const mpi::DataParallel parallel(model);
  CHECK(has_values(tensor(fitted(model)["val_loss"]), expected["val_loss"], 1e-5));
  check_same_state(model, alone);

  const Tensor whole = mean(loader.batch(1, 2)[0]);
  loaded = 0;
  CHECK(is_close(mpi::mean(mean((*mpi::batches(loader, 1, 2).begin())[0])), whole));
  CHECK(mpi::sum(longs({loaded})).item<int64_t>() == 8);
}

TEST_CASE("fit() returns on no rank before the leader has saved") {
  const Samples data;
  const nn::Sequential model = seeded_mlp();
  const mpi::DataParallel parallel(model);
  optim::SGD sgd(model.parameters(), {.lr = 0.1});
  // All ranks are on one machine, and so share this clock.
  const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch().count(); };
  int64_t saved_at = 0;
  const Callback slow_save{.on_end = [&](FitRun& run) {
    if (!run.is_leader()) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    saved_at = now();
  }};
  fit(model, sgd, {data.x, data.y}, {.epochs = 1, .callbacks = {slow_save}, .out = nullptr});
  const int64_t returned_at = now();
  CHECK(returned_at >= mpi::sum(longs({saved_at})).item<int64_t>());
}

}  // namespace
}  // namespace spool::test
