#include "ops/internal/conv/tiled.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "core/internal/parallel.hpp"
#include "ops/conv/band_stage.hpp"
#include "ops/sparse/kernels/sparse.hpp"

namespace spool::detail {
namespace {

using kernels::Lookahead, kernels::Offsets;

Interval part_of_range(Interval whole, int64_t first, int64_t most) {
  return {first, std::min(most, whole.first + whole.count - first)};
}

/// [points][vectors][rows] vectors in scratch.
struct TileArray {
  TileArray(const TilePlan& plan, int64_t vectors, int64_t rows, ScratchCutter& scratch, int64_t copies = 1)
      : strides{spread_out(vectors * spread_out(rows * plan.lanes)), spread_out(rows * plan.lanes)},
        data(scratch.take<float>(copies * plan.points() * strides.point)) {}
  float* at(int64_t vector) const { return data + vector * strides.vector; }

  kernels::TileStrides strides;
  float* data;
};

/// The names of the arrays are those of the forward pass. For the weight's gradient, `sums_` are the tiles of
/// the result's gradient, and `weights_` are what is summed.
class TileWorker {
 public:
  TileWorker(const TilePlan& plan, ScratchCutter& scratch)
      : plan_(plan),
        kernels_(kernels::lane_kernels()),
        lanes_(plan.lanes),
        for_weight_(plan.pass == ConvPass::weight_grad),
        most_tiles_(plan.source.tiles_in(plan.bands.largest())),
        most_channels_(plan.chunk * lanes_),
        source_(plan.source, plan.bands.largest(), scratch),
        target_(plan.target, plan.bands.largest(), scratch),
        tiles_(plan, plan.chunk * plan.parts(plan.source), most_tiles_, scratch),
        sums_(plan, plan.block * plan.parts(plan.target), most_tiles_, scratch),
        weights_(plan, (for_weight_ ? plan.block : plan.piece) * plan.parts(plan.target),
                 most_channels_ * plan.parts(plan.source), scratch,
                 plan.keeps_weights && !for_weight_ ? plan.chunks() : 1),
        windows_(scratch.take<float>(plan.winograd ? most_channels_ * plan.taps * lanes_ : 0)),
        window_corners_(scratch.take<int32_t>(most_channels_)),
        weight_slots_(scratch.take<int32_t>(most_channels_ * plan.taps)),
        depth_(scratch.take<int32_t>(std::max(most_channels_ * plan.taps, most_tiles_))) {}

  void prepare() {
    source_.prepare();
    target_.prepare();
    const int64_t taps = plan_.taps, parts = plan_.parts(plan_.source);
    const auto list = [](int32_t* table, int64_t outer, int64_t inner, const auto& offset) {
      for (int64_t i = 0; i < outer; ++i) {
        for (int64_t j = 0; j < inner; ++j) *table++ = static_cast<int32_t>(offset(i, j));
      }
    };
    list(window_corners_, 1, most_channels_,
         [&](int64_t, int64_t channel) { return channel * taps * lanes_; });
    // A tile has a vector for each tap of each vector of channels.
    const int shift = std::countr_zero(static_cast<uint64_t>(lanes_));
    const auto vector_of = [&](int64_t channel, int64_t tap) { return (channel >> shift) * parts + tap; };
    if (for_weight_) {
      list(depth_, 1, most_tiles_, [&](int64_t, int64_t tile) { return tile * lanes_; });
    } else {
      list(depth_, most_channels_, parts, [&](int64_t channel, int64_t tap) {
        return vector_of(channel, tap) * tiles_.strides.vector + (channel & (lanes_ - 1));
      });
    }
    const bool transposed = plan_.pass == ConvPass::input_grad;
    list(weight_slots_, transposed ? 1 : most_channels_, taps, [&](int64_t channel, int64_t tap) {
      if (transposed) return plan_.spreads ? tap * weights_.strides.vector : (taps - 1 - tap) * lanes_;
      if (for_weight_ && parts > 1)
        return (vector_of(channel, tap) * lanes_ + (channel & (lanes_ - 1))) * lanes_;
      return (channel * taps + tap) * lanes_;
    });
  }

