#include "ops/conv/choose.hpp"

#include <limits>

#include "core/internal/dtypes.hpp"
#include "ops/conv/gradient_shares.hpp"
#include "ops/conv/kernels/lane_conv.hpp"
#include "ops/internal/conv/block_worker.hpp"

namespace spool::detail {
namespace {

template <class T>
void correlate(const Correlation& problem, const Blocking& blocking, const kernels::ConvKernels<T>& kernels,
               int workers, const Epilogue& epilogue, const Buffers& buffers) {
  parallel_for(workers, blocking.count(problem), [&](int64_t begin, int64_t end, int worker) {
    BlockWorker<T> blocks(problem, blocking, kernels, buffers.scratch, worker);
    for (int64_t i = begin; i < end; ++i) {
      blocks.apply_filters(blocking.at(problem, i), buffers.in<T>(0), buffers.in<T>(1), buffers.in<T>(2),
                           epilogue, buffers.out<T>());
    }
  });
}

void choose_packed(const Correlation& problem, DType dtype, const Epilogue& epilogue, Kernel& kernel) {
  const int workers = problem.workers();
  visit_floating(dtype, [&]<class T>(T) {
    const auto* kernels = &kernels::conv_kernels(T{});
    const Blocking blocking(problem, sizeof(T), kernels->lanes, false);
    kernel.scratch_bytes = workers * blocking.scratch_bytes();
    kernel.set(
        [=](const Buffers& buffers) { correlate(problem, blocking, *kernels, workers, epilogue, buffers); });
  });
}

// With a stride, each phase of the image is a convolution of its own with some of the taps, so no product is
// spent on the zeros between the result's values.
void choose_packed_input_grad(const Correlation& forward, DType dtype, Kernel& kernel) {
  const int64_t row_phases = std::min(forward.rows.stride, forward.rows.in_size);
  const int64_t column_phases = std::min(forward.columns.stride, forward.columns.in_size);
  Correlation largest = forward.transposed(0, 0);
  for (int64_t phase = 1; phase < std::max(row_phases, column_phases); ++phase) {
    const Correlation part = forward.transposed(phase % row_phases, phase % column_phases);
    largest.rows.taps = std::max(largest.rows.taps, part.rows.taps);
    largest.columns.taps = std::max(largest.columns.taps, part.columns.taps);
  }
  const int workers = largest.workers();
  visit_floating(dtype, [&]<class T>(T) {
    const auto* kernels = &kernels::conv_kernels(T{});
    const Blocking blocking(largest, sizeof(T), kernels->lanes, false);
    kernel.scratch_bytes = workers * blocking.scratch_bytes();
    kernel.set([=](const Buffers& buffers) {
      for (int64_t row = 0; row < row_phases; ++row) {
        for (int64_t column = 0; column < column_phases; ++column) {
          correlate(forward.transposed(row, column), blocking, *kernels, workers, {}, buffers);
        }
      }
    });
  });
}

void choose_packed_weight_grad(const Correlation& problem, DType dtype, Kernel& kernel) {
  const int workers = problem.workers();
  visit_floating(dtype, [&]<class T>(T) {
    const auto* kernels = &kernels::conv_kernels(T{});
    const Blocking blocking(problem, sizeof(T), kernels->lanes, true);
    if (blocking.count(problem) == 1) {
      // There is no batch to share, so threads split the channels.
      kernel.scratch_bytes = workers * blocking.scratch_bytes();
      return kernel.set([=](const Buffers& buffers) {
        std::fill_n(buffers.out<T>(), problem.groups * problem.weights_per_group, T{0});
        parallel_for(workers, divide_up(problem.channels, blocking.channels),
                     [&](int64_t begin, int64_t end, int worker) {
                       BlockWorker<T>(problem, blocking, *kernels, buffers.scratch, worker)
                           .add_to_filters(blocking.at(problem, 0), buffers.in<T>(0), buffers.in<T>(1),
                                           buffers.out<T>(), {begin, end - begin});
                     });
      });
    }
    const GradientShares<T> shares(blocking.count(problem), problem.groups * problem.weights_per_group,
                                   workers * blocking.scratch_bytes());
    kernel.scratch_bytes = shares.scratch_end();
    kernel.set([=](const Buffers& buffers) {
      const T* total = shares.sum(workers, buffers.scratch, [&](int worker) {
        BlockWorker<T> blocks(problem, blocking, *kernels, buffers.scratch, worker);
        return [&, blocks](int64_t i, T* sum) mutable {
          blocks.add_to_filters(blocking.at(problem, i), buffers.in<T>(0), buffers.in<T>(1), sum);
        };
      });
      std::copy_n(total, shares.elements(), buffers.out<T>());
    });
  });
}

/// Winograd's method spreads an infinity over its patch, as NaN. So the windows then do the job again.
void choose_tiled(const ConvJob& job, const ConvChoice& choice, const Epilogue& epilogue, Kernel& kernel) {
  const TilePlan plan(job, choice.method == ConvMethod::winograd, workers_for(choice.cost / 5));
  kernel.scratch_bytes = plan.scratch_bytes();
  if (plan.winograd)
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, TilePlan(job, false, plan.workers).scratch_bytes());
  kernel.set([job, plan, epilogue](const Buffers& buffers) {
    if (!plan.run(buffers, epilogue)) TilePlan(job, false, plan.workers).run(buffers, epilogue);
  });
}

int64_t packed_cost(const ConvJob& job) {
  const Correlation& problem = job.forward;
  const CorrelationAxis &rows = problem.rows, &columns = problem.columns;
  const int64_t lanes = conv_lanes(), images = problem.batch * problem.groups;
  const int64_t read = job.pass == ConvPass::input_grad ? problem.filters : problem.channels;
  const int64_t copied_rows = images * rows.positions *
                              (read * columns.taps * rows.stride + problem.channels + problem.filters - read);
  const int64_t spread = job.spreads() ? images * problem.channels * rows.in_size * columns.in_size : 0;
  // The widest vectors wait for their loads. A weight's gradient ends each run with a sum across lanes.
  return problem.multiply_adds() / lanes * (lanes > 8 ? 24 : 17) / 16 +
         copied_rows * (5 + 5 * columns.positions / lanes) + 3 * spread +
         problem.groups * problem.weights_per_group * (job.pass == ConvPass::weight_grad ? 8 : 1);
}

int64_t depthwise_cost(const ConvJob& job) {
  const CorrelationAxis &rows = job.forward.rows, &columns = job.forward.columns;
  return divide_up(job.forward.batch * job.forward.groups, conv_lanes()) *
         (rows.in_size * columns.in_size * moving_cost(job.image_in_lanes) +
          rows.positions * columns.positions * (moving_cost(job.result_in_lanes) + 2 * job.forward.terms()));
}

}  // namespace

