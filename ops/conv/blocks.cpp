#include "ops/internal/conv/blocks.hpp"

#include <algorithm>
#include <numeric>

#include "core/internal/parallel.hpp"

namespace spool::detail {
namespace {

/// A small problem still has work for so many threads.
constexpr int64_t least_blocks = 4;

CorrelationAxis transposed_axis(const CorrelationAxis& axis, int64_t first) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t period = axis.stride / common;
  // The taps that reach this phase, from the last one down, meet rising positions of the convolution's
  // result.
  const auto distance = [&](int64_t tap) { return first - axis.origin - tap * axis.dilation; };
  int64_t last = axis.taps - 1;
  while (last >= 0 && distance(last) % axis.stride != 0) --last;
  return {.in_size = axis.out_size,
          .out_size = axis.in_size,
          .positions = divide_up(axis.in_size - first, axis.stride),
          .taps = last < 0 ? 0 : last / period + 1,
          .origin = distance(last) / axis.stride,
          .stride = 1,
          .dilation = axis.dilation / common,
          .weight_first = last * axis.weight_step,
          .weight_step = -period * axis.weight_step,
          .out_first = first,
          .out_step = axis.stride};
}

}  // namespace

AxisLayout axis_layout(const CorrelationAxis& axis, int64_t positions, bool may_share) {
  const AxisLayout apart{axis.taps, 0, positions};
  if (!may_share || axis.taps == 0) return apart;
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t copies = axis.stride / common;
  const int64_t shift = axis.dilation / common;
  const AxisLayout shared{copies, shift, positions + (axis.taps - 1) / copies * shift};
  return shared.size() < apart.size() ? shared : apart;
}

Interval within(int64_t origin, int64_t step, int64_t count, int64_t size) {
  const int64_t first = origin < 0 ? divide_up(-origin, step) : 0;
  const int64_t end = std::min(count, origin < size ? divide_up(size - origin, step) : 0);
  return {first, std::max<int64_t>(end - first, 0)};
}

Correlation Correlation::forward(const ConvAttrs& attrs, int64_t batch, int64_t channels, int64_t filters) {
  const auto axis = [&](int64_t Size2d::*side, int64_t weight_step) {
    return CorrelationAxis{.in_size = attrs.image.*side,
                           .out_size = attrs.result.*side,
                           .positions = attrs.result.*side,
                           .taps = attrs.window.*side,
                           .origin = -(attrs.padding.*side),
                           .stride = attrs.stride.*side,
                           .dilation = attrs.dilation.*side,
                           .weight_first = 0,
                           .weight_step = weight_step};
  };
  const int64_t taps = attrs.window.height * attrs.window.width;
  channels /= attrs.groups;
  filters /= attrs.groups;
  return {.weights_per_group = filters * channels * taps,
          .batch = batch,
          .groups = attrs.groups,
          .channels = channels,
          .filters = filters,
          .channel_stride = taps,
          .filter_stride = channels * taps,
          .rows = axis(&Size2d::height, attrs.window.width),
          .columns = axis(&Size2d::width, 1)};
}

Correlation Correlation::transposed(int64_t row, int64_t column) const {
  Correlation part = *this;
  std::swap(part.channels, part.filters);
  std::swap(part.channel_stride, part.filter_stride);
  part.rows = transposed_axis(rows, row);
  part.columns = transposed_axis(columns, column);
  return part;
}

int Correlation::workers() const { return workers_for(multiply_adds() / 48); }

Blocking::Blocking(const Correlation& problem, int64_t element_bytes, int64_t lanes, bool for_weight,
                   const ConvTuning& tuning)
    : long_runs(for_weight) {
  const int64_t height = problem.rows.positions;
  const int64_t width = problem.columns.positions;
  const int64_t plane = height * width;
  const int64_t taps = std::max<int64_t>(problem.rows.taps * problem.columns.taps, 1);
  channels = even_share(problem.channels, tuning.terms / taps);
  shares_columns = !long_runs && problem.filters <= problem.channels &&
                   problem.filters * taps <= tuning.products_per_column * width;

  const int64_t copies = std::min(problem.rows.taps, problem.rows.stride) * problem.columns.taps;
  const int64_t fewest = (long_runs ? tuning.least_weight_vectors : tuning.least_vectors) * lanes;
  const int64_t fitting = tuning.block_bytes / element_bytes / (channels * copies + problem.filters);
  int64_t pixels = std::max(std::min(fitting, tuning.most_pixels), fewest);
  pixels = std::min(pixels, std::max(divide_up(problem.batch * plane, least_blocks), fewest));
  if (width > pixels) {
    columns = even_share(width, pixels);
  } else {
    columns = width;
    // An image that would make only two blocks is better left whole.
    rows = plane <= 2 * pixels ? height : even_share(height, pixels / width);
    // Several images to a block cost a copy of the results, which only long sums repay, or the idle lanes
    // of an image that is smaller than a tile of three vectors.
    const int64_t small = problem.terms() * problem.filters >= tuning.products_per_copy ? fewest : 3 * lanes;
    if (plane < small) images = even_share(problem.batch, pixels / plane);
    // Two threads could not share three blocks evenly.
    if (images > 1 && divide_up(problem.batch, images) == 3) images = divide_up(problem.batch, 2);
  }

  const AxisLayout across = axis_layout(problem.columns, columns, shares_columns || rows * images == 1);
  const int64_t per_channel =
      axis_layout(problem.rows, rows, true).size() * images * across.size() + taps * 2 * widest_vector;
  // Small groups go together, for as long as they fit the first-level cache.
  if (channels == problem.channels) {
    groups = even_share(problem.groups, kernels::l1_share / element_bytes / (channels * per_channel));
  }

  terms_bytes = whole_lines(problem.rows.taps * int64_t{sizeof(kernels::PixelRange)} +
                            channels * taps * int64_t{sizeof(kernels::ConvTerm)});
  packed_bytes = whole_lines((groups * channels * per_channel + widest_vector) * element_bytes);
  planes_bytes = whole_lines(
      (groups * problem.filters * spread_out(images * rows * across.extent) + widest_vector) * element_bytes);
}

int64_t Blocking::count(const Correlation& problem) const {
  return divide_up(problem.rows.positions, rows) * divide_up(problem.columns.positions, columns) *
         divide_up(problem.batch, images) * divide_up(problem.groups, groups);
}

Block Blocking::at(const Correlation& problem, int64_t index) const {
  const auto take = [&](int64_t total, int64_t most) {
    const int64_t pieces = divide_up(total, most);
    const int64_t first = index % pieces * most;
    index /= pieces;
    return Interval{first, std::min(most, total - first)};
  };
  Block block;
  block.groups = take(problem.groups, groups);
  block.images = take(problem.batch, images);
  block.columns = take(problem.columns.positions, columns);
  block.rows = take(problem.rows.positions, rows);
  return block;
}

}  // namespace spool::detail