  /// One band of one block. `next` is the band that follows with the same weights, or null.
  bool apply_filters(const Band& band, const Band* next, Interval block, bool packs, const Buffers& buffers,
                     const Epilogue& epilogue) {
    const Interval all{0, plan_.vectors(plan_.source)};
    const int64_t parts = plan_.parts(plan_.target), end = block.first + block.count;
    const float *in = buffers.in<float>(0), *weight = buffers.in<float>(1) + band.group * weights_per_group();
    for (int64_t first = 0; first < all.count; first += plan_.chunk) {
      const Interval chunk = part_of_range(all, first, plan_.chunk);
      const bool is_last = first + chunk.count == all.count;
      const Interval next_chunk = part_of_range(all, is_last ? 0 : first + chunk.count, plan_.chunk);
      float* packed = weights_.data;
      if (plan_.keeps_weights) packed += first / plan_.chunk * plan_.points() * weights_.strides.point;
      for (int64_t done = block.first; done < end; done += plan_.piece) {
        const Interval piece = part_of_range(block, done, plan_.piece);
        pacer_.begin_stage([&](Lookahead& lookahead) {
          const bool goes_on = done + piece.count < end;
          if (is_last) target_.fetch(band, piece, buffers.out<float>(), lookahead);
          if (!goes_on && is_last && next == nullptr) return;
          if (!goes_on) source_.fetch(is_last ? *next : band, next_chunk, in, lookahead);
          const Interval next_piece =
              part_of_range(block, goes_on ? done + piece.count : block.first, plan_.piece);
          if (packs) fetch_weights(goes_on ? chunk : next_chunk, next_piece, weight, lookahead);
        });
        if (done == block.first)
          read(plan_.source, source_, kernels_.winograd.from_image, band, chunk, in, tiles_);
        if (packs) pack(chunk, piece, weight, packed);
        const auto depth = static_cast<size_t>(channels_in(plan_.source, chunk) * plan_.parts(plan_.source));
        kernels_.multiply({{depth_, depth},
                           plan_.points(),
                           piece.count * parts,
                           plan_.source.tiles_in(band),
                           tiles_.strides,
                           weights_.strides,
                           sums_.strides,
                           first > 0},
                          tiles_.data, packed, sums_.at((done - block.first) * parts), pacer_);
      }
    }
    return write(band, block, buffers, epilogue);
  }

  /// Sums the `bands` of a group into one block of `weight`.
  bool sum_weights(Interval bands, int64_t group, Interval chunk, Interval block, const Buffers& buffers,
                   float* weight) {
    const int64_t parts = plan_.parts(plan_.source), channels = channels_in(plan_.source, chunk);
    weight += group * weights_per_group();
    for (int64_t i = 0; i < bands.count; ++i) {
      const Band band = plan_.bands.at(bands.first + i, group);
      pacer_.begin_stage([&](Lookahead& lookahead) {
        if (i + 1 == bands.count) return fetch_weights(chunk, block, weight, lookahead);
        const Band next = plan_.bands.at(bands.first + i + 1, group);
        source_.fetch(next, chunk, buffers.in<float>(0), lookahead);
        target_.fetch(next, block, buffers.in<float>(1), lookahead);
      });
      // With a single band, blocks that follow each other have the same tiles.
      const std::array key{bands.first + i, group, chunk.first};
      if (std::exchange(last_read_, key) != key)
        read(plan_.source, source_, kernels_.winograd.from_image, band, chunk, buffers.in<float>(0), tiles_);
      read(plan_.target, target_, kernels_.winograd.from_result, band, block, buffers.in<float>(1), sums_);
      kernels_.multiply_lanes({{depth_, static_cast<size_t>(plan_.source.tiles_in(band))},
                               plan_.points(),
                               block.count,
                               parts > 1 ? chunk.count * parts * lanes_ : channels,
                               tiles_.strides,
                               sums_.strides,
                               weights_.strides,
                               i > 0},
                              tiles_.data, sums_.data, weights_.data, pacer_);
    }
    bool finite = true;
    const int64_t filter_size = plan_.source.channels * plan_.taps;
    for (int64_t v = 0; v < block.count; ++v) {
      if (plan_.winograd)
        finite &= kernels_.winograd.to_weight(weight_patches(channels), weights_.at(v), windows_, pacer_);
      kernels_.from_lanes(
          {weight_slots_, channels * plan_.taps, filter_size},
          channels_in(plan_.target, {block.first + v, 1}), plan_.winograd ? windows_ : weights_.at(v),
          weight + ((block.first + v) * filter_size + chunk.first * plan_.taps) * lanes_, pacer_);
    }
    return finite;
  }

