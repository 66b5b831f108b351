#include "ops/conv/choose.hpp"

#include "ops/conv/gradient_shares.hpp"
#include "ops/conv/kernels/lane_conv.hpp"

namespace spool::detail {
namespace {

using kernels::ConvTerm;

/// A padded plane of so many vectors, and its result, still fit the second-level cache.
constexpr int64_t most_depthwise_pixels = 6400;

/// Along one axis: what is read, with `margin` zeros before it and `extent` in all, and what is written.
struct PaddedAxis {
  PaddedAxis(const CorrelationAxis& forward, bool transposed) {
    const int64_t padding = -forward.origin;
    const int64_t reach = (forward.taps - 1) * forward.dilation;
    source = transposed ? forward.out_size : forward.in_size;
    target = transposed ? forward.in_size : forward.out_size;
    margin = transposed ? divide_up(std::max<int64_t>(reach - padding, 0), forward.stride) : padding;
    extent = margin +
             (transposed ? std::max(source, (target - 1 + padding) / forward.stride + 1) : source + padding);
    phases = transposed ? std::min(forward.stride, target) : 1;
  }
  int64_t source, target, margin, extent, phases;
};

/// The results that use the same taps.
struct DepthwisePhase {
  std::span<const ConvTerm> results, taps;
};

/// What all workers read.
struct DepthwiseTables {
  kernels::LaneImage source, target;
  std::span<const DepthwisePhase> phases;
};

/// Scratch holds the tables, then a source and a target for each worker, then the weights.
struct DepthwisePlan {
  DepthwisePlan(const Correlation& problem, bool is_transposed)
      : kernels(&kernels::lane_kernels()),
        forward(problem),
        rows(problem.rows, is_transposed),
        columns(problem.columns, is_transposed),
        transposed(is_transposed),
        workers(workers_for(sets() * (source_pixels() + target_pixels()) * (taps() + 8) / 8)) {}

  int64_t taps() const { return forward.weights_per_group; }
  int64_t planes() const { return forward.batch * forward.groups; }
  int64_t sets() const { return divide_up(planes(), kernels->lanes); }
  int64_t source_pixels() const { return rows.source * columns.source; }
  int64_t target_pixels() const { return rows.target * columns.target; }
  /// A set may start at any channel, so a tap's weights go on with those of the first channels.
  int64_t weights_per_tap() const { return forward.groups + kernels->lanes; }

  int64_t source_size() const { return rows.extent * columns.extent * kernels->lanes; }
  int64_t tables_bytes() const {
    return whole_lines(rows.phases * columns.phases * int64_t{sizeof(DepthwisePhase)} +
                       (target_pixels() + taps()) * int64_t{sizeof(ConvTerm)} +
                       4 * (source_pixels() + target_pixels()));
  }
  int64_t start_of(int worker) const {
    return tables_bytes() + worker * whole_lines(4 * (source_size() + target_pixels() * kernels->lanes));
  }
  float* scratch_of(const Buffers& buffers, int worker) const {
    return reinterpret_cast<float*>(static_cast<std::byte*>(buffers.scratch) + start_of(worker));
  }

  DepthwisePhase list_phase(const Correlation& part, ConvTerm* next) const {
    const CorrelationAxis& down = part.rows;
    const CorrelationAxis& across = part.columns;
    const auto slot = [&](int64_t y, int64_t x) { return (y * columns.extent + x) * kernels->lanes; };
    ConvTerm* const results = next;
    for (int64_t y = 0; y < down.positions; ++y) {
      for (int64_t x = 0; x < across.positions; ++x) {
        const int64_t pixel =
            (down.out_first + y * down.out_step) * columns.target + across.out_first + x * across.out_step;
        *next++ = {slot(y * down.stride, x * across.stride), pixel * kernels->lanes};
      }
    }
    ConvTerm* const first_tap = next;
    for (int64_t y = 0; y < down.taps; ++y) {
      for (int64_t x = 0; x < across.taps; ++x) {
        *next++ = {slot(rows.margin + down.origin + y * down.dilation,
                        columns.margin + across.origin + x * across.dilation),
                   (down.weight_of(y) + across.weight_of(x)) * weights_per_tap()};
      }
    }
    return {{results, first_tap}, {first_tap, next}};
  }

  DepthwiseTables write_tables(void* scratch) const {
    auto* const phases = static_cast<DepthwisePhase*>(scratch);
    const int64_t count = rows.phases * columns.phases;
    auto* terms = reinterpret_cast<ConvTerm*>(phases + count);
    auto* const sources = reinterpret_cast<int32_t*>(terms + target_pixels() + taps());
    for (int64_t i = 0; i < count; ++i) {
      phases[i] = list_phase(
          transposed ? forward.transposed(i / columns.phases, i % columns.phases) : forward, terms);
      terms += phases[i].results.size() + phases[i].taps.size();
    }
    int32_t* targets = sources;
    for (int64_t y = rows.margin; y < rows.margin + rows.source; ++y) {
      for (int64_t x = columns.margin; x < columns.margin + columns.source; ++x) {
        *targets++ = static_cast<int32_t>((y * columns.extent + x) * kernels->lanes);
      }
    }
    for (int64_t i = 0; i < target_pixels(); ++i) targets[i] = static_cast<int32_t>(i * kernels->lanes);
    return {{sources, source_pixels()}, {targets, target_pixels()}, {phases, phases + count}};
  }

