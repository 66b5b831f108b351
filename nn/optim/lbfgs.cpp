// Limited-memory BFGS, on all parameters as one vector.
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "nn/internal/state.hpp"
#include "nn/modules/option_checks.hpp"
#include "nn/optim/line_search.hpp"
#include "nn/optim/parameter_group.hpp"

namespace spool::detail {
namespace {

DType lbfgs_dtype(const Tensor& parameter) {
  return parameter.dtype() == DType::f64 ? DType::f64 : DType::f32;
}

/// One call of step(closure).
class LbfgsStep {
 public:
  LbfgsStep(const ParameterGroup& group, const std::function<Tensor()>& closure)
      : group_(group),
        options_(group.search_options),
        closure_(closure),
        dtype_(lbfgs_dtype(group.operands[0][0])) {
    for (const std::vector<Tensor>& operands : group.operands) {
      check_writable("LBFGS", operands[0], {});
      parameters_.push_back(operands[0]);
    }
    for (const auto& [name, values] : group.search_state) {
      if (values.dim() > 0 && name != "ro") convert_in_place(values, dtype_, parameters_[0].device());
    }
  }

  Tensor run() {
    LinePoint here = evaluate();
    if (!std::isfinite(here.loss) || largest(here.gradient) <= options_.tolerance_grad) return first_loss_;
    const double rate = number(group_.rate);
    for (int64_t iteration = 1; iteration <= options_.max_iter; ++iteration) {
      const bool is_first = number(add_(state("n_iter"), 1)) == 1;
      if (!is_first) remember(state("d") * number(state("t")), here.gradient - state("prev_flat_grad"));
      const Tensor direction = state("d").copy_(descent(here.gradient));
      state("prev_flat_grad").copy_(here.gradient);
      const double length = is_first ? std::min(1.0, 1 / number(sum(abs(here.gradient)))) * rate : rate;
      state("t").fill_(length);
      const LinePoint start{0, here.loss, inner(here.gradient, direction), here.gradient};
      if (!(start.slope <= -options_.tolerance_change)) break;
      here = advance(start, direction, length, iteration == options_.max_iter);
      state("t").fill_(here.length);
      if (evaluations_ >= options_.max_eval || largest(here.gradient) <= options_.tolerance_grad ||
          largest(direction) * here.length <= options_.tolerance_change ||
          std::abs(here.loss - start.loss) < options_.tolerance_change) {
        break;
      }
    }
    return first_loss_;
  }

 private:
  static double number(const Tensor& x) { return x.to(Device::cpu).item<double>(); }
  static double inner(const Tensor& a, const Tensor& b) { return number(sum(a * b)); }
  static double largest(const Tensor& x) { return number(max(abs(x))); }
  const Tensor& state(const char* name) const { return group_.search_state.at(name); }

  Tensor joined(bool gradients) const {
    std::vector<Tensor> parts;
    parts.reserve(parameters_.size());
    for (const Tensor& parameter : parameters_) {
      const Tensor part = !gradients                   ? parameter
                          : parameter.grad().defined() ? parameter.grad()
                                                       : zeros_like(parameter);
      parts.push_back(reshape(part.is_sparse() ? part.to_dense() : part, {parameter.numel()}).to(dtype_));
    }
    return cat(parts).clone();
  }

  void move_to(const Tensor& position) const {
    int64_t begin = 0;
    for (const Tensor& parameter : parameters_) {
      parameter.copy_(reshape(slice(position, 0, begin, begin + parameter.numel()), parameter.shape()));
      begin += parameter.numel();
    }
  }

  LinePoint evaluate() {
    const Tensor loss = closure_();
    if (!loss.defined() || loss.numel() != 1)
      fail("LBFGS", "the closure must return the loss, as one number");
    if (std::ranges::none_of(parameters_, [](const Tensor& parameter) { return parameter.grad().defined(); }))
      fail("LBFGS", "the closure left no gradient; call backward() in it");
    if (evaluations_++ == 0) first_loss_ = loss;
    const double value = number(loss);
    return {0, std::isnan(value) ? HUGE_VAL : value, 0, joined(true)};
  }

  /// If the closure throws, the parameters are as they were.
  LinePoint advance(const LinePoint& start, const Tensor& direction, double length, bool is_last) {
    const Tensor origin = joined(false);
    const auto probe = [&](double along) {
      move_to(add(origin, direction, along));
      const LinePoint found = evaluate();
      return LinePoint{along, found.loss, inner(found.gradient, direction), found.gradient};
    };
    LinePoint end{length, start.loss, start.slope, start.gradient};
    try {
      if (options_.line_search_fn == optim::LineSearch::strong_wolfe) {
        end = strong_wolfe(probe, start, length, largest(direction), options_.max_eval - evaluations_);
      } else if (!is_last) {
        end = probe(length);
      }
    } catch (...) {
      move_to(origin);
      throw;
    }
    move_to(add(origin, direction, end.length));
    return end;
  }

