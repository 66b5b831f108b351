#include <spool/core/settings.hpp>
#include <spool/nn/batches.hpp>
#include <spool/nn/data.hpp>
#include <spool/nn/fit.hpp>
#include <spool/nn/progress.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "core/internal/context.hpp"
#include "core/internal/random_state.hpp"
#include "core/internal/system.hpp"
#include "core/internal/warn.hpp"
#include "nn/internal/mode_scope.hpp"
#include "nn/internal/replicas.hpp"
#include "nn/internal/state.hpp"
#include "nn/modules/option_checks.hpp"
#include "nn/train/fit_options.hpp"
#include "nn/train/fit_scores.hpp"
#include "nn/train/fit_state.hpp"

namespace spool::detail {

class Fitter {
 public:
  /// With a loader, `data` holds only the targets of one batch.
  Fitter(const nn::Module& model, Forward forward, optim::Optimizer& optimizer, Dataset data,
         const DataLoader* loader, const FitOptions& options)
      : model_(model),
        forward_(std::move(forward)),
        optimizer_(optimizer),
        data_(std::move(data)),
        loader_(loader),
        options_(completed(options, data_.y)),
        scorer_(options_, !options.loss, replicas_) {
    if (optimizer.needs_closure() && replicas_.count > 1) fail("fit", "LBFGS cannot be shared among ranks");
    state_.history = empty_history(options_);
    state_.rows = loader != nullptr ? loader->samples() : data_.x.size(0);
    state_.batch_size = options_.batch_size;
    state_.sums = no_sums();
    replicas_.share_random_state();
    const ScopedValue same_for_all(random_stream_of_replica, 0);
    state_.is_seed_given = loader != nullptr;
    state_.seed =
        loader != nullptr ? loader->options().seed : randint(0, int64_t{1} << 62, {}).item<uint64_t>();
    if (options_.early_stopping.patience > 0 && options_.early_stopping.restore_best) keep_weights();
    step_ = [this](const std::vector<Tensor>& batch) { return train_step(batch); };
    if (options_.compiled) step_ = compile(step_, options_.compile);
  }

  History run() {
    const ModeScope modes(model_);
    choose_modes();
    std::optional<StopSignals> signals;
    if (options_.stop_on_signal) signals.emplace();
    notify(&Callback::on_start);
    started_ = true;
    require_same_start();
    split_data();
    finite_buffers_ = model_.named_buffers();
    std::erase_if(finite_buffers_,
                  [](const nn::NamedTensor& buffer) { return holds_non_finite(buffer.tensor); });
    finish_saved_hook();
    while (state_.epoch < options_.epochs && !is_out_of_patience() && !state_.history.interrupted)
      run_epoch();
    notify(&Callback::on_end);
    wait_for_leader();
    if (!state_.history.interrupted && state_.history.best_epoch > 0 && !state_.best_weights.empty()) {
      model_.load_state_dict(state_.best_weights);
    }
    return state_.history;
  }

 private:
  friend class spool::FitRun;

  /// Layers in evaluation mode stay so, unless all are.
  void choose_modes() const {
    const std::vector<nn::NamedModule> modules = model_.named_modules();
    const auto training =
        std::ranges::find(modules, true, [](auto& entry) { return entry.module->is_training(); });
    if (training == modules.end()) return model_.train();
    if (model_.is_training()) return;
    warn("fit",
         "the model is in evaluation mode but its layer \"{}\" is not, so each layer keeps its mode; call "
         "train() "
         "on the model, then eval() on what is to stay frozen",
         training->name);
  }

  /// What it saved at the end is then there for all to read.
  void wait_for_leader() const {
    double nothing = 0;
    replicas_.sum({&nothing, 1});
  }

  /// Replicas that start from different places would average gradients of different weights.
  void require_same_start() const {
    const std::vector<int64_t> own{state_.rows, options_.batch_size, state_.epoch, state_.batch,
                                   static_cast<int64_t>(state_.seed % (1U << 31))};
    std::vector<double> sums(own.begin(), own.end());
    replicas_.sum(sums);
    for (size_t i = 0; i < own.size(); ++i) {
      if (sums[i] == static_cast<double>(own[i] * replicas_.count)) continue;
      fail("fit",
           "all ranks need the same data and batch size, and must see the same checkpoint; rank {} has "
           "{} rows "
           "in batches of {}, and is at batch {} of epoch {}",
           replicas_.rank, own[0], own[1], own[3] + 1, own[2] + 1);
    }
  }

