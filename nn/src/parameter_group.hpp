// What an optimizer keeps.
#pragma once
#include "ops/src/updates.hpp"

namespace spool::detail {

struct ParameterGroup {
  UpdateAttrs attrs;
  std::array<const char*, kernels::max_state_arrays> state_names = {};
  double initial_state = 0;
  bool keeps_sparse = false;  ///< Whether a sliced gradient goes to the sliced op, and is not made dense.

  Tensor rate = {};
  /// For each parameter, the inputs of its update in the order of updates.hpp, up to the rate. The gradient's
  /// place is filled only during a step.
  std::vector<std::vector<Tensor>> operands = {};
  /// Plans depend on this flag, so that a step is recorded again once another group is added.
  std::shared_ptr<bool> is_last = std::make_shared<bool>(true);
};

}  // namespace spool::detail
