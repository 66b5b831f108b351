// Finds which kernels of a step must wait for which, from the memory that they touch.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace spool::detail::gpu {

struct Access {
  const void* first;
  int64_t bytes;
  bool writes;
};

/// For each task, the fewest earlier ones that it must wait for, if the effect is to be that of running all
/// in order.
std::vector<std::vector<size_t>> dependencies_of(const std::vector<std::vector<Access>>& tasks);

}  // namespace spool::detail::gpu