 private:
  int64_t weights_per_group() const { return plan_.source.channels * plan_.target.channels * plan_.taps; }
  int64_t channels_in(const Tiling& side, Interval vectors) const {
    return std::min(vectors.count * lanes_, side.channels - vectors.first * lanes_);
  }
  kernels::Patches weight_patches(int64_t channels) const {
    return {{window_corners_, static_cast<size_t>(channels)}, 3 * lanes_, weights_.strides.point};
  }

  void read(const Tiling& side, const BandStage& stage, kernels::WinogradKernels::ToPoints transform,
            const Band& band, Interval vectors, const float* tensor, const TileArray& to) {
    for (int64_t v = 0; v < vectors.count; ++v) {
      stage.load(band, vectors.first + v, tensor, side.is_plain() ? to.at(v) : stage.pixels(), pacer_);
      if (plan_.winograd) {
        transform({stage.corners(band), stage.pitch(), to.strides.point}, stage.pixels(), to.at(v), pacer_);
      } else if (!side.is_plain()) {
        int64_t part = v * side.taps();
        for (const int32_t tap : stage.taps())
          kernels_.gather(stage.corners(band), stage.pixels() + tap, to.at(part++), pacer_);
      }
    }
  }

  bool write(const Band& band, Interval block, const Buffers& buffers, const Epilogue& epilogue) {
    const Tiling& side = plan_.target;
    const Offsets corners = target_.corners(band);
    const float* biases = buffers.in<float>(2);
    bool finite = true;
    for (int64_t v = 0; v < block.count; ++v) {
      float* pixels = side.is_plain() ? sums_.at(v) : target_.pixels();
      if (plan_.winograd) {
        finite &= kernels_.winograd.to_result({corners, target_.pitch(), sums_.strides.point}, sums_.at(v),
                                              pixels, pacer_);
      } else if (!side.is_plain()) {
        target_.clear(band);
        int64_t part = v * side.taps();
        for (const int32_t tap : target_.taps())
          kernels_.scatter_add(corners, nullptr, sums_.at(part++), lanes_, pixels + tap, pacer_);
      }
      float bias[widest_vector] = {};
      if (biases != nullptr) {
        std::copy_n(biases + band.group * side.channels + (block.first + v) * lanes_,
                    channels_in(side, {block.first + v, 1}), bias);
      }
      target_.store(band, block.first + v, pixels, biases != nullptr ? bias : nullptr, epilogue,
                    buffers.out<float>(), pacer_);
    }
    return finite;
  }

  /// The weights between some source and target channels, as a block of the weight seen as a matrix.
  std::pair<kernels::GemmBlock, int64_t> weights_between(Interval chunk, Interval piece) const {
    const bool transposed = plan_.pass == ConvPass::input_grad;
    const Tiling &filters = transposed ? plan_.source : plan_.target,
                 &channels = transposed ? plan_.target : plan_.source;
    const Interval rows = transposed ? chunk : piece, columns = transposed ? piece : chunk;
    return {{rows.first * lanes_, columns.first * lanes_ * plan_.taps, channels_in(filters, rows),
             channels_in(channels, columns) * plan_.taps},
            channels.channels * plan_.taps};
  }

  void fetch_weights(Interval chunk, Interval piece, const float* weight, Lookahead& lookahead) const {
    const auto [block, stride] = weights_between(chunk, piece);
    lookahead.add(weight, {stride, 1}, block);
  }

