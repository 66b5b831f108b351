// The kernels with a thread for each element. Families share a file, since nvcc starts slowly.
#include "targets/cuda/kernels/elementwise.cuh"
#include "targets/cuda/kernels/random.cuh"
#include "targets/cuda/kernels/step.cuh"
#include "targets/cuda/kernels/updates.cuh"

namespace spool::detail::gpu {

#ifdef __CUDACC__
int least_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }
#endif

KernelTable pointwise_kernels() {
  return {elementwise_kernels, random_kernels, update_kernels, step_kernels};
}

}  // namespace spool::detail::gpu
