// The kernels with a thread for each element. Thrust's headers are slow to compile, so families share a file.
#include "targets/cuda/kernels/elementwise.cuh"
#include "targets/cuda/kernels/random.cuh"
#include "targets/cuda/kernels/step.cuh"
#include "targets/cuda/kernels/updates.cuh"

namespace spool::detail::gpu {

KernelTable pointwise_kernels() {
  return {elementwise_kernels, random_kernels, update_kernels, step_kernels};
}

}  // namespace spool::detail::gpu
