// Convolutions on an image whose planes lie across the lanes, so that each pixel is whole vectors wherever it
// is. Depthwise ones work so, and the gradients that are known only at the winners of a max pool.
#pragma once
#include <cstdint>
#include <span>

#include "ops/internal/kernels/conv.hpp"

namespace spool::kernels {

/// Pixel `p` of the planes is the vector at `slots[p]`. Slots ascend.
struct LaneImage {
  const int32_t* slots;
  int64_t pixels;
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
  /// Of at most `lanes` planes. The other lanes get zeros, which a later slot may overwrite.
  void (*to_lanes)(const LaneImage& layout, int64_t planes, const float* from, float* to);
  /// The way back, from aligned slots.
  void (*from_lanes)(const LaneImage& layout, int64_t planes, const float* from, float* to);
  /// In vectors: out[result.weight] = start + the sum over terms of factors[term.weight] * image[result.run +
  /// term.run]. Without a `start`, adds to `out`. There is at least one result.
  void (*sum_products)(std::span<const ConvTerm> results, std::span<const ConvTerm> terms, const float* image,
                       const float* factors, const float* start, float* out);
  /// For each winner: its filter += its gradient * its window.
  void (*add_to_filters)(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                         float* filters);
  /// For each winner: its window += its gradient * its filter.
  void (*add_to_image)(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                       float* filters);
};

const LaneKernels& lane_kernels();

}  // namespace spool::kernels
