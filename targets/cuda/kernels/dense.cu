// The kernels that combine many elements of dense tensors.
#include "targets/cuda/kernels/conv.cuh"
#include "targets/cuda/kernels/norm.cuh"
#include "targets/cuda/kernels/pool.cuh"
#include "targets/cuda/kernels/product.cuh"
#include "targets/cuda/kernels/reduce.cuh"
#include "targets/cuda/kernels/softmax.cuh"

namespace spool::detail::gpu {

KernelTable dense_kernels() {
  KernelTable table;
  add_conv_kernels(table);
  add_norm_kernels(table);
  add_pool_kernels(table);
  add_product_kernels(table);
  add_reduce_kernels(table);
  add_softmax_kernels(table);
  return table;
}

}  // namespace spool::detail::gpu
