// The kernels that follow indices, or make them.
#include "targets/cuda/kernels/bags.cuh"
#include "targets/cuda/kernels/indexing.cuh"
#include "targets/cuda/kernels/patterns.cuh"
#include "targets/cuda/kernels/sparse_values.cuh"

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