  ScoreSums no_sums() const { return {std::vector<double>(2 * (1 + options_.metrics.size()))}; }

  Scorer::Scores score(std::span<const Tensor> batch) const {
    return scorer_.score(forward_(batch.first(batch.size() - 1)), batch.back());
  }

  void step_batch_schedule() const {
    if (options_.schedule != nullptr && options_.schedule_each_batch) options_.schedule->step();
  }

  /// What can be compiled: all of a step, or the closure of an optimizer that needs one.
  std::vector<Tensor> train_step(std::span<const Tensor> batch) {
    optimizer_.zero_grad();
    Scorer::Scores scores = score(batch);
    scores.objective.backward();
    if (!optimizer_.needs_closure()) {
      optimizer_.step();
      step_batch_schedule();
    }
    return std::move(scores.results);
  }

  /// Gives the scores from before the update.
  std::vector<Tensor> learn_from(const std::vector<Tensor>& batch) {
    if (!optimizer_.needs_closure()) return step_(batch);
    std::vector<Tensor> first;
    optimizer_.step([&] {
      const std::vector<Tensor> results = step_(batch);
      if (first.empty()) first = results;
      return select(reshape(results[0], {-1}), 0, 0);
    });
    step_batch_schedule();
    return first;
  }

  LoaderEpoch own_part(const DataLoader& loader, int64_t epoch, int64_t start) {
    return {loader, epoch, start, {replicas_.rank, replicas_.count, [this](double rows) {
                                     loaded_rows_ = rows;
                                   }}};
  }
  ReplicaShard shard_of(const std::vector<Tensor>& loaded) const {
    return replicas_.shard_of_own(checked_batch(loaded), loaded_rows_);
  }
  ReplicaShard shard_of(const std::array<Tensor, 2>& whole) const {
    return replicas_.shard_of(whole[0], whole[1]);
  }

  void require_finite(double loss, const char* which, const std::string& where) const {
    if (std::isfinite(loss)) return;
    fail("fit",
         "the {} is {} in epoch {}{}; look for NaN or inf in the data, standardise it, or lower the "
         "learning rate (now {})",
         which, std::isnan(loss) ? "NaN" : "infinite", state_.epoch + 1, where, optimizer_.lr());
  }

  /// Training does not read running statistics, so its loss does not show that they are spoiled.
  void require_finite_buffers() const {
    for (const auto& [name, values] : finite_buffers_) {
      if (!holds_non_finite(values)) continue;
      fail("fit",
           "the buffer \"{}\" came to hold NaN or inf in epoch {}, which has replaced no checkpoint; look "
           "for huge "
           "values in the data, or set compile.skip_nonfinite",
           name, state_.epoch + 1);
    }
  }

  void split_data() {
    if (options_.validation_split == 0) return;
    const SplitOptions how{.test_fraction = options_.validation_split, .seed = state_.split_seed};
    const bool has_classes = !is_floating(data_.y.dtype()) && data_.y.dim() == 1;
    const Split split = has_classes ? stratified_split(data_.y, how) : shuffled_split(state_.rows, how);
    train_rows_ = split.train;
    options_.validation = {gather(data_.x, split.test.to(data_.x.device())),
                           gather(data_.y, split.test.to(data_.y.device()))};
  }

  void run_epoch() {
    if (loader_ != nullptr) return run_epoch(own_part(*loader_, state_.epoch, state_.batch));
    BatchOptions how{.size = options_.batch_size,
                     .shuffle = options_.shuffle,
                     .drop_last = options_.drop_last,
                     .start = state_.batch,
                     .rows = train_rows_};
    if (how.shuffle) how.seed = state_.seed + 1 + static_cast<uint64_t>(state_.epoch);
    const auto remaining = batches({data_.x, data_.y}, how);
    if (state_.batch + remaining.size() == 0) fail("fit", "drop_last leaves no batch of {} rows", how.size);
    run_epoch(remaining);
  }

