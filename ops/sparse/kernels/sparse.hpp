// Vector kernels on the dense slices that sparse indices point to.
#pragma once
#include <cstdint>

#include "ops/index/kernels/indexing.hpp"

namespace spool::kernels {

/// `out[row] = sum of weights[e] * table[slices[e]]` for `e` in [row_ptr[row], row_ptr[row + 1]), in order.
template <class T>
struct WeightedSums {
  T* out;  ///< Contiguous rows of `width`.
  const int64_t* row_ptr;
  const int64_t* slices;
  const T* weights;  ///< Null means ones.
  const T* table;
  int64_t slice_stride;
  int64_t element_stride = 1;  ///< Read by weighted_sums_by_element alone.
  int64_t width;
  bool prefetch;  ///< Pays only for a table that the second-level cache cannot hold.
};

template <class T>
struct SparseKernels {
  /// Both do rows [begin, end), and give the same bits. The first needs contiguous slices.
  void (*weighted_sums)(const WeightedSums<T>& job, int64_t begin, int64_t end);
  void (*weighted_sums_by_element)(const WeightedSums<T>& job, int64_t begin, int64_t end);
  /// The first again, with `ids` for the job's slices, and without those that are `padding`.
  void (*bag_sums)(const WeightedSums<T>& job, IndexList ids, int64_t padding, int64_t begin, int64_t end);
  void (*add)(T* to, const T* from, int64_t count);
  T (*dot)(const T* a, const T* b, int64_t count);
  T (*sum)(const T* values, int64_t count);
};

const SparseKernels<float>& sparse_kernels(float);
const SparseKernels<double>& sparse_kernels(double);

}  // namespace spool::kernels
