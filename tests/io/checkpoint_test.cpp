#include <spool/io.hpp>

#include <cmath>
#include <csignal>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"
#include "tests/support/toy_training.hpp"

using namespace spool;
using namespace spool::test;

namespace {

Verdict same_state(const StateDict& actual, const StateDict& expected) {
  for (const auto& [name, values] : expected) {
    if (const Verdict verdict = same_bits(actual.at(name), values); !verdict)
      return {name + ": " + verdict.complaint};
  }
  return {};
}

Callback stop_after(int batches_to_run) {
  return {.on_batch_end = [left = batches_to_run](FitRun& run) mutable {
    if (--left == 0) run.stop();
  }};
}

io::Training all_of(ToyTraining& toy) { return {toy.model, &toy.adam, &toy.schedule}; }

}  // namespace

TEST_CASE("a run that is stopped at any batch and resumed has the bits of an unbroken one") {
  const EarlyStopping early{.patience = 5};
  ToyTraining unbroken;
  const History expected = unbroken.fit({.epochs = 3, .early_stopping = early});
  for (const int stop : {1, 4, 6, 11, 12}) {
    CAPTURE(stop);
    const ScratchFolder folder;
    const Callback saver = io::checkpoints(folder / "run", {.resume = true, .every_epochs = 0});
    ToyTraining().fit({.epochs = 3, .early_stopping = early, .callbacks = {saver, stop_after(stop)}});
    ToyTraining resumed;
    manual_seed(99);
    resumed.adam.set_lr(1);
    const History history = resumed.fit({.epochs = 3, .early_stopping = early, .callbacks = {saver}});
    CHECK(history.series == expected.series);
    CHECK(history.best_epoch == expected.best_epoch);
    CHECK(same_state(resumed.model.state_dict(), unbroken.model.state_dict()));
    CHECK(same_state(resumed.adam.state_dict(), unbroken.adam.state_dict()));
  }
}

TEST_CASE("a run that dies goes on from its last periodic checkpoint") {
  ToyTraining unbroken;
  unbroken.fit({.epochs = 3});
  const ScratchFolder folder;
  const Callback saver = io::checkpoints(folder / "run", {.resume = true, .every_batches = 2});
  const auto die = [](FitRun& run) {
    if (run.epoch() == 1 && run.batch() == 3) throw Error("power cut");
  };
  CHECK(refuses([&] { ToyTraining().fit({.callbacks = {saver, {.on_batch_end = die}}}); }, {"power cut"}));
  ToyTraining resumed;
  CHECK(io::load_checkpoint(folder / "run", {resumed.model}).batch == 2);
  resumed.fit({.epochs = 3, .callbacks = {saver}});
  CHECK(same_state(resumed.model.state_dict(), unbroken.model.state_dict()));
}

// The file is of a ToyTraining stopped after six batches. It must never be made anew.
TEST_CASE("a checkpoint of version 1 still loads and resumes") {
  const ScratchFile file(read_bytes(source_path("tests/io/kept/checkpoint_v1.safetensors")));
  ToyTraining toy;
  const io::Progress progress = io::load_checkpoint(file.path, all_of(toy));
  CHECK(progress.epoch == 1);
  CHECK(progress.batch == 2);
  CHECK(progress.metadata.at("note") == "kept");
  CHECK(toy.model.parameters()[0].to_vector<float>()[0] == 0.443577349F);
  const History history = ToyTraining().fit({.epochs = 3,
                                             .early_stopping = {.patience = 5},
                                             .callbacks = {io::checkpoints(file.path, {.resume = true})}});
  CHECK(has_values(tensor(history["loss"]), {0.9841562, 0.7505073, 0.6460845}, 1e-4));
}

TEST_CASE("a run of version 1 keeps its own validation split, also once it is saved anew") {
  const std::string bytes = read_bytes(source_path("tests/io/kept/checkpoint_v1.safetensors"));
  const ScratchFile file(bytes);
  const auto seed = io::load_safetensors(file.path).at("extra.fit.seed").item<uint64_t>();
  for (const int64_t epochs : {2, 3}) {
    ToyTraining toy;
    const History history = toy.fit({.epochs = epochs,
                                     .early_stopping = {.patience = 5},
                                     .callbacks = {io::checkpoints(file.path, {.resume = true})}});
    const Tensor held = stratified_split(toy.data.y, {.test_fraction = 0.2, .seed = seed}).test;
    CHECK(has_values(cross_entropy(predict(toy.model, gather(toy.data.x, held)), gather(toy.data.y, held)),
                     {history["val_loss"].at(static_cast<size_t>(history.best_epoch - 1))}, 1e-6));
    CHECK(history.best_epoch == epochs);
    CHECK(io::load_safetensors_metadata(file.path).at("spool.checkpoint") == "2");
  }
}

TEST_CASE("a resumed run is the unbroken one, wherever the checkpoints are among the callbacks") {
  const Dataset data = toy_classes();
  const nn::Linear start(4, 3);
  const auto halve = [](FitRun& run) { run.optimizer().set_lr(run.optimizer().lr() / 2); };
  const auto run_with = [&](const std::vector<Callback>& callbacks) {
    const nn::Linear model = start.clone();
    optim::SGD sgd(model.parameters(), {.lr = 0.5});
    manual_seed(1);
    return fit(model, sgd, data, {.epochs = 3, .callbacks = callbacks, .out = nullptr}).series;
  };
  const Callback halve_rate{.on_batch_end = halve, .on_epoch_end = halve};
  const Callback die{.on_batch_end = [](FitRun& run) {
    if (run.epoch() == 1 && run.batch() == 2) throw Error("power cut");
  }};
  const std::vector<Series> expected = run_with({halve_rate});
  for (const int64_t every_batches : {0, 1}) {
    for (const bool saves_first : {false, true}) {
      const ScratchFolder folder;
      const Callback saver =
          io::checkpoints(folder / "run", {.resume = true, .every_batches = every_batches});
      const Callback& first = saves_first ? saver : halve_rate;
      const Callback& second = saves_first ? halve_rate : saver;
      CHECK(refuses([&] { run_with({die, first, second}); }, {"power cut"}));
      CHECK(run_with({first, second}) == expected);
      CHECK(run_with({first, second}) == expected);
    }
  }
}