  template <class Range>
  void run_epoch(const Range& remaining) {
    ProgressBar bar(fmt::format("epoch {}/{}", state_.epoch + 1, options_.epochs), remaining.size(),
                    {.out = replicas_.rank == 0 ? options_.out : nullptr});
    for (const auto& batch : remaining) {
      state_.history.interrupted = must_stop();
      if (state_.history.interrupted) return;
      run_batch(shard_of(batch));
      if (state_.batch % 16 == 1 && state_.sums.weight(0) != 0)
        bar.set_status(fmt::format("loss {:.4f}", state_.sums.mean(0)));
      bar.advance();
    }
    const std::string summary = finish_epoch();
    if (state_.epoch % options_.print_every == 0 || state_.epoch == options_.epochs || is_out_of_patience()) {
      bar.finish(summary);
    }
    notify_midway(FitState::Hook::epoch_end);
  }

  void run_batch(const ReplicaShard& shard) {
    scorer_.begin_batch(shard);
    if (shard.all_labelled > 0) {
      const ScoreSums sums = scorer_.sums(learn_from(shard.tensors), shard);
      if (std::isfinite(sums.total(0))) {
        state_.sums.add(sums);
      } else if (!options_.compile.skip_nonfinite) {
        require_finite(sums.total(0), "loss", fmt::format(", batch {}", state_.batch + 1));
      }
    }
    ++state_.batch;
    notify_midway(FitState::Hook::batch_end);
  }

  template <class Range>
  ScoreSums validate(const Range& all) {
    const NoGrad no_grad;
    const ModeScope evaluation(model_, false);
    ScoreSums sums = no_sums();
    for (const auto& batch : all) {
      const ReplicaShard shard = shard_of(batch);
      scorer_.begin_batch(shard);
      if (shard.all_labelled > 0) sums.add(scorer_.sums(score(shard.tensors).results, shard));
    }
    if (sums.weight(0) == 0) fail("fit", "every label of the validation data is ignored");
    require_finite(sums.total(0), "validation loss", "");
    return sums;
  }

  /// Extends the history, and gives its new values as text.
  std::string finish_epoch() {
    std::string summary;
    auto series = state_.history.series.begin();
    const auto record = [&](const ScoreSums& sums) {
      for (size_t i = 0; i < sums.size(); ++i, ++series) {
        series->values.push_back(sums.mean(i));
        summary +=
            fmt::format("{}{} {:#.4g}", summary.empty() ? "" : "  ", series->name, series->values.back());
      }
    };
    if (state_.sums.weight(0) == 0) {
      fail("fit", "nothing was learned in epoch {}: in every batch, all labels are ignored{}",
           state_.epoch + 1, options_.compile.skip_nonfinite ? " or the loss is NaN or infinite" : "");
    }
    require_finite_buffers();
    record(state_.sums);
    if (options_.validation_loader != nullptr) {
      record(validate(own_part(*options_.validation_loader, 0, 0)));
    } else if (const Dataset& held = options_.validation; held.x.defined()) {
      record(validate(batches({held.x, held.y}, {.size = options_.batch_size})));
    }
    series->values.push_back(optimizer_.lr());
    state_.sums = no_sums();
    state_.batch = 0;
    ++state_.epoch;
    if (options_.early_stopping.patience > 0 && has_improved()) {
      state_.history.best_epoch = state_.epoch;
      if (options_.early_stopping.restore_best) keep_weights();
    }
    if (optim::Schedule* schedule = options_.schedule; schedule != nullptr && !options_.schedule_each_batch)
      schedule->monitor().empty() ? schedule->step()
                                  : schedule->step(state_.history[schedule->monitor()].back());
    return summary;
  }

  bool has_improved() const {
    const EarlyStopping& early = options_.early_stopping;
    const std::vector<double>& values = state_.history[early.monitor];
    if (state_.history.best_epoch == 0) return std::isfinite(values.back());
    const double gain = values.back() - values[static_cast<size_t>(state_.history.best_epoch - 1)];
    return (early.maximize ? gain : -gain) > early.min_delta;
  }

  bool is_out_of_patience() const {
    const int64_t patience = options_.early_stopping.patience;
    return patience > 0 && state_.epoch - state_.history.best_epoch >= patience;
  }

