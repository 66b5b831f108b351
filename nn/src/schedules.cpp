#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/optim/schedules.hpp>

#include <numbers>

#include "core/src/context.hpp"
#include "nn/src/option_checks.hpp"
#include "nn/src/state.hpp"

namespace spool::optim {

using namespace detail;

namespace {

Schedule::Formula stepwise(const StepLROptions& options) {
  require_at_least("StepLR", "step_size", options.step_size, 1);
  require_non_negative("StepLR", "gamma", options.gamma);
  return [options](const Tensor& steps, const Tensor& initial) {
    return initial * pow(options.gamma, floor(steps / options.step_size));
  };
}

Schedule::Formula cosine(const CosineAnnealingLROptions& options) {
  require_at_least("CosineAnnealingLR", "T_max", options.T_max, 1);
  require_non_negative("CosineAnnealingLR", "eta_min", options.eta_min);
  return [options](const Tensor& steps, const Tensor& initial) {
    const Tensor angle = steps * (std::numbers::pi / static_cast<double>(options.T_max));
    return options.eta_min + (initial - options.eta_min) * ((1 + cos(angle)) * 0.5);
  };
}

Schedule::Formula straight(const LinearLROptions& options) {
  require_at_least("LinearLR", "total_iters", options.total_iters, 1);
  require_non_negative("LinearLR", "start_factor", options.start_factor);
  require_non_negative("LinearLR", "end_factor", options.end_factor);
  return [options](const Tensor& steps, const Tensor& initial) {
    return lerp(initial * options.start_factor, initial * options.end_factor,
                clamp_max(steps / options.total_iters, 1));
  };
}

}  // namespace

Schedule::Schedule(Optimizer& optimizer, Formula formula, int64_t warmup_steps)
    : formula_(std::move(formula)), warmup_steps_(warmup_steps) {
  if (recording()) fail("Schedule", "cannot be made inside a compiled step; make it before compile()");
  if (!formula_) fail("Schedule", "got no formula");
  require_at_least("Schedule", "warmup_steps", warmup_steps, 0);
  for (int64_t group = 0; group < optimizer.group_count(); ++group) {
    rates_.push_back(optimizer.rate(group));
    initial_rates_.push_back(rates_.back().clone());
  }
  steps_ = zeros_like(rates_[0]);
  set_rates();
}

void Schedule::set_rates() {
  const NoGrad no_grad;
  for (size_t group = 0; group < rates_.size(); ++group) {
    const Tensor& initial = initial_rates_[group];
    const Tensor steps = steps_.to(initial.device());
    Tensor rate = formula_(warmup_steps_ == 0 ? steps : clamp_min(steps - warmup_steps_, 0), initial);
    if (warmup_steps_ > 0)
      rate = where(steps < warmup_steps_, initial * (steps + 1) / (warmup_steps_ + 1), rate);
    rates_[group].copy_(rate.to(rates_[group].device()));
  }
}

void Schedule::step() {
  add_(steps_, 1);
  set_rates();
}

int64_t Schedule::steps() const { return steps_.to(Device::cpu).item<int64_t>(); }

StateDict Schedule::state_dict() const {
  StateDict state{{"last_epoch", steps_.detach()}};
  for (size_t group = 0; group < rates_.size(); ++group) {
    state[fmt::format("base_lrs.{}", group)] = initial_rates_[group].detach();
  }
  return state;
}

void Schedule::load_state_dict(const StateDict& state) {
  load_state("Schedule::load_state_dict", state_dict(), state);
  set_rates();
}

StepLR::StepLR(Optimizer& optimizer, const StepLROptions& options)
    : Schedule(optimizer, stepwise(options), options.warmup_steps) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingLROptions& options)
    : Schedule(optimizer, cosine(options), options.warmup_steps) {}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : Schedule(optimizer, straight(options)) {}

}  // namespace spool::optim
