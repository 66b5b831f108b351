// Learning rates that change with the number of calls of step(). See docs/training.md.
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
  int64_t steps() const;

  /// "last_epoch", the count, and "base_lrs.0" and so on. Loading sets the optimizer's rates too.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  void set_rates();

  Formula formula_;
  int64_t warmup_steps_;
  Tensor steps_;
  std::vector<Tensor> initial_rates_;
  std::vector<Tensor> rates_;
};

struct StepLROptions {
  int64_t step_size = 0;  ///< Must be given.
  double gamma = 0.1;
  int64_t warmup_steps = 0;
};
/// Multiplies the rate by `gamma` every `step_size` steps.
class StepLR : public Schedule {
 public:
  StepLR(Optimizer& optimizer, const StepLROptions& options);
};

struct CosineAnnealingLROptions {
  int64_t T_max = 0;  ///< Must be given.
  double eta_min = 0;
  int64_t warmup_steps = 0;
};
/// Half a cosine down to `eta_min` in `T_max` steps. As in PyTorch, the rate rises again after that.
class CosineAnnealingLR : public Schedule {
 public:
  CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingLROptions& options);
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};
/// A factor on the rate that goes in a straight line, then stays: a warm-up, or a linear decay.
class LinearLR : public Schedule {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

}  // namespace spool::optim
