// Learning rates that change with the number of calls of step(). See docs/reference/modules.md.
#pragma once
#include <spool/optim/optimizers.hpp>

#include <functional>

namespace spool::optim {

/// Sets the rate of each group that the optimizer has now, from the rate that it has now and a count of
/// steps. It overwrites what set_lr() or another schedule gave. Copies share their count. Schedules that are
/// made with no step or set_lr() between them all start from the same rate.
class Schedule {
 public:
  /// Gives a rate from two f64 scalars, by ops alone.
  using Formula = std::function<Tensor(const Tensor& steps, const Tensor& initial_lr)>;

  /// Sets the rates for step 0. Over the first `warmup_steps` they rise in equal parts towards the initial
  /// rate, and the formula's count starts after those.
  Schedule(Optimizer& optimizer, Formula formula, int64_t warmup_steps = 0);

  /// Call it after the optimizer's step(), or once an epoch; inside a compiled step or outside.
  void step();
  /// In its place, for a schedule that watches a score.
  void step(double score);
  void step(const Tensor& score);
  /// How often step() was called.
  int64_t steps() const;
  /// The series of fit()'s history that it watches; empty if it watches no score.
  const std::string& monitor() const { return monitor_; }

  /// "last_epoch", the count, and "base_lrs.0" and so on. Loading sets the optimizer's rates too.
  StateDict state_dict() const;
  /// Goes on from where state_dict() was taken.
  void load_state_dict(const StateDict& state);

 private:
  friend class SequentialLR;
  friend class ReduceLROnPlateau;
  Tensor rate_at(const Tensor& steps, const Tensor& initial) const;
  void set_rates();

  Formula formula_;
  int64_t warmup_steps_;
  Tensor steps_;
  std::vector<Tensor> initial_rates_;
  std::vector<Tensor> rates_;
  std::string doubt_;  ///< A warning for the first step(), which a part of a SequentialLR never has.
  // What ReduceLROnPlateau adds is here, since a schedule is copied as a Schedule.
  std::string monitor_;
  std::function<void(const Tensor& score)> watch_;
  StateDict watch_state_;
};

/// The options of StepLR.
struct StepLROptions {
  int64_t step_size = 0;     ///< Must be given.
  double gamma = 0.1;        ///< The factor of each fall.
  int64_t warmup_steps = 0;  ///< The rate first rises in a line for this many steps.
};
/// Multiplies the rate by `gamma` every `step_size` steps.
class StepLR : public Schedule {
 public:
  StepLR(Optimizer& optimizer, const StepLROptions& options);
};

/// The options of CosineAnnealingLR.
struct CosineAnnealingLROptions {
  int64_t T_max = 0;         ///< Must be given.
  double eta_min = 0;        ///< The rate at T_max.
  int64_t warmup_steps = 0;  ///< The rate first rises in a line for this many steps.
};
/// Half a cosine down to `eta_min` in `T_max` steps. As in PyTorch, the rate rises again after that.
class CosineAnnealingLR : public Schedule {
 public:
  CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingLROptions& options);
};

/// The options of LinearLR.
struct LinearLROptions {
  double start_factor = 1.0 / 3;  ///< The first rate, as a share of lr.
  double end_factor = 1;          ///< The last one.
  int64_t total_iters = 5;        ///< The steps between them.
};
/// A factor on the rate that goes in a straight line, then stays: a warm-up, or a linear decay.
class LinearLR : public Schedule {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

/// The curve between two rates.
enum class AnnealStrategy { cos, linear };
/// The options of OneCycleLR.
struct OneCycleLROptions {
  double max_lr = 0;                                     ///< Must be given.
  int64_t total_steps = 0;                               ///< Must be given.
  double pct_start = 0.3;                                ///< The share of the steps in which the rate rises.
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;  ///< The curve of each phase.
  double div_factor = 25;                                ///< max_lr over the first rate.
  double final_div_factor = 1e4;                         ///< The first rate over the last.
  bool three_phase = false;  ///< Fall back to the first rate before going far down.
};
/// From `max_lr / div_factor` up to `max_lr`, and down to the first rate over `final_div_factor`, where it
/// stays. The momentum does not move, as with PyTorch's `cycle_momentum=False`.
class OneCycleLR : public Schedule {
 public:
  OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options);
};

/// At each milestone the next schedule takes over, with a count that starts from 0. Step only the whole.
class SequentialLR : public Schedule {
 public:
  SequentialLR(Optimizer& optimizer, const std::vector<Schedule>& schedules,
               const std::vector<int64_t>& milestones);

 private:
  static Formula joined(const Optimizer& optimizer, const std::vector<Schedule>& schedules,
                        const std::vector<int64_t>& milestones);
};

/// Whether the score should fall or rise.
enum class PlateauMode { min, max };
/// Whether the threshold is absolute, or relative to the best score.
enum class ThresholdMode { rel, abs };
/// The options of ReduceLROnPlateau.
struct ReduceLROnPlateauOptions {
  PlateauMode mode = PlateauMode::min;                ///< Which way is better.
  double factor = 0.1;                                ///< Multiplies the rate at each stall.
  int64_t patience = 10;                              ///< How many scores without a gain are let pass.
  double threshold = 1e-4;                            ///< The least gain that counts.
  ThresholdMode threshold_mode = ThresholdMode::rel;  ///< How that is measured.
  int64_t cooldown = 0;                               ///< How many scores after a fall do not count.
  double min_lr = 0;                                  ///< The rate falls no further.
  double eps = 1e-8;                                  ///< A smaller change of the rate is not made.
  std::string monitor = "val_loss";                   ///< What fit() gives it.
};
/// Multiplies the present rate by `factor` after more than `patience` calls of step(score) without a gain.
class ReduceLROnPlateau : public Schedule {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});
};

}  // namespace spool::optim
