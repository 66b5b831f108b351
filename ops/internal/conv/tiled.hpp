// Convolutions with their channels across the lanes, as products of matrices: tiles by channels, and channels
// by filters. A tile is one window, or with Winograd's method the 36 points of a patch, each a product of its
// own, which for 4 x 4 results takes a quarter of the multiply-adds.
#pragma once
#include <optional>
#include <utility>

#include "ops/internal/conv/tiling.hpp"

namespace spool::detail {

enum class ConvPass : uint8_t { forward, input_grad, weight_grad };

/// One of the three convolution ops on f32.
struct ConvJob {
  /// Whether each window's share is added to the image. With a stride of 1, that gradient is a convolution.
  bool spreads() const {
    return pass == ConvPass::input_grad && (forward.rows.stride > 1 || forward.columns.stride > 1);
  }
  /// What is read, and what is written or, for the weight's gradient, also read.
  std::pair<Tiling, Tiling> tilings(int64_t side) const;

  Correlation forward;
  ConvPass pass;
  bool image_in_lanes = false, result_in_lanes = false;
};

/// The operands are those of conv_op, conv_input_grad_op or conv_weight_grad_op.
ConvJob conv_job(ConvPass pass, const ConvAttrs& attrs, const Call& call);

enum class ConvMethod : uint8_t { packed, depthwise, tiled, winograd };
struct ConvChoice {
  ConvMethod method;
  int64_t cost;  ///< An estimate, in the time of one multiply-add of vectors.
};
/// Whatever the number of workers. The packed method cannot work in lanes.
ConvChoice fastest_method(const ConvJob& job);
/// For tests: this method is the fastest wherever it applies, and Winograd's is otherwise not used.
inline std::optional<ConvMethod> forced_conv_method;

/// The f32 lanes of a vector.
int64_t conv_lanes();
/// Whether the image, or else the result, may be in lanes.
bool may_be_in_lanes(const ConvJob& job, bool image);
/// What it costs to move one vector between a tensor and lanes, in the unit of ConvChoice.
inline int64_t moving_cost(bool in_lanes) { return in_lanes ? 4 : 12; }

/// The constants of a TilePlan that follow from no register count. They suit a second-level cache of 512 KiB
/// and more.
struct TileTuning {
  int64_t kept_bytes = 600 << 10;  ///< Weights that are no larger once packed are packed only once.
  int64_t band_bytes = 96 << 10;   ///< Of the tiles and their sums, beside such weights.
  int64_t sums_bytes = 600 << 10;  ///< Of a block of sums, beside other weights or for the weight's gradient.
  int64_t least_tiles = 16;        ///< In a band, for each point.
  int64_t patches = 32;            ///< So many in a band repay transforming the weights for it.
  int64_t windows = 256;           ///< The same without a transform.
  int64_t depth = 144;             ///< Of a product without a transform.
  int64_t patch_depth = 32;
};

/// The bits of a result depend on no choice here that depends on the workers.
struct TilePlan {
  TilePlan(const ConvJob& job, bool by_winograd, int most_workers, const TileTuning& tuning = {});

  static bool suits(const ConvJob& job);
  static bool suits_winograd(const ConvJob& job);
  int64_t cost() const;  ///< As in ConvChoice.

  int64_t scratch_bytes() const;
  /// Returns false if Winograd's method met an infinity or a NaN, which it spreads over a whole patch.
  bool run(const Buffers& buffers, const Epilogue& epilogue) const;

  int64_t points() const { return winograd ? 36 : 1; }
  /// The vectors of a tile that come of one vector of channels, for each point.
  int64_t parts(const Tiling& side) const { return winograd ? 1 : side.taps(); }
  int64_t vectors(const Tiling& side) const { return divide_up(side.channels, lanes); }
  int64_t chunks() const { return divide_up(vectors(source), chunk); }
  int64_t blocks() const { return divide_up(vectors(target), block); }

  ConvPass pass;
  bool winograd, spreads;
  int64_t lanes, taps;
  Tiling source{}, target{};
  Bands bands;
  // In vectors of channels.
  int64_t chunk = 1;  ///< Of the source, at one time.
  int64_t block = 1;  ///< Of the target, whose sums wait in scratch.
  int64_t piece = 1;  ///< Of a block, whose weights are packed at one time.
  bool keeps_weights = false;
  int64_t shares = 1;  ///< Of the bands, each with a weight's gradient of its own.
  int workers;
};

}  // namespace spool::detail
