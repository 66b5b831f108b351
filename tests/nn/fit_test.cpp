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

TEST_CASE("a second fit holds out the same rows") {
  for (const bool classes : {false, true}) {
    manual_seed(1);
    const Dataset noise{randn({200, 60}), classes ? randint(0, 2, {200}) : randn({200, 2})};
    const nn::Linear model(60, 2);
    optim::Adam adam(model.parameters(), {.lr = 0.05});
    const FitOptions options{.epochs = 3, .validation_split = 0.25, .out = nullptr};
    const History first = fit(model, adam, noise, options);
    manual_seed(2);
    CHECK(fit_frozen(model, noise, options)["val_loss"][0] == first["val_loss"].back());
  }
}

TEST_CASE("a layer in evaluation mode stays frozen in fit, unless the whole model is in that mode") {
  const Dataset data{floats({9, 11}, {2, 1}), zeros({2})};
  const FitOptions options{.epochs = 1, .validation = data};
  const nn::BatchNorm1d norm(1);
  const nn::Sequential model{norm, nn::Linear(1, 1)};
  norm.eval();
  CHECK(warnings_of([&] { fit_frozen(model, data, options); }).empty());
  CHECK((model.is_training() && !norm.is_training()));
  model.eval();
  model[1].train();
  CHECK(warns([&] { fit_frozen(model, data, options); }, {"layer \"1\"", "keeps its mode"}));
  CHECK(has_values(norm.running_mean, {0}));
  model.eval();
  fit_frozen(model, data, options);
  CHECK(has_values(norm.running_mean, {1}, 1e-6));
  CHECK(!norm.is_training());
}

TEST_CASE("fit's scores do not depend on the batch size, with ignored labels and class weights") {
  const nn::Linear model(1, 2);
  nn::init::zeros_(model.weight);
  model.load_matching({{"bias", floats({2, 0})}});
  const Tensor labels = longs({0, -100, -100, -100, 1, 1, 1, 1});
  const Dataset data{ones({8, 1}), labels};
  const auto check = [&](const ScoreFunction& loss, double expected) {
    for (const int64_t size : {1, 3, 4, 8}) {
      CAPTURE(size);
      const History history = fit_frozen(model, data,
                                         {.epochs = 1,
                                          .batch_size = size,
                                          .shuffle = false,
                                          .loss = loss,
                                          .metrics = {{"accuracy", accuracy}},
                                          .validation = data,
                                          .compiled = size != 3});
      for (const std::string prefix : {"", "val_"}) {
        CHECK(has_values(tensor(history[prefix + "loss"]), {expected}, 1e-6));
        CHECK(has_values(tensor(history[prefix + "accuracy"]), {0.2}, 1e-6));
      }
    }
  };
  const auto with = [](const CrossEntropyOptions& options) {
    return [=](const Tensor& output, const Tensor& y) { return cross_entropy(output, y, options); };
  };
  const double right = std::log1p(std::exp(-2));  // A wrong row costs 2 more.
  check({}, right + 2 * 4 / 5.0);
  check(with({.weight = floats({3, 0.5})}), right + 2 * 2 / 5.0);
  check(with({.weight = floats({0, 1})}), right + 2);
  check(
      [](const Tensor& output, const Tensor& y) {
        return nll_loss(log_softmax(output, 1), clamp_min(y, 0), {.ignore_index = 1});
      },
      right);
  const Metric replayed{"weighted", compile(with({.weight = floats({6, 1})}))};
  const History history =
      fit_frozen(model, data, {.batch_size = 2, .metrics = {replayed}, .validation = data});
  for (const char* name : {"weighted", "val_weighted"})
    CHECK(history[name].back() == doctest::Approx(right + 2 * 4 / 10.0));
}

TEST_CASE("fit weighs sequences by their labels") {
  manual_seed(1);
  const nn::Conv1d model(2, 3, 1);
  const Dataset data{randn({3, 2, 3}), longs({0, 1, 2, 2, -100, -100, 1, 0, -100}, {3, 3})};
  const History history = fit_frozen(model, data, {.epochs = 1, .batch_size = 1});
  CHECK(has_values(cross_entropy(model(data.x), data.y), history["loss"], 1e-6));
  CHECK(has_values(accuracy(model(data.x), data.y), history["accuracy"], 1e-6));
}

TEST_CASE("fit follows the gradient of a weighted loss") {
  const Dataset data = toy_classes();
  const auto loss = [weight = floats({1, 4, 0.5})](const Tensor& output, const Tensor& y) {
    return cross_entropy(output, y, {.weight = weight, .label_smoothing = 0.1}) + mean(square(output));
  };
  const nn::Linear model(4, 3);
  const nn::Linear by_hand = model.clone();
  loss(by_hand(data.x), data.y).backward();
  optim::SGD sgd(model.parameters(), {.lr = 1});
  fit(model, sgd, data, {.epochs = 1, .batch_size = 70, .loss = loss, .out = nullptr});
  CHECK(is_close(model.weight, by_hand.weight - by_hand.weight.grad()));
}

TEST_CASE("a batch whose labels are all ignored counts for nothing") {
  const Dataset data = toy_classes();
  const nn::Sequential start{nn::Linear(4, 3), nn::BatchNorm1d(3)};
  const auto trained = [&](const Tensor& labels) {
    const nn::Sequential model = start.clone();
    optim::Adam adam(model.parameters(), {.lr = 0.1});
    fit(model, adam, {slice(data.x, 0, 0, labels.size(0)), labels},
        {.epochs = 2, .batch_size = 3, .shuffle = false, .out = nullptr});
    return predict(model, data.x);
  };
  CHECK(same_bits(trained(longs({0, 1, 2, -100, -100, -100})), trained(longs({0, 1, 2}))));
  CHECK(refuses([&] { trained(longs({-100, -100, -100})); }, {"all labels are ignored"}));
  const Dataset unlabelled{data.x, zeros_like(data.y) - 100};
  CHECK(
      refuses([&] { fit_frozen(start, data, {.validation = unlabelled}); }, {"validation data is ignored"}));
}
