#include <spool/spool.hpp>

#include <cmath>
#include <csignal>

#include "tests/support/expect.hpp"
#include "tests/support/toy_training.hpp"

using namespace spool;
using namespace spool::test;

namespace {

std::vector<std::string> series_names(const History& history) {
  std::vector<std::string> names;
  for (const Series& series : history.series) names.push_back(series.name);
  return names;
}

/// With a rate of 0 the scores are those of the first weights.
History fit_frozen(const nn::Module& model, const Dataset& data, FitOptions options) {
  optim::SGD sgd(model.parameters(), {.lr = 0});
  options.out = nullptr;
  return fit(model, sgd, data, options);
}

}  // namespace

TEST_CASE("fit takes the steps of a loop written by hand, compiled or not") {
  const Dataset data = toy_classes();
  const nn::Linear start(4, 3);
  const nn::Linear by_hand = start.clone();
  optim::Adam adam(by_hand.parameters(), {.lr = 0.05});
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (auto [x, y] : batches({data.x, data.y}, {.size = 16})) {
      adam.zero_grad();
      cross_entropy(by_hand(x), y).backward();
      adam.step();
    }
  }
  for (const bool compiled : {false, true}) {
    const nn::Linear model = start.clone();
    optim::Adam own(model.parameters(), {.lr = 0.05});
    fit(model, own, data,
        {.epochs = 3, .batch_size = 16, .shuffle = false, .compiled = compiled, .out = nullptr});
    CHECK(is_close(model.weight, by_hand.weight));
  }
}

TEST_CASE("fit's scores are means over rows, though the last batch is short") {
  const Dataset data = toy_classes();
  const Dataset held{slice(data.x, 0, 0, 19), slice(data.y, 0, 0, 19)};
  const nn::Linear model(4, 3);
  const History history = fit_frozen(model, data, {.epochs = 2, .batch_size = 16, .validation = held});
  CHECK(series_names(history) ==
        std::vector<std::string>{"loss", "accuracy", "val_loss", "val_accuracy", "lr"});
  CHECK(has_values(cross_entropy(model(data.x), data.y), {history["loss"][1]}, 1e-6));
  CHECK(has_values(accuracy(model(data.x), data.y), {history["accuracy"][1]}, 1e-6));
  CHECK(has_values(cross_entropy(model(held.x), held.y), {history["val_loss"][0]}, 1e-6));
  CHECK(refuses([&] { history["f1"]; }, {"\"f1\"", "val_accuracy"}));
}

TEST_CASE("fit never trains on its validation split") {
  // Each row has a weight of its own, which moves only if that row is trained on.
  const nn::Linear model(20, 1, {.bias = false});
  nn::init::zeros_(model.weight);
  optim::SGD sgd(model.parameters(), {.lr = 0.1});
  const Tensor rows = sparse_coo(arange(20), arange(20), ones({20}), {20, 20});
  const History history = fit(model, sgd, {rows, ones({20})},
                              {.epochs = 3, .batch_size = 4, .validation_split = 0.25, .out = nullptr});
  CHECK(model.weight.nnz() == 15);
  CHECK(history["val_loss"] == std::vector<double>{1, 1, 1});
}

TEST_CASE("fit learns, steps the schedule, and leaves the model's mode as it was") {
  ToyTraining toy;
  toy.model.eval();
  const History history = toy.fit({.epochs = 12});
  CHECK(history["val_accuracy"].back() > 0.7);
  CHECK(history["lr"][2] == doctest::Approx(0.05 * 0.9 * 0.9));
  CHECK(!toy.model.is_training());
  toy.model.train();
  CHECK(is_close(predict(toy.model, toy.data.x, 7), predict(toy.model, toy.data.x)));
  CHECK(toy.model.is_training());

  ToyTraining each_batch;
  each_batch.fit({.epochs = 2, .schedule_each_batch = true});
  CHECK(each_batch.schedule.steps() == 2 * ToyTraining::batches_per_epoch);
}