ConvJob conv_job(ConvPass pass, const ConvAttrs& attrs, const Call& call) {
  const Operand& image = pass == ConvPass::input_grad ? call.out() : call.in(0);
  const Operand& result =
      pass == ConvPass::forward ? call.out() : call.in(pass == ConvPass::weight_grad ? 1 : 0);
  return {Correlation::forward(attrs, image.shape[0], image.shape[1], result.shape[1]), pass};
}

int64_t conv_lanes() { return kernels::lane_kernels().lanes; }

bool may_be_in_lanes(const ConvJob& job, bool image) {
  const Correlation& problem = job.forward;
  const int64_t channels = suits_depthwise(job) ? problem.groups : image ? problem.channels : problem.filters;
  return channels % conv_lanes() == 0 && TilePlan::suits(job);
}

ConvChoice fastest_method(const ConvJob& job) {
  if (suits_depthwise(job)) return {ConvMethod::depthwise, depthwise_cost(job)};
  const bool in_lanes = job.image_in_lanes || job.result_in_lanes;
  ConvChoice best{ConvMethod::packed, in_lanes ? std::numeric_limits<int64_t>::max() : packed_cost(job)};
  if (!TilePlan::suits(job) || (forced_conv_method == ConvMethod::packed && !in_lanes)) return best;
  for (const ConvMethod method : {ConvMethod::tiled, ConvMethod::winograd}) {
    const bool winograd = method == ConvMethod::winograd;
    if (winograd && (!TilePlan::suits_winograd(job) || forced_conv_method.value_or(method) != method)) break;
    const int64_t cost = TilePlan(job, winograd, 1).cost();
    if (cost < best.cost || forced_conv_method == method) best = {method, cost};
  }
  return best;
}

void choose_conv_job(const ConvJob& job, DType dtype, const Epilogue& epilogue, Kernel& kernel) {
  kernel.multiply_adds = job.forward.multiply_adds();
  const ConvChoice choice = dtype == DType::f32 ? fastest_method(job) : ConvChoice{ConvMethod::packed, 0};
  if (choice.method == ConvMethod::depthwise) return choose_depthwise(job, epilogue, kernel);
  if (choice.method != ConvMethod::packed) return choose_tiled(job, choice, epilogue, kernel);
  if (job.pass == ConvPass::forward) return choose_packed(job.forward, dtype, epilogue, kernel);
  (job.pass == ConvPass::input_grad ? choose_packed_input_grad : choose_packed_weight_grad)(job.forward,
                                                                                            dtype, kernel);
}

}  // namespace spool::detail