  void pack(Interval chunk, Interval piece, const float* weight, float* packed) {
    const int64_t taps = plan_.taps, channels = channels_in(plan_.source, chunk);
    for (int64_t v = 0; v < piece.count; ++v, packed += plan_.parts(plan_.target) * weights_.strides.vector) {
      const auto [block, stride] = weights_between(chunk, {piece.first + v, 1});
      const float* from = weight + block.row * stride + block.column;
      float* to = plan_.winograd ? windows_ : packed;
      if (plan_.pass == ConvPass::forward) {
        kernels_.to_lanes({weight_slots_, block.columns, stride}, block.rows, from, to, pacer_);
      } else {
        const int64_t planes = block.columns / taps, step = plan_.spreads ? lanes_ : taps * lanes_;
        for (int64_t i = 0; i < channels; ++i)
          kernels_.to_lanes({weight_slots_, taps, taps}, planes, from + i * stride, to + i * step, pacer_);
      }
      if (plan_.winograd) kernels_.winograd.from_weight(weight_patches(channels), windows_, packed, pacer_);
    }
  }

  const TilePlan& plan_;
  const kernels::LaneKernels& kernels_;
  int64_t lanes_;
  bool for_weight_;
  int64_t most_tiles_, most_channels_;
  BandStage source_, target_;
  TileArray tiles_, sums_, weights_;
  float* windows_;  ///< One vector of filters, before or after its transform.
  int32_t *window_corners_, *weight_slots_, *depth_;
  std::array<int64_t, 3> last_read_{-1};
  kernels::Pacer pacer_;
};

int64_t tile_worker_bytes(const TilePlan& plan) {
  ScratchCutter counter;
  [[maybe_unused]] const TileWorker worker(plan, counter);
  return counter.bytes();
}

int64_t tiled_weight_count(const TilePlan& plan) {
  return plan.source.groups * plan.source.channels * plan.target.channels * plan.taps;
}

}  // namespace

// Scratch holds each worker's arrays, then the weight's gradient from each share but the first.
int64_t TilePlan::scratch_bytes() const {
  return workers * tile_worker_bytes(*this) + 4 * (shares - 1) * tiled_weight_count(*this);
}

bool TilePlan::run(const Buffers& buffers, const Epilogue& epilogue) const {
  const int64_t worker_bytes = tile_worker_bytes(*this), count = bands.count(),
                weights = tiled_weight_count(*this);
  float* const partial = ScratchCutter(buffers.scratch, workers * worker_bytes).take<float>(0);
  const auto block_at = [&](int64_t i) {
    return part_of_range({0, vectors(target)}, i % blocks() * block, block);
  };
  const bool for_weight = pass == ConvPass::weight_grad;
  std::atomic<bool> finite = true;
  parallel_for(workers, source.groups * blocks() * (for_weight ? chunks() * shares : count),
               [&](int64_t begin, int64_t end, int index) {
                 ScratchCutter scratch(buffers.scratch, index * worker_bytes);
                 TileWorker worker(*this, scratch);
                 worker.prepare();
                 bool ok = true;
                 for (int64_t i = begin; i < end && ok; ++i) {
                   if (for_weight) {
                     const int64_t rest = i / blocks(), share = rest / chunks() % shares,
                                   first = count * share / shares;
                     ok = worker.sum_weights(
                         {first, count * (share + 1) / shares - first}, rest / chunks() / shares,
                         part_of_range({0, vectors(source)}, rest % chunks() * chunk, chunk), block_at(i),
                         buffers, share == 0 ? buffers.out<float>() : partial + (share - 1) * weights);
                   } else {
                     const int64_t place = i % count, group = i / count / blocks();
                     const Band next = bands.at(place + 1, group);
                     ok = worker.apply_filters(
                         bands.at(place, group), place + 1 < count && i + 1 < end ? &next : nullptr,
                         block_at(i / count), !keeps_weights || i == begin || place == 0, buffers, epilogue);
                   }
                 }
                 if (!ok) finite = false;
               });
  for (int64_t share = 1; share < shares && finite; ++share)
    kernels::sparse_kernels(float{}).add(buffers.out<float>(), partial + (share - 1) * weights, weights);
  return finite;
}

}  // namespace spool::detail
