// How a convolution whose channels lie across the lanes cuts its image and its result into tiles.
#pragma once
#include "ops/internal/conv/blocks.hpp"

namespace spool::detail {

/// Tile `i` holds the positions `origin + i * step + tap * dilation`. Those outside [0, size) are zeros.
struct TiledAxis {
  int64_t span() const { return (taps - 1) * dilation + 1; }
  /// So many tiles before one reach into it.
  int64_t halo() const { return (span() - 1) / step; }
  bool is_plain() const { return tiles == size && step == 1 && origin == 0 && taps == 1; }

  int64_t size, tiles, step, origin, taps, dilation;
};

/// Some rows of tiles of one image, or all those of several.
struct Band {
  Interval images, rows;
  int64_t group = 0;
  int64_t borrowed =
      0;  ///< So many rows at its start belong to the band before, but add to this one's pixels.
};

struct Tiling {
  /// The two sides of `problem`, with a tile for each square of `side` results.
  static Tiling of_image(const Correlation& problem, int64_t side);
  static Tiling of_result(const Correlation& problem, int64_t side);

  int64_t taps() const { return rows.taps * columns.taps; }
  int64_t plane() const { return rows.size * columns.size; }
  int64_t tiles() const { return rows.tiles * columns.tiles; }
  int64_t tiles_in(const Band& band) const { return band.images.count * band.rows.count * columns.tiles; }
  /// Each pixel is a tile.
  bool is_plain() const { return rows.is_plain() && columns.is_plain(); }

  /// In pixels, of a padded band with so many rows of tiles.
  int64_t padded_height(int64_t tile_rows) const;
  int64_t padded_width() const;

  TiledAxis rows, columns;
  int64_t groups, channels;  ///< The channels are those of one group.
  /// The tensor is [batch, channels / lanes, height, width, lanes], and not in planes.
  bool in_lanes = false;
};

/// Cuts a batch into bands of at most about `most_tiles`.
struct Bands {
  Bands() = default;
  /// If the tiles are `added` to the pixels, a band takes in those of the one before that reach it.
  Bands(const Tiling& tiling, int64_t images_in_batch, int64_t most_tiles, bool added = false);

  int64_t count() const { return divide_up(batch, images) * divide_up(all_rows, rows); }
  Band at(int64_t index, int64_t group) const;
  Band largest() const { return {{0, images}, {0, std::min(rows + halo, all_rows)}}; }

  int64_t batch = 0, all_rows = 1;
  int64_t images = 1, rows = 1, halo = 0;
};

}  // namespace spool::detail
