// What the core needs from a device other than the CPU. The library spool::cuda fills it in when a program
// links it, so the core is built the same with and without.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// All work on the device happens in the order of these calls. All but release() may throw spool::Error.
class Backend {
 public:
  virtual std::byte* allocate(int64_t bytes) = 0;
  /// Work that was started earlier may still use the memory.
  virtual void release(std::byte* memory, int64_t bytes) noexcept = 0;
  /// The host's memory is free for other uses once these two return.
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  virtual bool has_kernel(const Op& op) const = 0;
  /// Starts the op's kernel, and waits for it if it can fail. `buffers` has no scratch.
  virtual void run(const Call& call, const Buffers& buffers) = 0;

 protected:
  ~Backend() = default;
};

inline constinit Backend* cuda_backend = nullptr;

/// Refuses a device that the program has no back end for.
Backend& backend_of(Device device);

}  // namespace spool::detail
