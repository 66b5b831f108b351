#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/optim/schedules.hpp>

#include <algorithm>
#include <numbers>

#include "core/internal/context.hpp"
#include "core/internal/warn.hpp"
#include "nn/internal/state.hpp"
#include "nn/modules/option_checks.hpp"
#include "nn/optim/parameter_group.hpp"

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

double value_on_host(const Tensor& scalar) { return scalar.to(Device::cpu).item<double>(); }

/// The present rate, unless that is only the first rate of another schedule. Replays and loaded states change
/// nothing but tensors, so those are looked at too.
double base_rate(const ParameterGroup& group) {
  const double present = value_on_host(group.rate);
  const std::optional<ScheduleStart>& other = group.schedule_start;
  return other && other->rate_after == present && value_on_host(other->steps) == 0 ? other->rate_before
                                                                                   : present;
}

}  // namespace

Schedule::Schedule(Optimizer& optimizer, Formula formula, int64_t warmup_steps)
    : formula_(std::move(formula)), warmup_steps_(warmup_steps) {
  if (recording()) fail("Schedule", "cannot be made inside a compiled step; make it before compile()");
  if (!formula_) fail("Schedule", "got no formula");
  require_at_least("Schedule", "warmup_steps", warmup_steps, 0);
  const std::vector<ParameterGroup>& groups = optimizer.groups();
  std::vector<double> earlier_rates;
  for (const ParameterGroup& group : groups) {
    earlier_rates.push_back(value_on_host(group.rate));
    rates_.push_back(group.rate);
    initial_rates_.push_back(full({}, base_rate(group), DType::f64, group.rate.device()));
  }
  steps_ = zeros_like(rates_[0]);
  set_rates();
  for (size_t i = 0; i < groups.size(); ++i) {
    const ScheduleStart start{steps_, value_on_host(initial_rates_[i]), value_on_host(rates_[i])};
    groups[i].schedule_start = start;
    if (earlier_rates[i] < std::min(start.rate_before, start.rate_after)) {
      warn("Schedule",
           "the rate is now {:g}, not the {:g} at which an earlier schedule starts; make the one that runs "
           "first "
           "last, or use warmup_steps",
           start.rate_after, earlier_rates[i]);
    }
  }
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
