#include "ops/conv/band_stage.hpp"
#include "ops/conv/choose.hpp"
#include "ops/conv/gradient_shares.hpp"

namespace spool::detail {
namespace {

/// The batch is one image with all its planes as channels. An item is a band of one vector of them. Scratch
/// holds each worker's two stages, then the weights.
struct DepthwisePlan {
  explicit DepthwisePlan(const ConvJob& job)
      : kernels(&kernels::lane_kernels()),
        channels(job.forward.groups),
        taps(job.forward.weights_per_group),
        spreads(job.spreads()),
        flips(job.pass == ConvPass::input_grad && !spreads) {
    std::tie(source, target) = job.tilings(1);
    source.groups = target.groups = 1;
    source.channels = target.channels = job.forward.batch * channels;
    const Tiling& windows = spreads ? target : source;
    // Both stages should stay in the first-level cache, but rows that two bands read are moved twice.
    const int64_t fitting =
        2 * kernels::l1_share / (4 * kernels->lanes * (1 + windows.rows.step * windows.columns.step));
    bands = Bands(windows, 1, std::max(fitting, 4 * windows.rows.halo() * windows.columns.tiles), spreads);
    workers = workers_for(sets() * (source.plane() + target.plane()) * (taps + 8) / 8);
    ScratchCutter counter;
    for (const Tiling* side : {&source, &target}) BandStage(*side, bands.largest(), counter);
    worker_bytes = counter.bytes();
  }

  int64_t sets() const { return divide_up(source.channels, kernels->lanes); }
  int64_t items() const { return sets() * bands.count(); }
  /// A set may start at any channel, so a tap's weights go on with those of the first channels.
  int64_t weights_per_tap() const { return channels + kernels->lanes; }

  /// One of those rows, from values `stride` apart.
  void repeat_channels(const float* from, int64_t stride, float* row) const {
    for (int64_t i = 0; i < channels; ++i) row[i] = from[i * stride];
    for (int64_t i = 0; i < kernels->lanes; ++i) row[channels + i] = row[i];
  }

  const kernels::LaneKernels* kernels;
  int64_t channels, taps;
  bool spreads, flips;
  Tiling source{}, target{};
  Bands bands;
  int workers;
  int64_t worker_bytes;
};

class DepthwiseWorker {
 public:
  DepthwiseWorker(const DepthwisePlan& plan, const Buffers& buffers, int index)
      : plan_(plan),
        buffers_(buffers),
        scratch_(buffers.scratch, index * plan.worker_bytes),
        source_(plan.source, plan.bands.largest(), scratch_),
        target_(plan.target, plan.bands.largest(), scratch_) {
    source_.prepare();
    target_.prepare();
  }

  void apply_filters(int64_t item, const float* weights, const float* bias, const Epilogue& epilogue) {
    const kernels::LaneKernels& run = *plan_.kernels;
    start(item, buffers_.out<float>());
    weights += channel_;
    if (plan_.spreads) {
      target_.clear(band_);
      for (const int32_t tap : target_.taps()) {
        run.scatter_add(target_.corners(band_), std::exchange(weights, weights + plan_.weights_per_tap()),
                        source_.pixels(), run.lanes, target_.pixels() + tap, pacer_);
      }
    } else {
      run.sum_products({source_.corners(band_), source_.taps(), plan_.weights_per_tap(), run.lanes, false},
                       source_.pixels(), weights, target_.pixels(), pacer_);
    }
    target_.store(band_, set_, target_.pixels(), bias != nullptr ? bias + channel_ : nullptr, epilogue,
                  buffers_.out<float>(), pacer_);
  }

  /// The same sums of products, with the roles of taps and results exchanged.
  void add_to_filters(int64_t item, float* sums) {
    const kernels::LaneKernels& run = *plan_.kernels;
    start(item, buffers_.in<float>(1));
    target_.load(band_, set_, buffers_.in<float>(1), target_.pixels(), pacer_);
    run.sum_products({source_.taps(), source_.corners(band_), run.lanes, plan_.weights_per_tap(), true},
                     source_.pixels(), target_.pixels(), sums + channel_, pacer_);
  }