TEST_CASE("a checkpoint gives back the position, the random state, and what else was saved") {
  ToyTraining toy;
  const ScratchFile file("");
  io::save_checkpoint(file.path, all_of(toy), {3, 5, {{"best", floats({0.5})}}, {{"note", "<\"a\">"}}});
  const Tensor next_draw = rand({4});
  const io::Progress progress = io::load_checkpoint(file.path, all_of(toy));
  CHECK(same_bits(rand({4}), next_draw));
  CHECK(std::pair(progress.epoch, progress.batch) == std::pair<int64_t, int64_t>(3, 5));
  CHECK(has_values(progress.extra.at("best"), {0.5}));
  CHECK(progress.metadata == io::Metadata{{"note", "<\"a\">"}});
}

TEST_CASE("a checkpoint with any byte changed is refused, and changes nothing") {
  const nn::Linear model(2, 1);
  const ScratchFile file("");
  io::save_checkpoint(file.path, {model}, {.metadata = {{"note", "text"}}});
  const std::string bytes = read_bytes(file.path);
  nn::init::zeros_(model.weight);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    CHECK(refuses([&] { io::load_checkpoint(ScratchFile(damaged).path, {model}); }, {"sample"}));
  }
  CHECK(has_values(model.weight, {0, 0}));
}

TEST_CASE("a checkpoint of another run is refused, and changes nothing") {
  const ScratchFile file("");
  ToyTraining().fit({.epochs = 1, .callbacks = {io::checkpoints(file.path, {.metadata = {{"data", "a"}}})}});
  ToyTraining toy;
  const StateDict before = toy.model.clone().state_dict();
  const auto resume = [&](const io::Metadata& metadata) {
    toy.fit({.callbacks = {io::checkpoints(file.path, {.resume = true, .metadata = metadata})}});
  };
  optim::SGD other(toy.model.parameters(), {.momentum = 0.9});
  CHECK(refuses(
      [&] {
        io::load_checkpoint(file.path, {toy.model, &other});
      },
      {"momentum_buffer", "exp_avg"}));
  CHECK(refuses([&] { resume({{"data", "b"}}); }, {"another run", "\"a\"", "\"b\""}));
  toy.data = {slice(toy.data.x, 0, 0, 60), slice(toy.data.y, 0, 0, 60)};
  CHECK(refuses([&] { resume({}); }, {"70 rows", "60"}));
  io::save_safetensors(file.path, before);
  CHECK(refuses([&] { resume({}); }, {"not a checkpoint"}));
  io::save_safetensors(file.path, before, {{"spool.checkpoint", "3"}});
  CHECK(refuses([&] { resume({}); }, {"version \"3\""}));
  CHECK(same_state(toy.model.state_dict(), before));
}

TEST_CASE("spoiled weights do not replace a good checkpoint") {
  ToyTraining toy;
  const ScratchFile file("earlier");
  const Callback spoil{.on_epoch_end = [&](FitRun&) { nn::init::constant_(toy.model.parameters()[1], NAN); }};
  CHECK(refuses([&] { toy.fit({.callbacks = {spoil, io::checkpoints(file.path)}}); }, {"\"0.bias\"", "NaN"}));
  CHECK(read_bytes(file.path) == "earlier");
}

TEST_CASE("spoiled running statistics or moments do not replace a good checkpoint") {
  const nn::Sequential model{nn::BatchNorm1d(1), nn::Linear(1, 1)};
  optim::Adam adam(model.parameters());
  const ScratchFile file("");
  const auto fit_on = [&](float value, int64_t every_batches) {
    const Callback saver = io::checkpoints(file.path, {.every_batches = every_batches});
    fit(model, adam, {floats({1, 2, value}, {3, 1}), zeros({3})},
        {.epochs = 1, .callbacks = {saver}, .out = nullptr});
  };
  fit_on(3, 0);
  const std::string good = read_bytes(file.path);
  for (const int64_t every_batches : {0, 1}) {
    CHECK(refuses([&] { fit_on(9.97e36F, every_batches); }, {"0.running_var", "NaN or inf", "huge values"}));
    CHECK(refuses([&] { fit_on(3, 0); }, {"is left as it was", "0.running_var"}));
    io::load_checkpoint(file.path, {model, &adam});
  }
  adam.state_dict().at("state.0.exp_avg_sq").fill_(INFINITY);
  CHECK(refuses([&] { io::save_checkpoint(file.path, {model, &adam}); }, {"state.0.exp_avg_sq"}));
  CHECK(read_bytes(file.path) == good);
}

TEST_CASE("a buffer that holds inf by design is saved") {
  struct Masked : nn::Layer<Masked> {
    Tensor forward(const Tensor& x) const { return maximum(head(x), floor); }
    void members(nn::Members& m) override {
      m.child("head", head);
      m.buffer("floor", floor);
    }
    nn::Linear head{4, 3};
    Tensor floor = full({3}, -INFINITY);
  } const model;
  optim::SGD sgd(model.parameters());
  const ScratchFile file("");
  fit(model, sgd, toy_classes(), {.epochs = 2, .callbacks = {io::checkpoints(file.path)}, .out = nullptr});
  CHECK(io::load_checkpoint(file.path, {model}).epoch == 2);
}
