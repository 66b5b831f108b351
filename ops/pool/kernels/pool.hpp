#pragma once
#include <algorithm>
#include <cstdint>

#include "core/internal/compiler.hpp"

namespace spool::kernels {

/// Window `o` holds the image's positions `o * stride - padding + tap * dilation`.
struct PoolAxis {
  int64_t size, windows, taps, stride, padding, dilation;
};

struct PoolShape {
  PoolAxis rows, columns;
  bool counts_padding;
  bool adaptive;  ///< Only sizes and windows count.
};

/// The part of a window that lies in the image, and the size that its mean is taken over.
struct Span {
  int64_t first, end, divisor;
};

SPOOL_ALWAYS_INLINE inline Span span_of(const PoolShape& shape, const PoolAxis& axis, int64_t window) {
  if (shape.adaptive) {
    const int64_t first = window * axis.size / axis.windows;
    const int64_t end = ((window + 1) * axis.size + axis.windows - 1) / axis.windows;
    return {first, end, end - first};
  }
  const int64_t start = window * axis.stride - axis.padding;
  const int64_t stop = std::min(start + (axis.taps - 1) * axis.dilation + 1, axis.size + axis.padding);
  int64_t first = start;
  while (first < 0) first += axis.dilation;
  const int64_t end = std::min(stop, axis.size);
  return {first, end, shape.counts_padding ? stop - start : end - first};
}

/// Each works on `planes` planes. A place is a position within a plane of the image.
template <class T>
struct PoolKernels {
  void (*max_pool)(const PoolShape& shape, int64_t planes, const T* image, T* result, int32_t* places);
  void (*max_unpool)(const PoolShape& shape, int64_t planes, const T* result, const int32_t* places,
                     T* image);
  void (*avg_pool)(const PoolShape& shape, int64_t planes, const T* image, T* result);
  void (*avg_unpool)(const PoolShape& shape, int64_t planes, const T* result, T* image);
};

const PoolKernels<float>& pool_kernels(float);
const PoolKernels<double>& pool_kernels(double);

}  // namespace spool::kernels
