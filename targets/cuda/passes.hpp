// The GPU's own choices over a recorded graph. Launches cost more than arithmetic, so they aim at fewer.
#pragma once
#include "compiler/internal/target.hpp"

namespace spool::detail::gpu {

const DeviceTarget& target();

/// Moves the instructions that read or write host memory to the front, and gives their number. Refuses a
/// graph in which the host would have to wait for the device.
size_t put_host_work_first(Graph& graph);

}  // namespace spool::detail::gpu
