#include <spool/core/settings.hpp>
#include <spool/nn/batches.hpp>
#include <spool/nn/data.hpp>
#include <spool/nn/fit.hpp>
#include <spool/nn/progress.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "core/src/context.hpp"
#include "core/src/random_state.hpp"
#include "nn/src/fit_options.hpp"
#include "nn/src/fit_state.hpp"
#include "nn/src/mode_scope.hpp"
#include "nn/src/replicas.hpp"
#include "nn/src/stop_signals.hpp"

namespace spool::detail {

class Fitter {
 public:
  Fitter(const nn::Module& model, optim::Optimizer& optimizer, const Dataset& data, const FitOptions& options)
      : model_(model),
        optimizer_(optimizer),
        data_(checked_data("data", data)),
        options_(completed(options, data_.y)) {
    state_.history = empty_history(options_);
    state_.rows = data_.x.size(0);
    state_.batch_size = options_.batch_size;
    state_.sums.resize(options_.metrics.size() + 2);
    replicas_.share_random_state();
    const ScopedValue same_for_all(random_stream_of_replica, 0);
    state_.seed = randint(0, int64_t{1} << 62, {}).item<uint64_t>();
    if (options_.early_stopping.patience > 0 && options_.early_stopping.restore_best) keep_weights();
    step_ = [this](const Tensor& x, const Tensor& y) { return train_step(x, y); };
    if (options_.compiled) step_ = compile(step_, options_.compile);
  }