  /// Keeps a step and the change of the gradient over it, in place of the oldest, if the loss curves upwards.
  void remember(const Tensor& step, const Tensor& change) const {
    const double curvature = inner(step, change);
    if (!(curvature > 1e-10)) return;
    const int64_t row = row_of(state("pairs").item<int64_t>());
    select(state("old_stps"), 0, row).copy_(step);
    select(state("old_dirs"), 0, row).copy_(change);
    select(state("ro"), 0, row).fill_(1 / curvature);
    state("H_diag").fill_(curvature / inner(change, change));
    add_(state("pairs"), 1);
  }

  int64_t row_of(int64_t pair) const { return pair % options_.history_size; }

  /// Minus the gradient, times the inverse Hessian that the pairs stand for.
  Tensor descent(const Tensor& gradient) const {
    const auto end = state("pairs").item<int64_t>();
    const int64_t begin = std::max<int64_t>(end - options_.history_size, 0);
    const std::vector<Tensor> steps = unbind(state("old_stps"));
    const std::vector<Tensor> changes = unbind(state("old_dirs"));
    const std::vector<double> scales = state("ro").to_vector<double>();
    std::vector<double> weights(scales.size());
    Tensor direction = -gradient;
    for (int64_t pair = end - 1; pair >= begin; --pair) {
      const auto row = static_cast<size_t>(row_of(pair));
      weights[row] = inner(steps[row], direction) * scales[row];
      sub_(direction, changes[row], weights[row]);
    }
    mul_(direction, number(state("H_diag")));
    for (int64_t pair = begin; pair < end; ++pair) {
      const auto row = static_cast<size_t>(row_of(pair));
      add_(direction, steps[row], weights[row] - inner(changes[row], direction) * scales[row]);
    }
    return direction;
  }

  const ParameterGroup& group_;
  const optim::LBFGSOptions& options_;
  const std::function<Tensor()>& closure_;
  DType dtype_;
  std::vector<Tensor> parameters_;
  Tensor first_loss_;
  int64_t evaluations_ = 0;
};

Tensor lbfgs_step(const ParameterGroup& group, const std::function<Tensor()>& closure) {
  if (recording())
    fail("LBFGS", "reads values, so it cannot be part of a compiled step; compile its closure");
  const NoGrad no_grad;
  group.schedule_start.reset();
  return LbfgsStep(group, closure).run();
}

}  // namespace
}  // namespace spool::detail

spool::optim::LBFGS::LBFGS(const std::vector<Tensor>& parameters, const LBFGSOptions& options)
    : Optimizer("LBFGS") {
  using namespace detail;
  require_at_least("LBFGS", "max_iter", options.max_iter, 1);
  require_at_least("LBFGS", "max_eval", options.max_eval, 0);
  require_non_negative("LBFGS", "tolerance_grad", options.tolerance_grad);
  require_non_negative("LBFGS", "tolerance_change", options.tolerance_change);
  const int64_t pairs = require_at_least("LBFGS", "history_size", options.history_size, 1);
  if (parameters.empty()) fail("LBFGS", "got no parameters");
  int64_t size = 0;
  for (const Tensor& parameter : parameters) size += parameter.numel();
  const auto array = [&](const Shape& shape) {
    return zeros(shape, lbfgs_dtype(parameters[0]), parameters[0].device());
  };
  ParameterGroup group{.rule = [](const Update&) -> Tensor {
                         fail("LBFGS", "needs step(closure), to find the loss at other points");
                       },
                       .search = lbfgs_step,
                       .search_options = options,
                       .search_state = {{"d", array({size})},
                                        {"prev_flat_grad", array({size})},
                                        {"old_stps", array({pairs, size})},
                                        {"old_dirs", array({pairs, size})},
                                        {"ro", zeros({pairs}, DType::f64)},
                                        {"H_diag", ones({}, DType::f64)},
                                        {"t", zeros({}, DType::f64)},
                                        {"pairs", zeros({}, DType::i64)},
                                        {"n_iter", zeros({}, DType::i64)}}};
  if (options.max_eval == 0) group.search_options.max_eval = options.max_iter + options.max_iter / 4;
  add_group(parameters, options.lr, std::move(group));
}
