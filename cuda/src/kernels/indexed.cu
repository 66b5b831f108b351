// The kernels that follow indices, or make them.
#include "cuda/src/kernels/bags.cuh"
#include "cuda/src/kernels/indexing.cuh"
#include "cuda/src/kernels/patterns.cuh"
#include "cuda/src/kernels/sparse_values.cuh"

namespace spool::detail::gpu {

KernelTable indexed_kernels() {
  KernelTable table;
  add_bag_kernels(table);
  add_indexing_kernels(table);
  add_pattern_kernels(table);
  add_sparse_value_kernels(table);
  return table;
}

}  // namespace spool::detail::gpu
