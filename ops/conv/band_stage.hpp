#pragma once
#include <utility>

#include "ops/conv/kernels/lane_conv.hpp"
#include "ops/internal/conv/tiling.hpp"

namespace spool::detail {

/// Hands out a worker's scratch. Without a start, it only counts.
class ScratchCutter {
 public:
  explicit ScratchCutter(void* start = nullptr, int64_t offset = 0) : start_(start), bytes_(offset) {}
  template <class T>
  T* take(int64_t count) {
    const int64_t at = std::exchange(bytes_, bytes_ + whole_lines(count * int64_t{sizeof(T)}));
    return start_ != nullptr ? reinterpret_cast<T*>(static_cast<std::byte*>(start_) + at) : nullptr;
  }
  int64_t bytes() const { return bytes_; }

 private:
  void* start_;
  int64_t bytes_;
};

/// One vector of a band's channels, padded, on its way from or to a tensor of either layout.
class BandStage {
 public:
  BandStage(const Tiling& tiling, const Band& largest, ScratchCutter& scratch);
  /// Writes the tables and the padding.
  void prepare();

  float* pixels() const { return pixels_; }
  int64_t pitch() const { return pitch_; }
  /// Where each tile starts, and how far each of its taps is from there.
  kernels::Offsets corners(const Band& band) const {
    return {corners_, static_cast<size_t>(tiling_.tiles_in(band))};
  }
  kernels::Offsets taps() const { return {taps_, static_cast<size_t>(tiling_.taps())}; }

  /// The place is pixels(), or any other if the tiling is plain. Here and below, `vector` counts in a group.
  void load(const Band& band, int64_t vector, const float* tensor, float* place, kernels::Pacer& pacer) const;
  void clear(const Band& band) const;
  /// `bias` is null, or has a value for each lane.
  void store(const Band& band, int64_t vector, float* place, const float* bias, const Epilogue& epilogue,
             float* tensor, kernels::Pacer& pacer) const;
  void fetch(const Band& band, Interval vectors, const float* tensor, kernels::Lookahead& lookahead) const;

 private:
  /// The tensor's row that is the band's first.
  int64_t top(const Band& band) const { return tiling_.rows.origin + band.rows.first * tiling_.rows.step; }
  Interval rows_between(int64_t first, int64_t end) const;
  Interval rows_read(const Band& band) const;
  int64_t offset_of(const Band& band, int64_t image, int64_t vector, int64_t row) const;

  const Tiling& tiling_;
  const kernels::LaneKernels& kernels_;
  Band largest_;
  int64_t height_, pitch_;
  int32_t *slots_, *corners_, *taps_;
  float* pixels_;
};

}  // namespace spool::detail
