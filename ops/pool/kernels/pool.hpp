#pragma once
#include <cstdint>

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
