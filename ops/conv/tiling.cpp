#include "ops/internal/conv/tiling.hpp"

namespace spool::detail {

Tiling Tiling::of_image(const Correlation& problem, int64_t side) {
  const auto cut = [side](const CorrelationAxis& axis) {
    return TiledAxis{axis.in_size,         divide_up(axis.positions, side),
                     axis.stride * side,   axis.origin,
                     axis.taps + side - 1, axis.dilation};
  };
  return {cut(problem.rows), cut(problem.columns), problem.groups, problem.channels};
}

Tiling Tiling::of_result(const Correlation& problem, int64_t side) {
  const auto cut = [side](const CorrelationAxis& axis) {
    return TiledAxis{axis.positions, divide_up(axis.positions, side), side, 0, side, 1};
  };
  return {cut(problem.rows), cut(problem.columns), problem.groups, problem.filters};
}

// The last band also holds the rows that no tile reaches.
int64_t Tiling::padded_height(int64_t tile_rows) const {
  const int64_t last = rows.size - rows.origin - (rows.tiles - 1) * rows.step;
  return (tile_rows - 1) * rows.step + std::max({rows.span(), rows.step, last});
}

int64_t Tiling::padded_width() const {
  return std::max<int64_t>(-columns.origin, 0) +
         std::max(columns.size, columns.origin + (columns.tiles - 1) * columns.step + columns.span());
}

Bands::Bands(const Tiling& tiling, int64_t images_in_batch, int64_t most_tiles, bool added)
    : batch(images_in_batch),
      all_rows(tiling.rows.tiles),
      images(even_share(batch, most_tiles / tiling.tiles())),
      halo(added ? tiling.rows.halo() : 0) {
  // Borrowed rows are computed twice, so they must be few.
  rows = even_share(all_rows, std::max(most_tiles / tiling.columns.tiles, 8 * halo));
}

Band Bands::at(int64_t index, int64_t group) const {
  const int64_t per_image = divide_up(all_rows, rows);
  const int64_t image = index / per_image * images, row = index % per_image * rows;
  const int64_t borrowed = std::min(halo, row);
  return {{image, std::min(images, batch - image)},
          {row - borrowed, std::min(rows, all_rows - row) + borrowed},
          group,
          borrowed};
}

}  // namespace spool::detail
