// What an optimizer keeps.
#pragma once
#include <spool/optim/optimizers.hpp>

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
  std::vector<std::string> state_names = {};  ///< One for each array, in use or not.
  double initial_state = 0;
  bool keeps_sparse = false;  ///< Whether a sliced gradient goes to the sliced op, and is not made dense.
  /// If set, this keeps the state and a count of steps, and its direction goes to plain SGD.
  optim::Rule rule = {};
  /// If set, this makes the whole step, and keeps `search_state`.
  Tensor (*search)(const ParameterGroup&, const std::function<Tensor()>& closure) = nullptr;
  optim::LBFGSOptions search_options = {};
  StateDict search_state = {};

  Tensor rate = {};
  mutable std::optional<ScheduleStart> schedule_start = {};  ///< Until the next step or set_lr().
  /// For each parameter, the inputs of its update in the order of updates.hpp, up to the rate. The gradient's
  /// place is filled only during a step. The arrays are scalars until the parameter is to be trained.
  std::vector<std::vector<Tensor>> operands = {};
};

}  // namespace spool::detail