  void keep_weights() {
    for (const auto& [name, weights] : model_.state_dict()) state_.best_weights[name] = weights.clone();
  }

  /// All replicas stop before the same batch, whichever of them was asked to.
  bool must_stop() const {
    double votes = stop_asked_ || (options_.stop_on_signal && StopSignals::received()) ? 1 : 0;
    replicas_.sum({&votes, 1});
    return votes > 0;
  }

  void notify(Callback::Hook Callback::*hook, size_t first = 0) {
    FitRun run(*this);
    for (calling_ = first; calling_ < options_.callbacks.size(); ++calling_) {
      if (const Callback::Hook& function = options_.callbacks[calling_].*hook) function(run);
    }
  }

  static Callback::Hook Callback::*member_for(FitState::Hook hook) {
    return hook == FitState::Hook::batch_end ? &Callback::on_batch_end : &Callback::on_epoch_end;
  }

  void notify_midway(FitState::Hook hook, size_t first = 0) {
    const ScopedValue saved_with_the_run(state_.hook, hook);
    notify(member_for(hook), first);
  }

  /// When the run was saved, the callbacks after the one that saves and resumes it had yet to be called.
  void finish_saved_hook() {
    const FitState::Hook hook = std::exchange(state_.hook, FitState::Hook::none);
    if (hook != FitState::Hook::none && options_.callbacks[resumed_by_].*member_for(hook))
      notify_midway(hook, resumed_by_ + 1);
  }

  const nn::Module& model_;
  const Forward forward_;
  optim::Optimizer& optimizer_;
  const Replicas replicas_ = thread_replicas;
  Dataset data_;
  const DataLoader* loader_;
  double loaded_rows_ = 0;  ///< This replica's, of the batch that a loader gave last.
  FitOptions options_;
  Scorer scorer_;
  FitState state_;
  Tensor train_rows_;  ///< Undefined means all.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> step_;
  std::vector<nn::NamedTensor> finite_buffers_;  ///< At the start. A mask, for one, is not.
  size_t calling_ = 0;                           ///< Among the callbacks.
  size_t resumed_by_ = 0;
  bool started_ = false;
  bool stop_asked_ = false;
};

Tensor call_with_one(const nn::Module& model, std::span<const Tensor> inputs) {
  if (inputs.size() == 1) return model(inputs[0]);
  fail("fit",
       "a batch has {} inputs, but {} has no forward() for as many, or was passed as a plain nn::Module",
       inputs.size(), model.type_name());
}

History fit_from_loader(const nn::Module& model, const Forward& forward, optim::Optimizer& optimizer,
                        const DataLoader& loader, const FitOptions& options) {
  const FitOptions own = for_loader(options, loader);
  return Fitter(model, forward, optimizer, {{}, checked_batch(loader.batch(0, 0)).back()}, &loader, own)
      .run();
}

}  // namespace spool::detail

namespace spool {

const nn::Module& FitRun::model() const { return fitter_->model_; }
optim::Optimizer& FitRun::optimizer() const { return fitter_->optimizer_; }
optim::Schedule* FitRun::schedule() const { return fitter_->options_.schedule; }
const History& FitRun::history() const { return fitter_->state_.history; }
int64_t FitRun::epoch() const { return fitter_->state_.epoch; }
int64_t FitRun::batch() const { return fitter_->state_.batch; }
bool FitRun::is_leader() const { return fitter_->replicas_.rank == 0; }
void FitRun::stop() { fitter_->stop_asked_ = true; }
StateDict FitRun::state_dict() const { return fitter_->state_.state_dict(); }

void FitRun::resume(int64_t epoch, int64_t batch, const StateDict& state) {
  if (fitter_->started_) detail::fail("FitRun::resume", "training has begun; call it in on_start");
  fitter_->state_.load(epoch, batch, state);
  fitter_->resumed_by_ = fitter_->calling_;
}

History fit(const nn::Module& model, optim::Optimizer& optimizer, const Dataset& data,
            const FitOptions& options) {
  const auto forward = [&](std::span<const Tensor> inputs) { return detail::call_with_one(model, inputs); };
  return detail::Fitter(model, forward, optimizer, detail::checked_data("data", data), nullptr, options)
      .run();
}

}  // namespace spool
