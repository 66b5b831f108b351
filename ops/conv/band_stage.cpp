#include "ops/conv/band_stage.hpp"

#include <algorithm>

namespace spool::detail {

BandStage::BandStage(const Tiling& tiling, const Band& largest, ScratchCutter& scratch)
    : tiling_(tiling),
      kernels_(kernels::lane_kernels()),
      largest_(largest),
      height_(tiling.padded_height(largest.rows.count)),
      pitch_(tiling.padded_width() * kernels_.lanes),
      slots_(scratch.take<int32_t>(height_ * tiling.columns.size)),
      corners_(scratch.take<int32_t>(tiling.tiles_in(largest))),
      taps_(scratch.take<int32_t>(tiling.taps())),
      pixels_(scratch.take<float>(largest.images.count * height_ * pitch_)) {}

void BandStage::prepare() {
  const TiledAxis &down = tiling_.rows, &across = tiling_.columns;
  const int64_t lanes = kernels_.lanes, margin = std::max<int64_t>(-across.origin, 0);
  const auto list = [&](int32_t* next, int64_t start, Size2d count, Size2d step) {
    for (int64_t y = 0; y < count.height; ++y) {
      for (int64_t x = 0; x < count.width; ++x)
        *next++ = static_cast<int32_t>(start + y * step.height * pitch_ + x * step.width * lanes);
    }
    return next;
  };
  list(slots_, margin * lanes, {height_, across.size}, 1);
  list(taps_, 0, {down.taps, across.taps}, {down.dilation, across.dilation});
  int32_t* next = corners_;
  for (int64_t image = 0; image < largest_.images.count; ++image) {
    next = list(next, image * height_ * pitch_ + (margin + across.origin) * lanes,
                {largest_.rows.count, across.tiles}, {down.step, across.step});
  }
  if (!tiling_.is_plain()) clear(largest_);
}

Interval BandStage::rows_between(int64_t first, int64_t end) const {
  first = std::clamp<int64_t>(first, 0, tiling_.rows.size);
  return {first, std::clamp(end, first, tiling_.rows.size) - first};
}

Interval BandStage::rows_read(const Band& band) const {
  return rows_between(top(band), top(band) + (band.rows.count - 1) * tiling_.rows.step + tiling_.rows.span());
}

int64_t BandStage::offset_of(const Band& band, int64_t image, int64_t vector, int64_t row) const {
  const int64_t planes = ((band.images.first + image) * tiling_.groups + band.group) * tiling_.channels;
  return (planes + vector * kernels_.lanes) * tiling_.plane() +
         row * tiling_.columns.size * (tiling_.in_lanes ? kernels_.lanes : 1);
}

void BandStage::load(const Band& band, int64_t vector, const float* tensor, float* place,
                     kernels::Pacer& pacer) const {
  const Interval rows = rows_read(band);
  const int64_t above = rows.count > 0 ? rows.first - top(band) : 0,
                count = rows.count * tiling_.columns.size;
  if (band.rows.count < tiling_.rows.tiles && !tiling_.is_plain()) {
    // Another band of the image may have had pixels where this one has padding.
    std::fill_n(place, above * pitch_, 0.0F);
    if (rows.first + rows.count == tiling_.rows.size)
      std::fill(place + (above + rows.count) * pitch_, place + height_ * pitch_, 0.0F);
    if (rows.count == 0) std::fill_n(place, height_ * pitch_, 0.0F);
  }
  const int64_t planes = std::min(kernels_.lanes, tiling_.channels - vector * kernels_.lanes);
  for (int64_t image = 0; image < band.images.count; ++image) {
    const float* from = tensor + offset_of(band, image, vector, rows.first);
    float* to = place + (image * height_ + above) * pitch_;
    tiling_.in_lanes ? kernels_.scatter({slots_, static_cast<size_t>(count)}, from, to, pacer)
                     : kernels_.to_lanes({slots_, count, tiling_.plane()}, planes, from, to, pacer);
  }
}

void BandStage::clear(const Band& band) const {
  std::fill_n(pixels_, band.images.count * height_ * pitch_, 0.0F);
}

void BandStage::store(const Band& band, int64_t vector, float* place, const float* bias,
                      const Epilogue& epilogue, float* tensor, kernels::Pacer& pacer) const {
  const TiledAxis& down = tiling_.rows;
  const bool is_last = band.rows.first + band.rows.count == down.tiles;
  const Interval rows = rows_between(top(band) + band.borrowed * down.step,
                                     is_last ? down.size : top(band) + band.rows.count * down.step);
  const kernels::Offsets slots(slots_, static_cast<size_t>(rows.count * tiling_.columns.size));
  const int64_t planes = std::min(kernels_.lanes, tiling_.channels - vector * kernels_.lanes);
  for (int64_t image = 0; image < band.images.count && rows.count > 0; ++image) {
    float* from = place + (image * height_ + rows.first - top(band)) * pitch_;
    float* to = tensor + offset_of(band, image, vector, rows.first);
    if (bias != nullptr) kernels_.scatter_add(slots, nullptr, bias, 0, from, pacer);
    epilogue.apply(from, rows.count * pitch_);
    tiling_.in_lanes
        ? kernels_.gather(slots, from, to, pacer)
        : kernels_.from_lanes({slots_, std::ssize(slots), tiling_.plane()}, planes, from, to, pacer);
  }
}

void BandStage::fetch(const Band& band, Interval vectors, const float* tensor,
                      kernels::Lookahead& lookahead) const {
  const Interval rows = rows_read(band);
  const int64_t lanes = kernels_.lanes, plane = tiling_.plane(), unit = tiling_.in_lanes ? lanes : 1;
  const int64_t planes = std::min(vectors.count * lanes, tiling_.channels - vectors.first * lanes);
  const float* start = tensor + offset_of(band, 0, vectors.first, rows.first);
  if (band.rows.count == tiling_.rows.tiles) {
    lookahead.add(start, {tiling_.groups * tiling_.channels * plane, 1},
                  {0, 0, band.images.count, planes * plane});
  } else {
    lookahead.add(start, {plane * unit, 1}, {0, 0, planes / unit, rows.count * tiling_.columns.size * unit});
  }
}

}  // namespace spool::detail
