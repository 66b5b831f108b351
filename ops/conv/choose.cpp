#include "ops/conv/choose.hpp"

#include "core/internal/dtypes.hpp"
#include "ops/conv/gradient_shares.hpp"
#include "ops/internal/conv/block_worker.hpp"

namespace spool::detail {
namespace {

Correlation correlation_of(const Call& call, const Operand& image, const Operand& result) {
  return Correlation::forward(call.attrs.as<ConvAttrs>(), image.shape[0], image.shape[1], result.shape[1]);
}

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

}  // namespace

void choose_conv(const Call& call, Kernel& kernel) { choose_conv_then(call, {}, kernel); }

void choose_conv_then(const Call& call, const Epilogue& epilogue, Kernel& kernel) {
  const Correlation problem = correlation_of(call, call.in(0), call.out());
  kernel.multiply_adds = problem.multiply_adds();
  if (suits_depthwise(problem, call.out().dtype)) return choose_depthwise(problem, epilogue, kernel);
  const int workers = problem.workers();
  visit_floating(call.out().dtype, [&]<class T>(T) {
    const auto* kernels = &kernels::conv_kernels(T{});
    const Blocking blocking(problem, sizeof(T), kernels->lanes, false);
    kernel.scratch_bytes = workers * blocking.scratch_bytes();
    kernel.set(
        [=](const Buffers& buffers) { correlate(problem, blocking, *kernels, workers, epilogue, buffers); });
  });
}

// With a stride, each phase of the image is a convolution of its own with some of the taps, so no product is
// spent on the zeros between the result's values.
void choose_conv_input_grad(const Call& call, Kernel& kernel) {
  const Correlation forward = correlation_of(call, call.out(), call.in(0));
  kernel.multiply_adds = forward.multiply_adds();
  if (suits_depthwise(forward, call.out().dtype)) return choose_depthwise_input_grad(forward, kernel);
  const int64_t row_phases = std::min(forward.rows.stride, forward.rows.in_size);
  const int64_t column_phases = std::min(forward.columns.stride, forward.columns.in_size);
  Correlation largest = forward.transposed(0, 0);
  for (int64_t phase = 1; phase < std::max(row_phases, column_phases); ++phase) {
    const Correlation part = forward.transposed(phase % row_phases, phase % column_phases);
    largest.rows.taps = std::max(largest.rows.taps, part.rows.taps);
    largest.columns.taps = std::max(largest.columns.taps, part.columns.taps);
  }
  const int workers = largest.workers();
  visit_floating(call.out().dtype, [&]<class T>(T) {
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

void choose_conv_weight_grad(const Call& call, Kernel& kernel) {
  const Correlation problem = correlation_of(call, call.in(0), call.in(1));
  kernel.multiply_adds = problem.multiply_adds();
  if (suits_depthwise(problem, call.out().dtype)) return choose_depthwise_weight_grad(problem, kernel);
  const int workers = problem.workers();
  visit_floating(call.out().dtype, [&]<class T>(T) {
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
    const GradientShares<T> shares(blocking.count(problem), call.out().numel,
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

}  // namespace spool::detail
