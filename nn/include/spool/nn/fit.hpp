// The usual training loop in one call. See docs/reference/fit.md.
#pragma once
#include <spool/compiler/compile.hpp>
#include <spool/nn/loader.hpp>
#include <spool/optim/schedules.hpp>

#include <cstdio>

namespace spool {

namespace detail {
class Fitter;
}

/// Dense or CSR inputs and their targets, with one row for each example.
struct Dataset {
  Tensor x;  ///< The inputs.
  Tensor y;  ///< The targets.
};

/// The mean over a batch, as a scalar, by ops alone.
using ScoreFunction = std::function<Tensor(const Tensor& output, const Tensor& target)>;

/// A score that fit() reports beside the loss.
struct Metric {
  std::string name;        ///< Of its series in the History.
  ScoreFunction function;  ///< From the outputs and targets of a batch to their mean score.
};

/// One number for each epoch.
struct Series {
  std::string name;            ///< Such as "loss" or "val_accuracy".
  std::vector<double> values;  ///< One for each epoch.
  /// Compares all fields.
  bool operator==(const Series&) const = default;
};

/// What fit() gives: each score by epoch.
struct History {
  /// How many it holds.
  int64_t epochs() const;
  /// Refuses a name that is not there.
  const std::vector<double>& operator[](const std::string& name) const;

  /// "loss" and the metrics; the same with "val_" in front, if there is validation data; then "lr".
  std::vector<Series> series;
  int64_t best_epoch = 0;    ///< From 1, by early stopping's measure; 0 without that.
  bool interrupted = false;  ///< By a signal or by FitRun::stop(), before the work was done.
};

/// A fit() in progress, as callbacks see it.
class FitRun {
 public:
  /// What is being trained.
  const nn::Module& model() const;
  /// What trains it.
  optim::Optimizer& optimizer() const;
  /// Null if there is none.
  optim::Schedule* schedule() const;
  /// Of the epochs that are done.
  const History& history() const;
  /// How many epochs are done, and how many batches of the next.
  int64_t epoch() const;
  /// How many batches of the current epoch are done.
  int64_t batch() const;
  /// False in all but one of the processes that train a model together; only that one should print or save.
  bool is_leader() const;
  /// Ends fit() before the next batch, in a state from which it can resume.
  void stop();

  /// What fit() itself must remember to resume: its seeds, running means, history and best weights.
  StateDict state_dict() const;
  /// Only in on_start. Refuses the state of a run with another row count, other metrics or early stopping.
  /// If this callback saved it in on_batch_end or on_epoch_end, those after it then get that call.
  void resume(int64_t epoch, int64_t batch, const StateDict& state);

 private:
  friend class detail::Fitter;
  explicit FitRun(detail::Fitter& fitter) : fitter_(&fitter) {}
  detail::Fitter* fitter_;
};

/// Any of the four may be left out.
struct Callback {
  /// An empty one is not called.
  using Hook = std::function<void(FitRun&)>;
  Hook on_start = {};      ///< Before the first batch.
  Hook on_batch_end = {};  ///< After each training step.
  Hook on_epoch_end = {};  ///< After validation.
  Hook on_end = {};        ///< Before the best weights are put back. Not called if fit() throws.
};

/// Ends a run whose score no longer improves.
struct EarlyStopping {
  int64_t patience = 0;              ///< Stop after this many epochs without a better value; 0 is never.
  std::string monitor = "val_loss";  ///< The series to watch.
  bool maximize = false;             ///< Whether higher is better.
  double min_delta = 0;              ///< A smaller gain does not count.
  bool restore_best = true;          ///< End with the weights of the best epoch.
};

/// The options of fit().
struct FitOptions {
  int64_t epochs = 10;                   ///< In all, with those that a resumed run has behind it.
  int64_t batch_size = 32;               ///< The rows in a batch.
  bool shuffle = true;                   ///< Each epoch has a new order.
  bool drop_last = false;                ///< Leave out a smaller last batch.
  ScoreFunction loss = {};               ///< By default cross_entropy for integer targets, and else mse_loss.
  std::vector<Metric> metrics = {};      ///< By default accuracy, if the default loss is cross_entropy.
  double validation_split = 0;           ///< Hold this share out, the same rows in every call.
  Dataset validation = {};               ///< Or validate on this.
  EarlyStopping early_stopping = {};     ///< Off, unless it is given a patience.
  optim::Schedule* schedule = nullptr;   ///< Stepped after each epoch, with the score that it may watch.
  bool schedule_each_batch = false;      ///< Step the schedule after each batch, not each epoch.
  std::vector<Callback> callbacks = {};  ///< Called in their order.
  bool stop_on_signal = false;  ///< While fit() runs, SIGINT (Ctrl-C) and SIGTERM call FitRun::stop().
  bool compiled = true;         ///< False runs the step eagerly, for a model that reads values.
  CompileOptions compile = {};  ///< The options of the compiled step.
  std::FILE* out = stdout;      ///< Where the progress goes; null is nowhere.
  int64_t print_every = 1;      ///< Epochs between the lines that stay.
  const DataLoader* validation_loader =
      nullptr;  ///< In place of `validation`. Its epoch 0 is used each time.
};

/// Layers that are in evaluation mode stay so, unless all are. The model ends in the mode that it had. A loss
/// that is not finite throws, unless `compile.skip_nonfinite` is set.
History fit(const nn::Module& model, optim::Optimizer& optimizer, const Dataset& data,
            const FitOptions& options = {});

namespace detail {

using Forward = std::function<Tensor(std::span<const Tensor> inputs)>;
History fit_from_loader(const nn::Module& model, const Forward& forward, optim::Optimizer& optimizer,
                        const DataLoader& loader, const FitOptions& options);
Tensor call_with_one(const nn::Module& model, std::span<const Tensor> inputs);

/// Hands the inputs to forward() one by one, or else as a vector.
template <class Model, class... Taken>
Tensor call_with_all(Model& model, std::span<const Tensor> inputs, const Taken&... taken) {
  if constexpr (sizeof...(Taken) > 0 && requires { Tensor(model.forward(taken...)); }) {
    if (inputs.size() == sizeof...(Taken)) return model(taken...);
  }
  if constexpr (sizeof...(Taken) < 8) {
    if (inputs.size() > sizeof...(Taken))
      return call_with_all(model, inputs, taken..., inputs[sizeof...(Taken)]);
  }
  if constexpr (requires(const std::vector<Tensor>& all) { Tensor(model.forward(all)); }) {
    return model(std::vector<Tensor>(inputs.begin(), inputs.end()));
  } else {
    return call_with_one(model, inputs);
  }
}

}  // namespace detail

/// The last tensor of a batch is the target, and the others are the arguments of the model's forward(). The
/// batch size and order are the loader's.
template <class Model, class Loader>
requires std::is_base_of_v<nn::Module, Model> && std::is_base_of_v<DataLoader, Loader> History
fit(const Model& model, optim::Optimizer& optimizer, const Loader& loader, const FitOptions& options = {}) {
  const auto forward = [&](std::span<const Tensor> inputs) {
    return detail::call_with_all(const_cast<Model&>(model), inputs);
  };
  return detail::fit_from_loader(model, forward, optimizer, loader, options);
}

/// The model's results for all rows, in evaluation mode and without history.
Tensor predict(const nn::Module& model, const Tensor& x, int64_t batch_size = 256);

}  // namespace spool
