// How the CPU cuts a convolution into blocks that fit its cache, and packs them.
//
// A block is some images, groups, rows and columns of the result. Its input is packed with the padding filled
// in, the stride taken out, and one copy per tap along the width. Rows of the images alternate. Each tap then
// sees one contiguous run for the whole block, so no lane is idle however narrow the image, and a window of
// k x k costs k copies where im2col makes k * k.
#pragma once
#include "ops/internal/conv.hpp"
#include "ops/internal/kernels/conv.hpp"
#include "ops/internal/kernels/sizes.hpp"

namespace spool::detail {

/// Positions [first, first + count).
struct Interval {
  int64_t first = 0;
  int64_t count = 0;
  bool operator==(const Interval&) const = default;
};

/// The `i` in [0, count) for which `origin + i * step` lies in [0, size).
Interval within(int64_t origin, int64_t step, int64_t count, int64_t size);

/// Position `o` sums, over the taps, input `origin + o * stride + tap * dilation` times weight
/// `weight_first + tap * weight_step`, and is output `out_first + o * out_step`.
struct CorrelationAxis {
  int64_t weight_of(int64_t tap) const { return weight_first + tap * weight_step; }

  int64_t in_size, out_size, positions, taps;
  int64_t origin, stride, dilation;
  int64_t weight_first, weight_step;
  int64_t out_first = 0, out_step = 1;
};

/// A convolution, or the part of a transposed one that makes every stride-th row and column.
struct Correlation {
  /// `channels` and `filters` are those of all groups together.
  static Correlation forward(const ConvAttrs& attrs, int64_t batch, int64_t channels, int64_t filters);
  /// The part of this convolution's transpose that starts at `row` and `column`, both below the stride.
  Correlation transposed(int64_t row, int64_t column) const;

  int64_t terms() const { return channels * rows.taps * columns.taps; }
  int64_t multiply_adds() const {
    return batch * groups * filters * rows.positions * columns.positions * terms();
  }
  int workers() const;

  int64_t weights_per_group;
  int64_t batch, groups;
  int64_t channels, filters;              ///< Per group.
  int64_t channel_stride, filter_stride;  ///< In the weight.
  CorrelationAxis rows, columns;
};

/// An elementwise function for the results, while they are in cache.
struct Epilogue {
  void apply(void* values, int64_t count) const {
    if (function != nullptr) function(values, &values, count, parameters.values);
  }
  BlockFn function = nullptr;
  Parameters parameters;
};

struct Block {
  Interval images, groups, rows, columns;
};

/// The constants of a Blocking that follow from no register count or cache size. bench/tuning.cpp fits them.
struct ConvTuning {
  int64_t terms = 160;              ///< The runs of so many, for one tile, stay in the first-level cache.
  int64_t block_bytes = 224 << 10;  ///< Of a packed block and its results, for the second-level cache.
  int64_t most_pixels = 1024;
  int64_t least_vectors = 12;         ///< In a run, to repay the setting up of its tiles.
  int64_t least_weight_vectors = 48;  ///< The same for the weight's gradient.
  int64_t products_per_copy = 256;    ///< So many products for a pixel repay a copy of its results.
  int64_t products_per_column = 8;  ///< So many idle products behind a row cost as much as copying a column.
};

/// The largest block, and what one worker needs for it. Nothing here depends on the number of workers.
struct Blocking {
  Blocking(const Correlation& problem, int64_t element_bytes, int64_t lanes, bool for_weight,
           const ConvTuning& tuning = {});

  int64_t count(const Correlation& problem) const;
  /// Blocks that are packed alike come together; groups change fastest.
  Block at(const Correlation& problem, int64_t index) const;
  int64_t scratch_bytes() const { return terms_bytes + packed_bytes + planes_bytes; }

  int64_t images = 1, groups = 1, rows = 1, columns = 1;
  int64_t channels = 1;  ///< Of a group, packed at one time. If that is not all, a block has one group.
  bool long_runs;        ///< For the weight's gradient, which ends each run with a sum across lanes.
  /// So few filters read the block that a gap of idle lanes behind each row costs less than a copy per tap.
  bool shares_columns = false;
  int64_t terms_bytes = 0, packed_bytes = 0, planes_bytes = 0;
};

/// Tap `t` finds its values in copy `t % copies`, from position `t / copies * shift` on.
struct AxisLayout {
  int64_t size() const { return copies * extent; }
  int64_t copies, shift, extent;
};
/// Taps share a copy, if they may and if that is smaller, when they fall on the same phase of the stride.
AxisLayout axis_layout(const CorrelationAxis& axis, int64_t positions, bool may_share);

/// The widest vector, in f32 lanes. Kernels may read that far beyond a packed run.
inline constexpr int64_t widest_vector = 16;
/// An odd number of cache lines, so that runs one above the other fall into different sets.
constexpr int64_t spread_out(int64_t elements) {
  return (divide_up(elements, widest_vector) | 1) * widest_vector;
}

}  // namespace spool::detail