 private:
  /// Loads the item's source, and queues both sides of the next item.
  void start(int64_t item, const float* target) {
    const int64_t count = plan_.bands.count();
    set_ = item / count;
    band_ = plan_.bands.at(item % count, 0);
    channel_ = set_ * plan_.kernels->lanes % plan_.channels;
    pacer_.begin_stage([&](kernels::Lookahead& lookahead) {
      if (++item == plan_.items()) return;
      const Band next = plan_.bands.at(item % count, 0);
      source_.fetch(next, {item / count, 1}, buffers_.in<float>(0), lookahead);
      target_.fetch(next, {item / count, 1}, target, lookahead);
    });
    source_.load(band_, set_, buffers_.in<float>(0), source_.pixels(), pacer_);
  }

  const DepthwisePlan& plan_;
  const Buffers& buffers_;
  ScratchCutter scratch_;
  BandStage source_, target_;
  Band band_;
  int64_t set_ = 0, channel_ = 0;
  kernels::Pacer pacer_;
};

void choose_depthwise_weight_grad(const DepthwisePlan& plan, Kernel& kernel) {
  const GradientShares<float> shares(plan.items(), plan.taps * plan.weights_per_tap(),
                                     plan.workers * plan.worker_bytes);
  kernel.scratch_bytes = shares.scratch_end();
  kernel.set([plan, shares](const Buffers& buffers) {
    const float* total = shares.sum(plan.workers, buffers.scratch, [&](int index) {
      return [worker = DepthwiseWorker(plan, buffers, index)](int64_t item, float* sums) mutable {
        worker.add_to_filters(item, sums);
      };
    });
    float* const out = buffers.out<float>();
    std::fill_n(out, plan.channels * plan.taps, 0.0F);
    for (int64_t i = 0; i < plan.weights_per_tap(); ++i) {
      float* const filter = out + i % plan.channels * plan.taps;
      for (int64_t tap = 0; tap < plan.taps; ++tap) filter[tap] += total[tap * plan.weights_per_tap() + i];
    }
  });
}

}  // namespace

bool suits_depthwise(const ConvJob& job) {
  const Correlation& forward = job.forward;
  // With fewer planes, more than half of the lanes would be idle.
  return forward.channels == 1 && forward.filters == 1 && TilePlan::suits(job) &&
         2 * forward.batch * forward.groups >= kernels::lane_kernels().lanes;
}

void choose_depthwise(const ConvJob& job, const Epilogue& epilogue, Kernel& kernel) {
  const DepthwisePlan plan(job);
  if (job.pass == ConvPass::weight_grad) return choose_depthwise_weight_grad(plan, kernel);
  kernel.scratch_bytes = plan.workers * plan.worker_bytes + 4 * (plan.taps + 1) * plan.weights_per_tap();
  kernel.set([plan, epilogue](const Buffers& buffers) {
    float* const weights = ScratchCutter(buffers.scratch, plan.workers * plan.worker_bytes).take<float>(0);
    for (int64_t tap = 0; tap < plan.taps; ++tap) {
      plan.repeat_channels(buffers.in<float>(1) + (plan.flips ? plan.taps - 1 - tap : tap), plan.taps,
                           weights + tap * plan.weights_per_tap());
    }
    float* const bias = buffers.inputs[2] != nullptr ? weights + plan.taps * plan.weights_per_tap() : nullptr;
    if (bias != nullptr) plan.repeat_channels(buffers.in<float>(2), 1, bias);
    parallel_for(plan.workers, plan.items(), [&](int64_t begin, int64_t end, int index) {
      DepthwiseWorker worker(plan, buffers, index);
      for (int64_t item = begin; item < end; ++item) worker.apply_filters(item, weights, bias, epilogue);
    });
  });
}

}  // namespace spool::detail
