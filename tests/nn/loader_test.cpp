#include <spool/io/checkpoint.hpp>

#include "tests/support/expect.hpp"
#include "tests/support/paths.hpp"
#include "tests/support/toy_training.hpp"

using namespace spool;
using namespace spool::test;

namespace {

std::vector<Tensor> index_and_noise(int64_t index) { return {longs({index}, {}), rand({})}; }

Tensor all_loaded(const LoaderEpoch& epoch, size_t field) {
  std::vector<Tensor> parts;
  for (const std::vector<Tensor>& batch : epoch) parts.push_back(batch[field]);
  return cat(parts);
}

struct TwoInputs : nn::Layer<TwoInputs> {
  nn::Linear layer{4, 3};
  Tensor forward(const Tensor& a, const Tensor& b) const { return layer(cat({a, b}, 1)); }
  void members(nn::Members& m) override { m.child("layer", layer); }
};

}  // namespace

TEST_CASE("a loader's order and random numbers depend on the seed and the epoch alone") {
  for (const int64_t count : {3, 64, 70}) {
    const auto loader = [&](int64_t workers, uint64_t seed = 5) {
      return DataLoader(count, index_and_noise,
                        {.batch_size = 2, .shuffle = true, .seed = seed, .num_workers = workers});
    };
    manual_seed(1);
    const Tensor order = all_loaded(loader(0).epoch(1), 0), noise = all_loaded(loader(0).epoch(1), 1);
    const Tensor next = rand({});
    manual_seed(1);
    CHECK(same_bits(rand({}), next));
    CHECK(same_bits(sort(order).values, arange(count)));
    for (const int64_t workers : {1, 3}) {
      CHECK(same_bits(all_loaded(loader(workers).epoch(1), 0), order));
      CHECK(same_bits(all_loaded(loader(workers).epoch(1, 1), 1), slice(noise, 0, 2, count)));
    }
    if (count == 3) continue;
    CHECK(!same_bits(all_loaded(loader(0).epoch(2), 0), order));
    CHECK(!same_bits(all_loaded(loader(0, 6).epoch(1), 0), order));
  }
}

TEST_CASE("what a worker throws reaches the loop at its batch") {
  const auto source = [](int64_t index) {
    return index == 9 ? throw std::range_error("bad") : index_and_noise(index);
  };
  const DataLoader loader(99, source, {.batch_size = 2, .num_workers = 3});
  int seen = 0;
  const auto loop = [&] {
    for ([[maybe_unused]] const std::vector<Tensor>& batch : loader.epoch(0)) ++seen;
  };
  CHECK_THROWS_AS(loop(), std::range_error);
  CHECK(seen == 4);

  const auto ragged = [](int64_t index) { return std::vector{ones({index + 1})}; };
  CHECK(refuses([&] { DataLoader(2, ragged, {.batch_size = 2}).batch(0, 0); }, {"[1]", "[2]", "collate_fn"}));
  const auto join = [](const std::vector<std::vector<Tensor>>& rows) {
    return std::vector{cat({rows[0][0], rows[1][0]})};
  };
  CHECK(DataLoader(2, ragged, {.batch_size = 2, .collate_fn = join}).batch(0, 0)[0].numel() == 3);
}

TEST_CASE("fit() learns from a loader, with two inputs, as it does from tensors") {
  const Dataset data = toy_classes();
  const TwoInputs model;
  const nn::Linear plain = model.layer.clone();
  const DataLoader loader({slice(data.x, 1, 0, 1), slice(data.x, 1, 1, 4), data.y},
                          {.batch_size = 16, .num_workers = 2});
  optim::Adam adam(model.parameters(), {.lr = 0.1}), other(plain.parameters(), {.lr = 0.1});
  const History history =
      fit(model, adam, loader, {.epochs = 2, .out = nullptr, .validation_loader = &loader});
  const History expected =
      fit(plain, other, data,
          {.epochs = 2, .batch_size = 16, .shuffle = false, .validation = data, .out = nullptr});
  for (const Series& series : expected.series)
    CHECK(has_values(tensor(history[series.name]), series.values, 1e-6));
  CHECK(refuses([&] { fit(plain, other, loader, {.out = nullptr}); }, {"2 inputs", "Linear"}));
  CHECK(refuses([&] { fit(model, adam, loader, {.batch_size = 5}); }, {"the loader's"}));

  optim::LBFGS lbfgs(model.parameters(), {.line_search_fn = optim::LineSearch::strong_wolfe});
  CHECK(fit(model.layer, lbfgs, data, {.epochs = 2, .batch_size = 70, .out = nullptr})["loss"][1] < 0.05);
}

TEST_CASE("fit() resumes inside a loader's epoch, with a frozen weight, a rule and a watched score") {
  const Dataset data = toy_classes();
  const auto noisy = [&](int64_t row) {
    return std::vector{select(data.x, 0, row) + randn({4}), select(data.y, 0, row)};
  };
  const ScratchFolder folder;
  const auto run = [&](const std::string& file, int stop, int64_t workers, uint64_t seed = 0) {
    manual_seed(1);
    const nn::Linear model(4, 3);
    model.bias.requires_grad_(false);
    optim::Adam adam(model.parameters(), {.lr = 0.1, .amsgrad = true});
    optim::ReduceLROnPlateau plateau(adam, {.patience = 0, .threshold = 0.9, .monitor = "loss"});
    const DataLoader loader(70, noisy,
                            {.batch_size = 16, .shuffle = true, .seed = seed, .num_workers = workers});
    const Callback stopper{.on_batch_end = [&](FitRun& fitting) {
      if (--stop == 0) fitting.stop();
    }};
    return fit(model, adam, loader,
               {.epochs = 3,
                .schedule = &plateau,
                .callbacks = {io::checkpoints(folder / file, {.resume = true}), stopper},
                .out = nullptr});
  };
  const History unbroken = run("whole", -1, 0);
  CHECK(has_values(tensor(unbroken["lr"]), {0.1, 0.1, 0.01}, 1e-12));
  CHECK(run("cut", 7, 2).interrupted);
  CHECK(refuses([&] { run("cut", -1, 0, 1); }, {"seed 0", "loader has 1"}));
  CHECK(run("cut", -1, 3).series == unbroken.series);
}