  History run() {
    const ModeScope training(model_, true);
    std::optional<StopSignals> signals;
    if (options_.stop_on_signal) signals.emplace();
    notify(&Callback::on_start);
    started_ = true;
    require_same_start();
    split_data();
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

  /// The loss, then the metrics.
  std::vector<Tensor> scores(const Tensor& x, const Tensor& y) const {
    const Tensor output = model_(x);
    const bool lacks_last_dim =
        is_floating(y.dtype()) && y.dim() == 1 && output.shape() == Shape{y.size(0), 1};
    const Tensor target = lacks_last_dim ? unsqueeze(y, 1) : y;
    std::vector<Tensor> results{options_.loss(output, target)};
    const NoGrad no_grad;
    for (const Metric& metric : options_.metrics) results.push_back(metric.function(output, target));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].numel() == 1) continue;
      fail("fit", "{} must be one number for a batch, got {}", state_.history.series[i].name,
           results[i].shape());
    }
    return results;
  }

  std::vector<Tensor> train_step(const Tensor& x, const Tensor& y) {
    optimizer_.zero_grad();
    std::vector<Tensor> results = scores(x, y);
    (replicas_.count > 1 ? results[0] * loss_factor_ : results[0]).backward();
    optimizer_.step();
    if (options_.schedule != nullptr && options_.schedule_each_batch) options_.schedule->step();
    return results;
  }

  /// A batch's scores, each times its rows, and then that count; summed over all replicas.
  std::vector<double> weighted(const std::vector<Tensor>& results, double rows) const {
    std::vector<double> sums(results.size() + 1, rows);
    for (size_t i = 0; rows > 0 && i < results.size(); ++i)
      sums[i] *= results[i].to(Device::cpu).item<double>();
    replicas_.sum(sums);
    return sums;
  }

  static void add_to(std::vector<double>& sums, const std::vector<double>& more) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += more[i];
  }

  void require_finite(double loss, const char* which, const std::string& where) const {
    if (std::isfinite(loss)) return;
    fail("fit",
         "the {} is {} in epoch {}{}; look for NaN or inf in the data, standardise it, or lower the "
         "learning rate (now {})",
         which, std::isnan(loss) ? "NaN" : "infinite", state_.epoch + 1, where, optimizer_.lr());
  }

  void split_data() {
    if (options_.validation_split == 0) return;
    const SplitOptions how{.test_fraction = options_.validation_split, .seed = state_.seed};
    const bool has_classes = !is_floating(data_.y.dtype()) && data_.y.dim() == 1;
    const Split split = has_classes ? stratified_split(data_.y, how) : shuffled_split(state_.rows, how);
    train_rows_ = split.train;
    options_.validation = {gather(data_.x, split.test.to(data_.x.device())),
                           gather(data_.y, split.test.to(data_.y.device()))};
  }

  void run_epoch() {
    BatchOptions how{.size = options_.batch_size,
                     .shuffle = options_.shuffle,
                     .drop_last = options_.drop_last,
                     .start = state_.batch,
                     .rows = train_rows_};
    if (how.shuffle) how.seed = state_.seed + 1 + static_cast<uint64_t>(state_.epoch);
    const auto remaining = batches({data_.x, data_.y}, how);
    if (state_.batch + remaining.size() == 0) fail("fit", "drop_last leaves no batch of {} rows", how.size);
    ProgressBar bar(fmt::format("epoch {}/{}", state_.epoch + 1, options_.epochs), remaining.size(),
                    {.out = replicas_.rank == 0 ? options_.out : nullptr});
    for (const auto [x, y] : remaining) {
      state_.history.interrupted = must_stop();
      if (state_.history.interrupted) return;
      run_batch(x, y);
      if (state_.batch % 16 == 1)
        bar.set_status(fmt::format("loss {:.4f}", state_.sums[0] / state_.sums.back()));
      bar.advance();
    }
    const std::string summary = finish_epoch();
    if (state_.epoch % options_.print_every == 0 || state_.epoch == options_.epochs || is_out_of_patience()) {
      bar.finish(summary);
    }
    notify(&Callback::on_epoch_end);
  }

  void run_batch(const Tensor& x, const Tensor& y) {
    const ReplicaShard shard = replicas_.shard_of(x, y);
    replicas_.set_share(shard.rows / static_cast<double>(x.size(0)));
    // Batch norm needs the shares to go by rows, so the loss makes up for ignored labels.
    if (replicas_.count > 1) loss_factor_.fill_(shard.rows > 0 ? shard.weight / shard.rows : 0);
    const std::vector<double> sums = weighted(step_(shard.x, shard.y), shard.weight);
    if (std::isfinite(sums[0])) {
      add_to(state_.sums, sums);
    } else if (!options_.compile.skip_nonfinite) {
      require_finite(sums[0], "loss", fmt::format(", batch {}", state_.batch + 1));
    }
    ++state_.batch;
    notify(&Callback::on_batch_end);
  }

  std::vector<double> validate() {
    const NoGrad no_grad;
    const ModeScope evaluation(model_, false);
    std::vector<double> sums(state_.sums.size());
    for (const auto [x, y] :
         batches({options_.validation.x, options_.validation.y}, {.size = options_.batch_size})) {
      const ReplicaShard shard = replicas_.shard_of(x, y);
      add_to(sums, weighted(scores(shard.x, shard.y), shard.weight));
    }
    require_finite(sums[0], "validation loss", "");
    return sums;
  }

  /// Extends the history, and gives its new values as text.
  std::string finish_epoch() {
    std::string summary;
    auto series = state_.history.series.begin();
    const auto record = [&](const std::vector<double>& sums) {
      for (size_t i = 0; i + 1 < sums.size(); ++i, ++series) {
        series->values.push_back(sums[i] / sums.back());
        summary +=
            fmt::format("{}{} {:#.4g}", summary.empty() ? "" : "  ", series->name, series->values.back());
      }
    };
    require_finite(state_.sums[0] / state_.sums.back(), "loss", ", in every batch");
    record(state_.sums);
    if (options_.validation.x.defined()) record(validate());
    series->values.push_back(optimizer_.lr());
    std::fill(state_.sums.begin(), state_.sums.end(), 0);
    state_.batch = 0;
    ++state_.epoch;
    if (options_.early_stopping.patience > 0 && has_improved()) {
      state_.history.best_epoch = state_.epoch;
      if (options_.early_stopping.restore_best) keep_weights();
    }
    if (options_.schedule != nullptr && !options_.schedule_each_batch) options_.schedule->step();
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

  void notify(Callback::Hook Callback::*hook) {
    FitRun run(*this);
    for (const Callback& callback : options_.callbacks) {
      if (callback.*hook) (callback.*hook)(run);
    }
  }

  const nn::Module& model_;
  optim::Optimizer& optimizer_;
  const Replicas replicas_ = thread_replicas;
  Dataset data_;
  FitOptions options_;
  FitState state_;
  Tensor train_rows_;  ///< Undefined means all.
  std::function<std::vector<Tensor>(const Tensor&, const Tensor&)> step_;
  Tensor loss_factor_ = ones({}, DType::f64);
  bool started_ = false;
  bool stop_asked_ = false;
};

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
}

History fit(const nn::Module& model, optim::Optimizer& optimizer, const Dataset& data,
            const FitOptions& options) {
  return detail::Fitter(model, optimizer, data, options).run();
}

}  // namespace spool