TEST_CASE("early stopping ends after its patience, with the best weights") {
  // Training pulls the weight from 0 towards 1, past the 0.5 that validation wants: 0.2, 0.36, 0.488, 0.59.
  const nn::Linear model(1, 1, {.bias = false});
  nn::init::zeros_(model.weight);
  optim::SGD sgd(model.parameters(), {.lr = 0.1});
  const History history = fit(model, sgd, {ones({1, 1}), ones({1})},
                              {.epochs = 50,
                               .validation = {ones({1, 1}), full({1}, 0.5)},
                               .early_stopping = {.patience = 2},
                               .out = nullptr});
  CHECK(history.best_epoch == 3);
  CHECK(history.epochs() == 5);
  CHECK(has_values(model.weight, {0.488}, 1e-6));
}

TEST_CASE("callbacks come in order, and can stop the run") {
  std::string calls;
  const auto note = [&](char letter) { return [&calls, letter](FitRun&) { calls += letter; }; };
  const auto stop = [](FitRun& run) {
    if (run.epoch() == 1 && run.batch() == 2) run.stop();
  };
  const History history = ToyTraining().fit(
      {.callbacks = {{note('['), note('b'), note('E'), note(']')}, {.on_batch_end = stop}}});
  CHECK(calls == "[bbbbEbb]");
  CHECK(history.interrupted);
}

TEST_CASE("SIGINT stops fit before the next batch, and the earlier handler comes back") {
  const auto earlier = std::signal(SIGINT, SIG_IGN);
  int batches_run = 0;
  const auto interrupt = [&](FitRun&) {
    if (++batches_run == 3) std::raise(SIGINT);
  };
  CHECK(ToyTraining().fit({.callbacks = {{.on_batch_end = interrupt}}, .stop_on_signal = true}).interrupted);
  CHECK(batches_run == 3);
  CHECK(!ToyTraining().fit({.epochs = 1, .stop_on_signal = true}).interrupted);
  CHECK((std::signal(SIGINT, earlier) == SIG_IGN));
}

TEST_CASE("a loss that is not finite stops fit, unless such steps are skipped") {
  const nn::Linear model(1, 1);
  const Dataset good{ones({2, 1}), ones({2})};
  const Dataset bad{floats({1, NAN}, {2, 1}), ones({2})};
  FitOptions options{.batch_size = 1, .shuffle = false};
  CHECK(refuses([&] { fit_frozen(model.clone(), bad, options); }, {"loss is NaN in epoch 1, batch 2"}));
  CHECK(refuses([&] { fit_frozen(model, good, {.validation = bad}); }, {"validation loss is NaN"}));
  options.compile.skip_nonfinite = true;
  CHECK(fit_frozen(model, bad, options)["loss"] == fit_frozen(model, good, options)["loss"]);
  options.batch_size = 2;
  CHECK(refuses([&] { fit_frozen(model, bad, options); }, {"in every batch"}));
}

TEST_CASE("fit refuses what would train on nonsense") {
  const Dataset data = toy_classes();
  const nn::Linear model(4, 3);
  const auto refused = [&](const Dataset& given, const FitOptions& options, const std::string& part) {
    return refuses([&] { fit_frozen(model, given, options); }, {part});
  };
  CHECK(refused({data.x, slice(data.y, 0, 0, 5)}, {}, "as many rows"));
  CHECK(refused({data.x, data.y.to(DType::f32)}, {}, "make the targets integers"));
  CHECK(refuses([&] { fit_frozen(nn::Linear(4, 1), data, {}); }, {"make the targets floating"}));
  CHECK(refused(data, {.batch_size = 0}, "batch_size"));
  CHECK(refused(data, {.batch_size = 99, .drop_last = true}, "no batch"));
  CHECK(refused(data, {.validation_split = 0.2, .validation = data}, "not both"));
  CHECK(refused(data, {.early_stopping = {.patience = 1}}, "not measured"));
  CHECK(refused(data, {.early_stopping = {.patience = 1, .monitor = "accuracy"}}, "maximize"));
  CHECK(refused(data, {.metrics = {{"loss", accuracy}}}, "two series"));
  CHECK(refused(data, {.loss = [](const Tensor& output, const Tensor&) { return output; }}, "one number"));
}
