// Layer, RMS and batch normalization. A null weight counts as ones, and a null bias as zeros.
#pragma once
#include <cstdint>

namespace spool::kernels {

template <class T>
struct NormForward {
  const T* x;
  const T* weight;
  const T* bias;
  T* y;
  T* mean;    ///< One per row or channel, as is the next.
  T* spread;  ///< Of a row, 1 / sqrt(variance + eps). Of a channel, the biased variance.
  T eps;
};

template <class T>
struct NormBackward {
  const T* dy;
  const T* x;
  const T* weight;
  const T* mean;
  const T* spread;
  T* dx;
  T* dweight;
  T* dbias;
  T eps;
};

/// [batch, channels, plane]
struct ChannelLayout {
  int64_t batch;
  int64_t channels;
  int64_t plane;
};

template <class T>
struct NormKernels {
  /// Rows [begin, end) of `size` elements. Unless they are `centered`, their mean is taken as 0.
  void (*rows)(const NormForward<T>& arrays, bool centered, int64_t size, int64_t begin, int64_t end);
  /// dweight and dbias get the sums over these rows alone.
  void (*rows_backward)(const NormBackward<T>& arrays, bool centered, int64_t size, int64_t begin,
                        int64_t end);

  /// Channels [begin, end). Unless it is to `measure` them, the kernel only reads `mean` and `spread`.
  void (*channels)(const NormForward<T>& arrays, bool measure, const ChannelLayout& layout, int64_t begin,
                   int64_t end);
  /// For measured statistics.
  void (*channels_backward)(const NormBackward<T>& arrays, const ChannelLayout& layout, int64_t begin,
                            int64_t end);
};

const NormKernels<float>& norm_kernels(float);
const NormKernels<double>& norm_kernels(double);

}  // namespace spool::kernels
