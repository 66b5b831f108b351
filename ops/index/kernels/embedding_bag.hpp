// Kernels over bags of a table's rows. Ids and bounds have been checked.
#pragma once
#include "ops/index/kernels/indexing.hpp"

namespace spool::kernels {

/// Bag b holds ids[bounds[b]] up to ids[bounds[b + 1]], but for those that are `padding`.
struct Bags {
  IndexList ids;
  const int64_t* bounds;
  int64_t count;
  int64_t width;  ///< Of the table.
  int64_t padding;
};

/// All arrays have one floating dtype. Null `weights` count as ones.
struct BagKernels {
  /// For bags [begin, end): out[bag] = the sum of weights[i] * table[ids[i]].
  void (*sum)(const Bags&, const void* table, const void* weights, void* out, int64_t begin, int64_t end);
  /// For the table's rows [begin, end): out[id] = the sum of weights[i] * grads[bag] wherever ids[i] is id.
  void (*spread)(const Bags&, const void* grads, const void* weights, void* out, int64_t begin, int64_t end);
  /// For the ids of bags [begin, end): out[i] = table[ids[i]] . grads[bag].
  void (*dots)(const Bags&, const void* table, const void* grads, void* out, int64_t begin, int64_t end);
  /// For bags [begin, end): each column's first maximum or NaN, and its position in the table; else 0 and -1.
  void (*max)(const Bags&, const void* table, void* out, int64_t* positions, int64_t begin, int64_t end);
};
BagKernels bag_kernels(DType dtype);

}  // namespace spool::kernels