  /// One of a tap's rows of weights, from values `stride` apart, or zeros.
  void repeat_channels(const float* from, int64_t stride, float* row) const {
    for (int64_t i = 0; i < forward.groups; ++i) row[i] = from != nullptr ? from[i * stride] : 0;
    for (int64_t i = 0; i < kernels->lanes; ++i) row[forward.groups + i] = row[i];
  }

  const kernels::LaneKernels* kernels;
  Correlation forward;
  PaddedAxis rows, columns;
  bool transposed;
  int workers;
};

void choose_depthwise_sums(const DepthwisePlan& plan, const Epilogue& epilogue, Kernel& kernel) {
  kernel.scratch_bytes = plan.start_of(plan.workers) + 4 * (plan.taps() + 1) * plan.weights_per_tap();
  kernel.set([plan, epilogue](const Buffers& buffers) {
    const kernels::LaneKernels& run = *plan.kernels;
    const DepthwiseTables tables = plan.write_tables(buffers.scratch);
    float* const weights = plan.scratch_of(buffers, plan.workers);
    float* const bias = weights + plan.taps() * plan.weights_per_tap();
    for (int64_t tap = 0; tap < plan.taps(); ++tap) {
      plan.repeat_channels(buffers.in<float>(1) + tap, plan.taps(), weights + tap * plan.weights_per_tap());
    }
    plan.repeat_channels(buffers.in<float>(2), 1, bias);

    parallel_for(plan.workers, plan.sets(), [&](int64_t begin, int64_t end, int worker) {
      float* const source = plan.scratch_of(buffers, worker);
      float* const target = source + plan.source_size();
      std::fill(source, target, 0.0F);
      for (int64_t first = begin * run.lanes; first < end * run.lanes; first += run.lanes) {
        const int64_t planes = std::min(run.lanes, plan.planes() - first);
        const int64_t channel = first % plan.forward.groups;
        run.to_lanes(tables.source, planes, buffers.in<float>(0) + first * plan.source_pixels(), source);
        for (const DepthwisePhase& phase : tables.phases) {
          run.sum_products(phase.results, phase.taps, source, weights + channel, bias + channel, target);
        }
        epilogue.apply(target, plan.target_pixels() * run.lanes);
        run.from_lanes(tables.target, planes, target, buffers.out<float>() + first * plan.target_pixels());
      }
    });
  });
}

}  // namespace

bool suits_depthwise(const Correlation& forward, DType dtype) {
  if (dtype != DType::f32 || forward.channels != 1 || forward.filters != 1) return false;
  const int64_t height = PaddedAxis(forward.rows, false).extent;
  const int64_t width = PaddedAxis(forward.columns, false).extent;
  // With fewer planes, more than half of the lanes would be idle.
  return height <= most_depthwise_pixels / width &&
         2 * forward.batch * forward.groups >= kernels::lane_kernels().lanes;
}

void choose_depthwise(const Correlation& forward, const Epilogue& epilogue, Kernel& kernel) {
  choose_depthwise_sums({forward, false}, epilogue, kernel);
}

void choose_depthwise_input_grad(const Correlation& forward, Kernel& kernel) {
  choose_depthwise_sums({forward, true}, {}, kernel);
}

// The same sums of products, with the roles of taps and results exchanged.
void choose_depthwise_weight_grad(const Correlation& forward, Kernel& kernel) {
  const DepthwisePlan plan(forward, false);
  const GradientShares<float> shares(plan.sets(), plan.taps() * plan.weights_per_tap(),
                                     plan.start_of(plan.workers));
  kernel.scratch_bytes = shares.scratch_end();
  kernel.set([plan, shares](const Buffers& buffers) {
    const kernels::LaneKernels& run = *plan.kernels;
    const DepthwiseTables tables = plan.write_tables(buffers.scratch);
    const int64_t channels = plan.forward.groups;
    const float* total = shares.sum(plan.workers, buffers.scratch, [&](int worker) {
      float* const source = plan.scratch_of(buffers, worker);
      float* const target = source + plan.source_size();
      std::fill(source, target, 0.0F);
      return [&, source, target](int64_t set, float* sum) {
        const int64_t first = set * run.lanes;
        const int64_t planes = std::min(run.lanes, plan.planes() - first);
        run.to_lanes(tables.source, planes, buffers.in<float>(0) + first * plan.source_pixels(), source);
        run.to_lanes(tables.target, planes, buffers.in<float>(1) + first * plan.target_pixels(), target);
        run.sum_products(tables.phases[0].taps, tables.phases[0].results, source, target, nullptr,
                         sum + first % channels);
      };
    });
    float* const out = buffers.out<float>();
    std::fill_n(out, channels * plan.taps(), 0.0F);
    for (int64_t i = 0; i < plan.weights_per_tap(); ++i) {
      float* const filter = out + i % channels * plan.taps();
      for (int64_t tap = 0; tap < plan.taps(); ++tap) filter[tap] += total[tap * plan.weights_per_tap() + i];
    }
  });
}

}  // namespace spool::detail
