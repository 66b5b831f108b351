// What a compiled step does, and what it costs.
#pragma once
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace spool {

struct KernelReport {
  std::string name;
  std::string shapes;
  int64_t multiply_adds = 0;
  double microseconds = 0;  ///< The mean since time_kernels(); 0 without it.
};

struct StepReport {
  std::vector<KernelReport> kernels;
  int64_t multiply_adds = 0;
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;    ///< The least that any arena for this order of kernels could have.
  int64_t recordings = 0;         ///< How often the function has been recorded.
  int64_t skipped_steps = 0;      ///< By skip_nonfinite.
  int64_t total_arena_bytes = 0;  ///< Of all the step's plans. On the CPU they share one arena.
};

std::string to_string(const StepReport& report);
std::ostream& operator<<(std::ostream& out, const StepReport& report);

}  // namespace spool
