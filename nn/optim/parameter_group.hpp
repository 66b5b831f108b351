// What an optimizer keeps.
#pragma once
#include <optional>

#include "ops/internal/updates.hpp"

namespace spool::detail {

/// What the making of a schedule did to a group's rate.
struct ScheduleStart {
  Tensor steps;  ///< The schedule's count.
  double rate_before;
  double rate_after;
};

struct ParameterGroup {
  UpdateAttrs attrs;
  std::array<const char*, kernels::max_state_arrays> state_names = {};
  double initial_state = 0;
  bool keeps_sparse = false;  ///< Whether a sliced gradient goes to the sliced op, and is not made dense.

  Tensor rate = {};
  mutable std::optional<ScheduleStart> schedule_start = {};  ///< Until the next step or set_lr().
  /// For each parameter, the inputs of its update in the order of updates.hpp, up to the rate. The gradient's
  /// place is filled only during a step.
  std::vector<std::vector<Tensor>> operands = {};
};

}  // namespace spool::detail
