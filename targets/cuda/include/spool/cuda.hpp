// The GPU behind Device::cuda. Linking spool::cuda is enough to use it; this header only adds its controls.
#pragma once
#include <cstdint>
#include <string>

namespace spool::cuda {

/// Whether there is a GPU that the driver lets this program use, and that the kernels were built for.
bool is_available();
/// The reason if there is none, and otherwise empty.
std::string why_unavailable();
/// The GPU's model.
std::string device_name();
/// Waits for all that has been started on the GPU. Reading a value waits by itself.
void synchronize();

/// What Spool holds of the GPU's memory.
struct MemoryUse {
  int64_t in_use_bytes = 0;  ///< By tensors and plans.
  int64_t cached_bytes = 0;  ///< Freed, and kept for the next tensor of about that size.
};
/// The figures at this moment.
MemoryUse memory_use();
/// Hands the cached memory back to the driver, as happens by itself when memory runs out.
void empty_cache();

}  // namespace spool::cuda
