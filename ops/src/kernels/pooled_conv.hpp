// A convolution's gradients when that of its result is known only at the winners of a max pool. The image
// lies with its channels last, so that a window is a few vectors wherever it is.
#pragma once
#include <cstdint>

namespace spool::kernels {

struct PooledShape {
  const int32_t*
      corners;  ///< For each place of the convolution's result, where its window starts in the image.
  const int32_t* reach;  ///< For each vector of a window, how far it is from that start.
  int64_t vectors;       ///< In a window, and in a packed filter.
  int64_t filters;
  int64_t winners;  ///< For each filter.
  int64_t band;     ///< So many winners in a row have windows that fit the first-level cache together.
};

struct PooledKernels {
  int64_t lanes;
  /// to[column * to_stride + row] = from[row * from_stride + column]
  void (*transpose)(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                    int64_t to_stride);
  /// For each winner: its filter += its gradient * its window.
  void (*add_to_filters)(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                         float* filters);
  /// For each winner: its window += its gradient * its filter.
  void (*add_to_image)(const PooledShape& shape, const float* grads, const int32_t* places, float* image,
                       float* filters);
};

const PooledKernels& pooled_kernels();

}  // namespace spool::kernels
