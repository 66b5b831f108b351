// The vector code of convolutions. It works on packed blocks, in which each (channel, tap) pair of the sum
// sees its values for all of the block's pixels as one contiguous run.
#pragma once
#include <cstdint>

namespace spool::kernels {

/// Where one (channel, tap) pair finds its run in the packed block, and its weight in a filter.
struct ConvTerm {
  int64_t run;
  int64_t weight;
};

struct ConvBlock {
  const ConvTerm* terms;
  int64_t term_count;
  int64_t pixels;
  int64_t filters;
  int64_t filter_stride;  ///< Between two filters' weights.
  int64_t plane_stride;   ///< Between two filters' pixels.
};

/// What the sums start from: the results of earlier channels, or else a bias, or else zero.
template <class T>
struct ConvStart {
  const T* planes;
  int64_t plane_stride;
  const T* bias;
};

/// Pixels [begin, end) of a block.
struct PixelRange {
  int64_t begin;
  int64_t end;
};

/// The terms of a block come in `count` equal sets, each of which sees only padding outside its range.
struct LiveTerms {
  const PixelRange* ranges;
  int64_t count;
};

struct BoxStrides {
  int64_t plane;
  int64_t row;
  int64_t column;
};

struct Box {
  int64_t planes;
  int64_t rows;
  int64_t columns;
  BoxStrides from;
  BoxStrides to;
};

template <class T>
struct ConvKernels {
  int64_t lanes;
  void (*copy_box)(const Box& box, const T* from, T* to);
  /// planes[f][p] = start + the sum over terms of weight[f][term] * packed[term][p]
  /// There are at least `lanes` pixels, and a multiple of that if `planes` is what the sums start from.
  void (*apply_filters)(const ConvBlock& block, const LiveTerms& live, const T* packed, const T* weight,
                        const ConvStart<T>& start, T* planes);
  /// weight[f][term] += the sum over pixels of planes[f][p] * packed[term][p]
  /// The terms are in the order of their weights, which lie side by side.
  void (*add_to_filters)(const ConvBlock& block, const T* packed, const T* planes, T* weight);
  void (*fill)(T* to, T value, int64_t count);
};

const ConvKernels<float>& conv_kernels(float);
const ConvKernels<double>& conv_kernels(double);

}  // namespace spool::kernels
