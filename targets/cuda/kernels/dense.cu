// The kernels that combine many elements of dense tensors.
#include "targets/cuda/kernels/conv.cuh"
#include "targets/cuda/kernels/norm.cuh"
#include "targets/cuda/kernels/pool.cuh"
#include "targets/cuda/kernels/product.cuh"
#include "targets/cuda/kernels/reduce.cuh"
#include "targets/cuda/kernels/softmax.cuh"

namespace spool::detail::gpu {

KernelTable dense_kernels() {
  return {conv_kernels, norm_kernels, pool_kernels, product_kernels, reduce_kernels, softmax_kernels};
}

}  // namespace spool::detail::gpu
