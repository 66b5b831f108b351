#include "nn/train/fit_state.hpp"

#include <spool/ops/create.hpp>

#include "core/internal/fail.hpp"
#include "nn/internal/state.hpp"

namespace spool::detail {

namespace {

/// Version 1 split by the seed of the orders, had one weight after all sums, and knew no hook.
StateDict migrated(StateDict saved) {
  if (saved.contains("fit.split_seed") || !saved.contains("fit.seed") || !saved.contains("fit.sums"))
    return saved;
  saved["fit.split_seed"] = saved["fit.seed"];
  saved["fit.hook"] = zeros({}, DType::i64);
  const std::vector<double> sums = saved["fit.sums"].to_vector<double>();
  std::vector<double> pairs;
  for (size_t i = 0; i + 1 < sums.size(); ++i) pairs.insert(pairs.end(), {sums[i], sums.back()});
  saved["fit.sums"] = tensor(pairs);
  return saved;
}

}  // namespace

StateDict FitState::state_dict() const {
  const auto scalar = [](int64_t value) { return tensor({value}, {}); };
  StateDict state{{"fit.seed", scalar(static_cast<int64_t>(seed))},
                  {"fit.split_seed", scalar(static_cast<int64_t>(split_seed))},
                  {"fit.hook", scalar(static_cast<int64_t>(hook))},
                  {"fit.rows", scalar(rows)},
                  {"fit.batch_size", scalar(batch_size)},
                  {"fit.best_epoch", scalar(history.best_epoch)},
                  {"fit.sums", tensor(sums.pairs)}};
  for (const Series& series : history.series) state["fit.history." + series.name] = tensor(series.values);
  for (const auto& [name, weights] : best_weights) state["fit.best." + name] = weights;
  return state;
}

void FitState::load(int64_t saved_epoch, int64_t saved_batch, const StateDict& saved) {
  const char* const who = "fit: cannot resume";
  if (saved_epoch < 0 || saved_batch < 0)
    fail(who, "epoch {} and batch {} are no position", saved_epoch, saved_batch);
  StateDict state = state_dict();
  for (auto& [key, values] : state) {
    values = key.starts_with("fit.history.") ? zeros({saved_epoch}, DType::f64) : values.clone();
  }
  load_state(who, state, migrated(saved));
  const auto integer = [&](const char* key) { return state.at(key).item<int64_t>(); };
  if (integer("fit.rows") != rows)
    fail(who, "the run had {} rows, but the data has {}", integer("fit.rows"), rows);
  if (const auto earlier = static_cast<uint64_t>(integer("fit.seed")); is_seed_given && earlier != seed)
    fail(who, "the run had the seed {}, but the loader has {}", earlier, seed);
  if (saved_batch > 0 && integer("fit.batch_size") != batch_size) {
    fail(who, "the run stopped inside an epoch with batch_size {}, but now it is {}",
         integer("fit.batch_size"), batch_size);
  }
  if (integer("fit.best_epoch") < 0 || integer("fit.best_epoch") > saved_epoch) {
    fail(who, "the best epoch is {} of {}", integer("fit.best_epoch"), saved_epoch);
  }
  if (integer("fit.hook") < 0 || integer("fit.hook") > static_cast<int64_t>(Hook::epoch_end))
    fail(who, "there is no hook {}", integer("fit.hook"));
  epoch = saved_epoch;
  batch = saved_batch;
  seed = static_cast<uint64_t>(integer("fit.seed"));
  split_seed = static_cast<uint64_t>(integer("fit.split_seed"));
  hook = static_cast<Hook>(integer("fit.hook"));
  history.best_epoch = integer("fit.best_epoch");
  sums.pairs = state.at("fit.sums").to_vector<double>();
  for (Series& series : history.series)
    series.values = state.at("fit.history." + series.name).to_vector<double>();
  for (auto& [name, weights] : best_weights) weights = state.at("fit.best." + name);
}

}  // namespace spool::detail

namespace spool {

int64_t History::epochs() const { return series.empty() ? 0 : std::ssize(series[0].values); }

const std::vector<double>& History::operator[](const std::string& name) const {
  std::string names;
  for (const Series& candidate : series) {
    if (candidate.name == name) return candidate.values;
    names += (names.empty() ? "" : ", ") + candidate.name;
  }
  detail::fail("History", "there is no series \"{}\", only {}", name, names);
}

}  // namespace spool
