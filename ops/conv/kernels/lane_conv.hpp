// Convolutions on an image whose planes lie across the lanes, so that each pixel is whole vectors wherever it
// is. Tiled and depthwise ones work so, and the gradients that are known only at the winners of a max pool.
#pragma once
#include <cstdint>
#include <new>
#include <span>

#include "core/internal/compiler.hpp"
#include "ops/matmul/kernels/gemm_lookahead.hpp"

namespace spool::kernels {

/// In floats, as are all strides here.
using Offsets = std::span<const int32_t>;

/// Fetches what the next stage of a job needs while kernels work on this one. They count their work in
/// multiply-adds of vectors, and each stage is expected to take as long as the one before.
class Pacer {
 public:
  /// `queue(lookahead)` says what to fetch.
  template <class Queue>
  void begin_stage(const Queue& queue) {
    queue(*new (&lookahead_) Lookahead);
    lookahead_.spread_over(steps_ * 7 / 8);
    steps_ = wait_ = 0;
  }
  SPOOL_ALWAYS_INLINE void advance(int64_t steps) {
    steps_ += steps;
    for (wait_ -= steps; wait_ < 0;) wait_ += lookahead_.fetch();
  }

 private:
  Lookahead lookahead_;
  int64_t steps_ = 0, wait_ = 0;
};

/// Pixel `p` of the planes is the vector at `slots[p]`.
struct LaneImage {
  const int32_t* slots;
  int64_t pixels;
  int64_t plane_stride;
};

/// Square patches of adjacent vectors, and their points: point `p` of patch `i` is vector `i` of array `p`.
struct Patches {
  Offsets corners;
  int64_t pitch;
  int64_t point_stride;
};

/// Winograd's F(4 x 4, 3 x 3). In the 36 points of a patch, a convolution is a product point by point.
struct WinogradKernels {
  static constexpr int64_t image_side = 6, result_side = 4, points = 36;
  using ToPoints = void (*)(const Patches& patches, const float* from, float* points, Pacer& pacer);
  /// Returns whether all that it wrote is finite.
  using FromPoints = bool (*)(const Patches& patches, const float* points, float* to, Pacer& pacer);

  ToPoints from_image, from_result, from_weight;
  FromPoints to_result, to_weight;
};

/// An array of [points][vectors][rows] vectors.
struct TileStrides {
  int64_t point;
  int64_t vector;
};

/// For each point: c[vector][row] = the sum over `depth` of a scalar of a[row] times b[vector][depth].
struct LaneProduct {
  Offsets depth;  ///< Where each step's scalar is, from the start of a row of `a`.
  int64_t points, vectors, rows;
  TileStrides a, b, c;
  bool adds;  ///< To what is in `c`.
};

/// out[i * out_stride] = the sum over j of factors[j * factor_stride] * image[results[i] + terms[j]]
struct LaneSums {
  Offsets results, terms;
  int64_t factor_stride, out_stride;
  bool adds;
};

struct PooledShape {
  const int32_t* corners;  ///< For each place of the convolution's result, where its window starts.
  const int32_t* reach;    ///< For each vector of a window, how far it is from that start.
  int64_t vectors;         ///< In a window, and in a packed filter.
  int64_t filters;
  int64_t winners;  ///< For each filter.
  int64_t band;     ///< So many winners in a row have windows that fit the first-level cache together.
};

struct LaneKernels {
  int64_t lanes;
  /// Of at most `lanes` planes. The other lanes get zeros, which a later slot may overwrite if slots ascend.
  void (*to_lanes)(const LaneImage& layout, int64_t planes, const float* from, float* to, Pacer& pacer);
  /// The way back, from aligned slots.
  void (*from_lanes)(const LaneImage& layout, int64_t planes, const float* from, float* to, Pacer& pacer);
  /// to[i] = from[slots[i]], in vectors.
  void (*gather)(Offsets slots, const float* from, float* to, Pacer& pacer);
  /// to[slots[i]] = from[i]
  void (*scatter)(Offsets slots, const float* from, float* to, Pacer& pacer);
  /// to[slots[i]] += factor * from[i * stride]. The factor is a vector, or null for 1.
  void (*scatter_add)(Offsets slots, const float* factor, const float* from, int64_t stride, float* to,
                      Pacer& pacer);
  void (*sum_products)(const LaneSums& sums, const float* image, const float* factors, float* out,
                       Pacer& pacer);
  /// The rows of `a` are adjacent vectors.
  void (*multiply)(const LaneProduct& product, const float* a, const float* b, float* c, Pacer& pacer);
  /// The rows of `a` are the lanes of its vectors.
  void (*multiply_lanes)(const LaneProduct& product, const float* a, const float* b, float* c, Pacer& pacer);
  WinogradKernels winograd;
  /// For each winner: its filter += its gradient * its window.
  void (*add_to_filters)(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                         float* filters);
  /// For each winner: its window += its gradient * its filter.
  void (*add_to_image)(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                       float* filters);
};

const LaneKernels& lane_kernels();

}  // namespace spool::kernels
