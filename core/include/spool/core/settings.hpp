// Settings of the process and of the calling thread.
#pragma once
#include <cstdint>

namespace spool {

/// The most threads that one op uses, process-wide. At most the cores that the process started with, and by
/// default those of them that the calling thread may use. Results are the same bit for bit at any count.
void set_num_threads(int count);
/// The most threads that one op uses.
int get_num_threads();

/// Restarts the calling thread's random numbers.
void manual_seed(uint64_t seed);

/// Whether this thread records ops for backward().
bool is_grad_enabled();

/// While one lives, ops on this thread record no history.
class [[maybe_unused]] NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool previous_;
};

}  // namespace spool
