#include <algorithm>
#include <bit>
#include <tuple>

#include "ops/conv/kernels/lane_conv.hpp"
#include "ops/internal/conv/tiled.hpp"

namespace spool::detail {

std::pair<Tiling, Tiling> ConvJob::tilings(int64_t side) const {
  const bool turned = pass == ConvPass::input_grad && !spreads();
  const Correlation problem = turned ? forward.transposed(0, 0) : forward;
  Tiling windows = Tiling::of_image(problem, side), pixels = Tiling::of_result(problem, side);
  windows.in_lanes = turned ? result_in_lanes : image_in_lanes;
  pixels.in_lanes = turned ? image_in_lanes : result_in_lanes;
  return spreads() ? std::pair(pixels, windows) : std::pair(windows, pixels);
}

bool TilePlan::suits(const ConvJob& job) {
  // A band holds whole rows, which must not outgrow the cache by far.
  constexpr int64_t most_pixels = 1 << 13;
  const auto fits = [](const Tiling& side) {
    return side.padded_height(1) <= most_pixels / side.padded_width();
  };
  const auto [source, target] = job.tilings(1);
  return job.forward.batch > 0 && source.taps() * target.taps() <= 128 && fits(source) && fits(target);
}

bool TilePlan::suits_winograd(const ConvJob& job) {
  const auto suits = [](const CorrelationAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(job.forward.rows) && suits(job.forward.columns);
}

TilePlan::TilePlan(const ConvJob& job, bool by_winograd, int most_workers, const TileTuning& tuning)
    : pass(job.pass),
      winograd(by_winograd),
      spreads(job.spreads()),
      lanes(kernels::lane_kernels().lanes),
      taps(job.forward.rows.taps * job.forward.columns.taps),
      workers(most_workers) {
  std::tie(source, target) = job.tilings(winograd ? kernels::WinogradKernels::result_side : 1);
  const int64_t batch = job.forward.batch, vector_bytes = 4 * lanes * points();
  const int64_t depth = vectors(source) * parts(source), width = vectors(target) * parts(target);
  const int64_t repaying = winograd ? tuning.patches : tuning.windows;
  const auto cut = [&](int64_t tiles) { return Bands(spreads ? target : source, batch, tiles, spreads); };
  const auto narrow_until = [&](int64_t others) {
    while (block > 1 && others * source.groups * blocks() < workers)
      block = even_share(vectors(target), block - 1);
  };
  keeps_weights = depth * lanes * width * vector_bytes <= tuning.kept_bytes;
  const int64_t fitting = std::max(tuning.band_bytes / vector_bytes / (depth + width), tuning.least_tiles);

  if (pass == ConvPass::weight_grad) {
    // The sums are a matrix, as square as may be.
    const int64_t room = tuning.sums_bytes / vector_bytes / lanes;
    chunk = block = 1;
    while ((chunk + 1) * (chunk + 1) * parts(source) <= room) ++chunk;
    chunk = even_share(vectors(source), chunk);
    block = even_share(vectors(target), room / (chunk * parts(source)));
    bands = cut(std::clamp(fitting, winograd ? repaying : repaying / 4, repaying));
    // Each share ends in a pass over its sums, which its tiles must repay.
    const int64_t most = std::min(
        {batch * source.tiles() / (4 * repaying), bands.count(), 16 / (source.groups * chunks() * blocks())});
    shares = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
    narrow_until(shares * chunks());
    return;
  }
  bands = cut(keeps_weights ? fitting : repaying);
  const int64_t deepest = winograd ? (keeps_weights ? 2 : 1) * tuning.patch_depth : tuning.depth;
  chunk = even_share(vectors(source), deepest / (lanes * parts(source)));
  const int64_t band_bytes = source.tiles_in(bands.largest()) * parts(target) * vector_bytes;
  block = keeps_weights ? vectors(target) : even_share(vectors(target), tuning.sums_bytes / band_bytes);
  // A few bands go unevenly to the workers, so they share the filters too.
  narrow_until(bands.count() % workers == 0 || bands.count() > 3 * int64_t{workers} ? workers : 1);
  piece = keeps_weights ? block : even_share(block, spreads ? 1 : block % 3 == 0 ? 3 : 2);
}

int64_t TilePlan::cost() const {
  // For one vector.
  constexpr int64_t copying = 4, transforming = 6, packing = 16, setting_up = 6000;
  const bool for_weight = pass == ConvPass::weight_grad;
  const int64_t tiles = bands.batch * source.tiles() * bands.largest().rows.count / bands.rows;
  const auto moving = [&](const Tiling& side) {
    const int64_t per_tile = winograd ? points() * transforming : side.is_plain() ? 0 : side.taps() * copying;
    return vectors(side) * (bands.batch * (side.in_lanes ? side.plane() : round_up(side.plane(), lanes)) *
                                moving_cost(side.in_lanes) +
                            tiles * per_tile);
  };
  const int64_t rows = for_weight && parts(source) > 1 ? vectors(source) * lanes : source.channels;
  const int64_t products = points() * rows * parts(source) * vectors(target) * parts(target);
  const int64_t weights =
      source.channels * vectors(target) * (taps * packing + (winograd ? points() * transforming : 0));
  const int64_t repeats = for_weight ? shares : keeps_weights ? 1 : bands.count();
  return setting_up +
         source.groups *
             (tiles * products * (vectors(target) * parts(target) == 1 ? 12 : 9) / 8 +
              moving(source) * blocks() + moving(target) * (for_weight ? chunks() : 1) + weights * repeats);
}

}  // namespace spool::detail
