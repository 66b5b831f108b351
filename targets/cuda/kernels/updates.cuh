// The optimizers' updates. One thread first advances the clock, which the others could not do without a race.
#pragma once
#include "ops/internal/updates.hpp"
#include "targets/cuda/kernels/elements.cuh"

namespace spool::detail::gpu {
namespace {

using UpdateStep = formulas::update_step_f32;

const UpdateStep* begin_update(Job& job) {
  const auto& attrs = job.call.attrs.as<UpdateAttrs>();
  const formulas::update_settings settings{attrs.weight_decay, attrs.decoupled_decay, attrs.beta1,
                                           attrs.beta2,        attrs.dampening,       attrs.eps,
                                           attrs.rate_decay,   attrs.maximize != 0,   attrs.nesterov != 0};
  const UpdateRule rule = attrs.rule;
  const size_t updated = job.call.op.updates;
  double* clock = traits_of(rule).clock_size > 0 ? job.out<double>(updated - 1) : nullptr;
  const double* rate = job.in<double>(updated + 1);
  UpdateStep* step = job.scratch<UpdateStep>(1);
  for_each(job, 1, [=] SPOOL_DEVICE(int64_t /*only*/) {
    using namespace formulas;
    switch (rule) {
      case UpdateRule::sgd:
      case UpdateRule::rmsprop: *step = begin_update_f32(&settings, *rate); break;
      case UpdateRule::sgd_momentum: *step = begin_sgd_momentum_f32(&settings, *rate, clock); break;
      case UpdateRule::adam: *step = begin_adam_f32(&settings, *rate, clock); break;
      case UpdateRule::adagrad: *step = begin_adagrad_f32(&settings, *rate, clock); break;
    }
  });
  return step;
}

/// A parameter and its state.
struct Updated {
  explicit Updated(const Job& job)
      : rule(job.call.attrs.as<UpdateAttrs>().rule), parameter(job.out<float>(0)) {
    for (int array = 0; array < traits_of(rule).state_arrays; ++array) {
      if (uses_state_array(job.call.attrs.as<UpdateAttrs>(), array))
        state[array] = job.out<float>(1 + static_cast<size_t>(array));
    }
  }

  SPOOL_DEVICE void apply(const UpdateStep step, float gradient, int64_t i) const {
    using namespace formulas;
    const auto optional = [i](float* array) { return array != nullptr ? array + i : nullptr; };
    switch (rule) {
      case UpdateRule::sgd: return sgd_f32(&step, gradient, parameter + i);
      case UpdateRule::sgd_momentum: return sgd_momentum_f32(&step, gradient, parameter + i, state[0] + i);
      case UpdateRule::adam: return adam_f32(&step, gradient, parameter + i, state[0] + i, state[1] + i);
      case UpdateRule::adagrad: return adagrad_f32(&step, gradient, parameter + i, state[0] + i);
      case UpdateRule::rmsprop:
        return rmsprop_f32(&step, gradient, parameter + i, state[0] + i, optional(state[1]),
                           optional(state[2]));
    }
  }

  UpdateRule rule;
  float* parameter;
  float* state[kernels::max_state_arrays] = {};
};

void run_dense_update(Job& job) {
  const Updated updated(job);
  const float* gradient = job.in<float>(job.call.op.updates);
  const UpdateStep* step = begin_update(job);
  for_each(job, job.call.in(0).numel, [=] SPOOL_DEVICE(int64_t i) { updated.apply(*step, gradient[i], i); });
}

void run_sliced_update(Job& job) {
  const Updated updated(job);
  const size_t first = job.call.op.updates;
  const float* gradient = job.in<float>(first);
  const int64_t* indices = job.in<int64_t>(first + 2);
  const int64_t* count = job.in<int64_t>(first + 3);
  const Lines lines(job.call.in(0).shape, job.call.attrs.as<UpdateAttrs>().dim);
  const UpdateStep* step = begin_update(job);
  for_each(job, job.call.in(first).numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t slice = i / lines.count;
    if (slice < *count) updated.apply(*step, gradient[i], lines.at(i % lines.count, indices[slice]));
  });
}

constexpr KernelRow update_kernels[] = {
    {&sgd_op, run_dense_update},          {&sgd_momentum_op, run_dense_update},
    {&adam_op, run_dense_update},         {&adagrad_op, run_dense_update},
    {&rmsprop_op, run_dense_update},      {&sliced_sgd_op, run_sliced_update},
    {&sliced_adam_op, run_sliced_update}, {&sliced_adagrad_op, run_sliced_update}};

}  // namespace
}  // namespace spool::detail::gpu
