// From each optimizer's options to the settings of its update.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>
#include <spool/optim/optimizers.hpp>

#include <cmath>
#include <limits>
#include <set>

#include "nn/modules/option_checks.hpp"
#include "nn/optim/parameter_group.hpp"

namespace spool::optim {

using namespace detail;

namespace {

double fraction(const char* who, const char* option, double value) {
  if (std::isnan(value) || value < 0 || value >= 1) fail(who, "{} must be in [0, 1), got {}", option, value);
  return value;
}

/// Denormals would slow each later step.
void decay_towards(const Tensor& average, const Tensor& value, double keep) {
  const Tensor next = lerp(average, value, 1 - keep);
  const double least = average.dtype() == DType::f32 ? double{std::numeric_limits<float>::min()}
                                                     : std::numeric_limits<double>::min();
  average.copy_(where(abs(next) < least, 0, next));
}

Rule amsgrad_rule(const UpdateAttrs& adam) {
  return [adam](const Update& update) {
    Tensor gradient = adam.maximize != 0 ? -update.gradient : update.gradient;
    if (adam.weight_decay != 0) gradient = add(gradient, update.parameter, adam.weight_decay);
    const Tensor& first = update.state("exp_avg");
    const Tensor& second = update.state("exp_avg_sq");
    const Tensor& largest = update.state("max_exp_avg_sq");
    decay_towards(first, gradient, adam.beta1);
    decay_towards(second, square(gradient), adam.beta2);
    largest.copy_(maximum(largest, second));
    const auto unbiased = [&](const Tensor& moment, double beta) {
      return moment / (1 - pow(beta, update.step)).to(moment.dtype());
    };
    const Tensor direction = unbiased(first, adam.beta1) / (sqrt(unbiased(largest, adam.beta2)) + adam.eps);
    return adam.decoupled_decay == 0 ? direction : add(direction, update.parameter, adam.decoupled_decay);
  };
}

template <class Options>
ParameterGroup adam_group(const char* who, const Options& options, double UpdateAttrs::*decay) {
  UpdateAttrs attrs{.rule = UpdateRule::adam,
                    .beta1 = fraction(who, "betas[0]", options.betas[0]),
                    .beta2 = fraction(who, "betas[1]", options.betas[1]),
                    .eps = require_non_negative(who, "eps", options.eps),
                    .maximize = options.maximize};
  attrs.*decay = require_non_negative(who, "weight_decay", options.weight_decay);
  if (options.amsgrad) {
    if (options.lazy) fail(who, "amsgrad cannot be lazy");
    return {.state_names = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}, .rule = amsgrad_rule(attrs)};
  }
  return {.attrs = attrs, .state_names = {"exp_avg", "exp_avg_sq"}, .keeps_sparse = options.lazy};
}

}  // namespace

SGD::SGD(const std::vector<Tensor>& parameters, const SGDOptions& options) : Optimizer("SGD") {
  add_param_group(parameters, options);
}

void SGD::add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options) {
  const UpdateAttrs attrs{.rule = options.momentum == 0 ? UpdateRule::sgd : UpdateRule::sgd_momentum,
                          .weight_decay = require_non_negative("SGD", "weight_decay", options.weight_decay),
                          .beta1 = require_non_negative("SGD", "momentum", options.momentum),
                          .dampening = require_non_negative("SGD", "dampening", options.dampening),
                          .maximize = options.maximize,
                          .nesterov = options.nesterov};
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("SGD", "nesterov needs a momentum and no dampening, got {} and {}", options.momentum,
         options.dampening);
  }
  ParameterGroup group{.attrs = attrs, .keeps_sparse = options.momentum == 0 && options.weight_decay == 0};
  if (options.momentum != 0) group.state_names = {"momentum_buffer"};
  add_group(parameters, options.lr, std::move(group));
}

Adam::Adam(const std::vector<Tensor>& parameters, const AdamOptions& options) : Optimizer("Adam") {
  add_param_group(parameters, options);
}

void Adam::add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options) {
  add_group(parameters, options.lr, adam_group("Adam", options, &UpdateAttrs::weight_decay));
}

AdamW::AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options) : Optimizer("AdamW") {
  add_param_group(parameters, options);
}

void AdamW::add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options) {
  add_group(parameters, options.lr, adam_group("AdamW", options, &UpdateAttrs::decoupled_decay));
}

RMSprop::RMSprop(const std::vector<Tensor>& parameters, const RMSpropOptions& options)
    : Optimizer("RMSprop") {
  add_param_group(parameters, options);
}

void RMSprop::add_param_group(const std::vector<Tensor>& parameters, const RMSpropOptions& options) {
  const UpdateAttrs attrs{
      .rule = UpdateRule::rmsprop,
      .weight_decay = require_non_negative("RMSprop", "weight_decay", options.weight_decay),
      .beta1 = require_non_negative("RMSprop", "momentum", options.momentum),
      .beta2 = fraction("RMSprop", "alpha", options.alpha),
      .eps = require_non_negative("RMSprop", "eps", options.eps),
      .maximize = options.maximize,
      .centered = options.centered};
  add_group(parameters, options.lr,
            {.attrs = attrs, .state_names = {"square_avg", "momentum_buffer", "grad_avg"}});
}

Adagrad::Adagrad(const std::vector<Tensor>& parameters, const AdagradOptions& options)
    : Optimizer("Adagrad") {
  add_param_group(parameters, options);
}

void Adagrad::add_param_group(const std::vector<Tensor>& parameters, const AdagradOptions& options) {
  const UpdateAttrs attrs{
      .rule = UpdateRule::adagrad,
      .weight_decay = require_non_negative("Adagrad", "weight_decay", options.weight_decay),
      .eps = require_non_negative("Adagrad", "eps", options.eps),
      .rate_decay = require_non_negative("Adagrad", "lr_decay", options.lr_decay),
      .maximize = options.maximize};
  add_group(parameters, options.lr,
            {.attrs = attrs,
             .state_names = {"sum"},
             .initial_state = require_non_negative("Adagrad", "initial_accumulator_value",
                                                   options.initial_accumulator_value),
             .keeps_sparse = options.weight_decay == 0});
}

Custom::Custom(const std::vector<Tensor>& parameters, const CustomOptions& options, Rule rule)
    : Optimizer("Custom") {
  add_param_group(parameters, options, std::move(rule));
}

void Custom::add_param_group(const std::vector<Tensor>& parameters, const CustomOptions& options, Rule rule) {
  if (!rule) fail("Custom", "got no rule");
  std::set<std::string> taken{"step"};
  for (const std::string& name : options.state) {
    if (!taken.insert(name).second) fail("Custom", "the name \"{}\" for state is taken", name);
  }
  add_group(parameters, options.lr, {.state_names = options.state, .rule = std::move(rule)});
}

}  // namespace spool::optim
