// The kernels that a compiled step needs beside those of its ops.
#pragma once
#include "compiler/internal/fused.hpp"
#include "targets/cuda/job.hpp"

namespace spool::detail::gpu {

struct Move {
  void* to;
  const void* from;
  int64_t bytes;
};
/// Copies within the device, several to a launch.
void move_all(const LaunchMode& mode, std::span<const Move> moves);

/// Tells the host the verdict, without its having to wait for the kernels that follow.
void signal_verdict(const Status* status, volatile int32_t* signal);

}  // namespace spool::detail::gpu
