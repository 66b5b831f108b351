// The kernels that follow indices, or make them.
#include "targets/cuda/kernels/bags.cuh"
#include "targets/cuda/kernels/indexing.cuh"
#include "targets/cuda/kernels/patterns.cuh"
#include "targets/cuda/kernels/sparse_values.cuh"

namespace spool::detail::gpu {

KernelTable indexed_kernels() {
  return {bag_kernels, indexing_kernels, pattern_kernels, sparse_value_kernels};
}

}  // namespace spool::detail::gpu
