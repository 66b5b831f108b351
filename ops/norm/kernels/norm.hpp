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

/// Channels [begin, end) of some parts of a batch. Each part's sums are kept apart, so threads may share
/// either.
struct ChannelBlock {
  int64_t begin, end;
  int64_t first_part, end_part;
};

/// [batch, channels, plane], or [batch, channels / lanes, plane, lanes] if it is `in_lanes`.
struct ChannelLayout {
  int64_t batch, channels, plane;
  bool in_lanes;
  int64_t parts, samples_per_part;
};

/// What follows a batch norm in the same pass: y = clamp(y + addend). An infinite `high` stands for relu.
template <class T>
struct NormEpilogue {
  const T* addend;
  bool clamps;
  T low, high;
};

template <class T>
struct NormKernels {
  /// Rows [begin, end) of `size` elements. Unless they are `centered`, their mean is taken as 0.
  void (*rows)(const NormForward<T>& arrays, bool centered, int64_t size, int64_t begin, int64_t end);
  /// dweight and dbias get the sums over these rows alone.
  void (*rows_backward)(const NormBackward<T>& arrays, bool centered, int64_t size, int64_t begin,
                        int64_t end);

  // Each direction of a batch norm has two passes. The first fills `sums`, two for each channel of each part.
  // The second needs those of all parts, and writes what there is one of per channel if its block has the
  // first part.
  void (*measure)(const T* x, const ChannelLayout& layout, ChannelBlock block, T* sums);
  /// Without `sums`, it only reads `mean` and `spread`.
  void (*normalize)(const NormForward<T>& arrays, const NormEpilogue<T>& epilogue,
                    const ChannelLayout& layout, ChannelBlock block, const T* sums);
  /// For measured statistics. `dy` may be from before a clamp's backward op, if the norm had no addend.
  using BackwardPass = void (*)(const NormBackward<T>& arrays, const T* bias, const NormEpilogue<T>& epilogue,
                                const ChannelLayout& layout, ChannelBlock block, T* sums);
  BackwardPass sum_gradients, spread_gradients;
};

const NormKernels<float>& norm_kernels(float);
const NormKernels<double>& norm_kernels(double);

}  // namespace spool::kernels
