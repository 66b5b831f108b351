// What a compiled step does, and what it costs.
#pragma once
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace spool {

/// One kernel of a plan.
struct KernelReport {
  std::string name;           ///< Its op, or its fused ops.
  std::string shapes;         ///< Of its operands, as text.
  int64_t multiply_adds = 0;  ///< For one call.
  double microseconds = 0;    ///< The mean since time_kernels(); 0 without it.
};

/// What a compiled step runs, and what that costs. It can be printed.
struct StepReport {
  std::vector<KernelReport> kernels;  ///< Of the plan used last, in their order.
  int64_t multiply_adds = 0;          ///< The sum over those kernels.
  int64_t arena_bytes = 0;            ///< The memory for that plan's temporaries.
  int64_t peak_live_bytes = 0;        ///< The least that any arena for this order of kernels could have.
  int64_t recordings = 0;             ///< How often the function has been recorded.
  int64_t skipped_steps = 0;          ///< By skip_nonfinite.
  int64_t total_arena_bytes = 0;      ///< Of all the step's plans. On the CPU they share one arena.
};

std::string to_string(const StepReport& report);
std::ostream& operator<<(std::ostream& out, const StepReport& report);

}  // namespace spool
