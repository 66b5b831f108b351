#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/views.hpp>
#include <spool/optim/schedules.hpp>

#include <algorithm>
#include <limits>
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

Schedule::Formula one_cycle(const OneCycleLROptions& options) {
  constexpr const char* who = "OneCycleLR";
  const auto total = static_cast<double>(require_at_least(who, "total_steps", options.total_steps, 1));
  const double rising = require_probability(who, "pct_start", options.pct_start) * total;
  for (const auto& [name, value] : {std::pair{"max_lr", options.max_lr},
                                    {"div_factor", options.div_factor},
                                    {"final_div_factor", options.final_div_factor}}) {
    if (require_non_negative(who, name, value) == 0) fail(who, "{} must be above 0", name);
  }
  struct Corner {
    double step, rate;
  };
  const double first = options.max_lr / options.div_factor;
  std::vector<Corner> corners{{0, first}, {rising - 1, options.max_lr}};
  if (options.three_phase) corners.push_back({2 * rising - 2, first});
  corners.push_back({total - 1, first / options.final_div_factor});
  return [corners, strategy = options.anneal_strategy](const Tensor& steps, const Tensor& /*initial*/) {
    Tensor rate = full_like(steps, corners.back().rate);
    for (size_t i = corners.size() - 1; i > 0; --i) {
      const Corner from = corners[i - 1], to = corners[i];
      if (to.step <= from.step) continue;
      Tensor part = (steps - from.step) / (to.step - from.step);
      if (strategy == AnnealStrategy::cos) part = (1 - cos(part * std::numbers::pi)) * 0.5;
      rate = where(steps <= to.step, from.rate + (to.rate - from.rate) * part, rate);
    }
    return rate;
  };
}

Schedule::Formula level(const ReduceLROnPlateauOptions& options) {
  constexpr const char* who = "ReduceLROnPlateau";
  if (require_non_negative(who, "factor", options.factor) >= 1)
    fail(who, "factor must be below 1, got {}", options.factor);
  require_at_least(who, "patience", options.patience, 0);
  require_at_least(who, "cooldown", options.cooldown, 0);
  require_non_negative(who, "threshold", options.threshold);
  require_non_negative(who, "min_lr", options.min_lr);
  require_non_negative(who, "eps", options.eps);
  if (options.monitor.empty()) fail(who, "monitor must name a series");
  if (options.monitor.ends_with("accuracy") && options.mode == PlateauMode::min)
    fail(who, "would look for the lowest {}; set .mode = PlateauMode::max", options.monitor);
  return [](const Tensor& /*steps*/, const Tensor& initial) { return initial; };
}

/// Counts a score, and gives whether the patience has run out.
Tensor is_on_plateau(const ReduceLROnPlateauOptions& options, const StateDict& state, const Tensor& score) {
  const Tensor& best = state.at("best");
  const Tensor& bad = state.at("num_bad_epochs");
  const Tensor& cooling = state.at("cooldown_counter");
  const double gain = options.mode == PlateauMode::max ? options.threshold : -options.threshold;
  const Tensor bar = options.threshold_mode == ThresholdMode::rel ? best * (1 + gain) : best + gain;
  const Tensor is_better = options.mode == PlateauMode::max ? score > bar : score < bar;
  const Tensor waited = where(is_better | (cooling > 0), 0, bad + 1);
  Tensor is_out = waited > options.patience;
  best.copy_(where(is_better, score, best));
  cooling.copy_(where(is_out, options.cooldown, clamp_min(cooling - 1, 0)));
  bad.copy_(where(is_out, 0, waited));
  return is_out;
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
      doubt_ = fmt::format(
          "the rate began at {:g}, not the {:g} at which an earlier schedule starts; make the one that runs "
          "first last, or use SequentialLR",
          start.rate_after, earlier_rates[i]);
    }
  }
}

Tensor Schedule::rate_at(const Tensor& steps, const Tensor& initial) const {
  if (warmup_steps_ == 0) return formula_(steps, initial);
  const Tensor rate = formula_(clamp_min(steps - warmup_steps_, 0), initial);
  return where(steps < warmup_steps_, initial * (steps + 1) / (warmup_steps_ + 1), rate);
}

