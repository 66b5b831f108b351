// Softmax and its logarithm, along contiguous rows or down columns. Sizes are not 0.
#pragma once
#include <cstdint>

namespace spool::kernels {

enum class SoftmaxKind : int64_t {
  plain,
  logarithm,
  masked,  ///< As `plain`, but a line that is all -inf gives zeros and not NaN.
};

template <class T>
struct SoftmaxKernels {
  void (*rows)(SoftmaxKind kind, const T* x, T* y, int64_t rows, int64_t size);
  /// `y` is the forward result, and `dy` its gradient.
  void (*rows_backward)(SoftmaxKind kind, const T* y, const T* dy, T* dx, int64_t rows, int64_t size);

  /// The same down the first `columns` columns of [size, stride].
  void (*columns)(SoftmaxKind kind, const T* x, T* y, int64_t size, int64_t stride, int64_t columns);
  void (*columns_backward)(SoftmaxKind kind, const T* y, const T* dy, T* dx, int64_t size, int64_t stride,
                           int64_t columns);

  /// For cross-entropy: each row's maximum and log(sum(exp(x - maximum))), in arrays of `max_rows` elements,
  /// and unless `y` is null its softmax times factors[row].
  static constexpr int64_t max_rows = 16;
  void (*scaled_rows)(const T* x, const T* factors, T* y, T* maxima, T* log_totals, int64_t rows,
                      int64_t size);
};

const SoftmaxKernels<float>& softmax_kernels(float);
const SoftmaxKernels<double>& softmax_kernels(double);

}  // namespace spool::kernels
