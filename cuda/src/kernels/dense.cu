// The kernels that combine many elements of dense tensors.
#include "cuda/src/kernels/conv.cuh"
#include "cuda/src/kernels/norm.cuh"
#include "cuda/src/kernels/pool.cuh"
#include "cuda/src/kernels/product.cuh"
#include "cuda/src/kernels/reduce.cuh"
#include "cuda/src/kernels/softmax.cuh"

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