void Schedule::set_rates() {
  const NoGrad no_grad;
  for (size_t group = 0; group < rates_.size(); ++group) {
    const Tensor& initial = initial_rates_[group];
    rates_[group].copy_(rate_at(steps_.to(initial.device()), initial).to(rates_[group].device()));
  }
}

void Schedule::step() {
  if (watch_) fail("ReduceLROnPlateau", "needs step(score)");
  if (!doubt_.empty()) warn("Schedule", "{}", std::exchange(doubt_, {}));
  add_(steps_, 1);
  set_rates();
}

void Schedule::step(double score) { step(full({}, score, DType::f64)); }

void Schedule::step(const Tensor& score) {
  if (!watch_) fail("Schedule", "only ReduceLROnPlateau takes a score; call step()");
  if (score.numel() != 1)
    fail("ReduceLROnPlateau", "the score must have one element, got shape {}", score.shape());
  const NoGrad no_grad;
  watch_(reshape(score, {}).to(DType::f64).to(steps_.device()));
  add_(steps_, 1);
  set_rates();
}

int64_t Schedule::steps() const { return steps_.to(Device::cpu).item<int64_t>(); }

StateDict Schedule::state_dict() const {
  StateDict state{{"last_epoch", steps_.detach()}};
  for (const auto& [name, values] : watch_state_) state[name] = values.detach();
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

OneCycleLR::OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options)
    : Schedule(optimizer, one_cycle(options)) {}

Schedule::Formula SequentialLR::joined(const Optimizer& optimizer, const std::vector<Schedule>& schedules,
                                       const std::vector<int64_t>& milestones) {
  constexpr const char* who = "SequentialLR";
  if (milestones.size() + 1 != schedules.size())
    fail(who, "needs one milestone less than schedules, got {} and {}", milestones.size(), schedules.size());
  for (size_t i = 0; i < milestones.size(); ++i)
    require_at_least(who, "a milestone", milestones[i], i == 0 ? 0 : milestones[i - 1]);
  for (const Schedule& part : schedules) {
    if (part.watch_) fail(who, "cannot hold a ReduceLROnPlateau");
    if (!part.rates_[0].is_same(optimizer.rate(0))) fail(who, "a schedule belongs to another optimizer");
  }
  return [schedules, milestones](const Tensor& steps, const Tensor& initial) {
    Tensor rate = schedules[0].rate_at(steps, initial);
    for (size_t i = 0; i < milestones.size(); ++i) {
      const Tensor since = steps - milestones[i];
      rate = where(since >= 0, schedules[i + 1].rate_at(clamp_min(since, 0), initial), rate);
    }
    return rate;
  };
}

SequentialLR::SequentialLR(Optimizer& optimizer, const std::vector<Schedule>& schedules,
                           const std::vector<int64_t>& milestones)
    : Schedule(optimizer, joined(optimizer, schedules, milestones)) {
  doubt_.clear();
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : Schedule(optimizer, level(options)) {
  monitor_ = options.monitor;
  // Finite, since a checkpoint takes an infinity for a sign of spoiled state.
  const double worst = std::numeric_limits<double>::max() / 4;
  watch_state_ = {{"best", full_like(steps_, options.mode == PlateauMode::max ? -worst : worst)},
                  {"num_bad_epochs", zeros_like(steps_)},
                  {"cooldown_counter", zeros_like(steps_)}};
  watch_ = [options, state = watch_state_, rates = rates_, next_rates = initial_rates_](const Tensor& score) {
    const Tensor is_out = is_on_plateau(options, state, score);
    for (size_t group = 0; group < rates.size(); ++group) {
      const Tensor rate = rates[group].to(score.device());
      const Tensor lower = clamp_min(rate * options.factor, options.min_lr);
      next_rates[group].copy_(
          where(is_out & (rate - lower > options.eps), lower, rate).to(next_rates[group].device()));
    }
  };
}

}  // namespace spool::optim
