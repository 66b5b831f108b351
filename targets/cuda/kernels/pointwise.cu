// The kernels with a thread for each element. Thrust's headers are slow to compile, so families share a file.
#include "targets/cuda/kernels/elementwise.cuh"
#include "targets/cuda/kernels/random.cuh"
#include "targets/cuda/kernels/step.cuh"
#include "targets/cuda/kernels/updates.cuh"

namespace spool::detail::gpu {

KernelTable pointwise_kernels() {
  KernelTable table{{&check_finite_op, run_check_finite}};
  add_elementwise_kernels(table);
  add_random_kernels(table);
  add_update_kernels(table);
  return table;
}

}  // namespace spool::detail::gpu
