// The last passes, which decide how much room the steps' temporaries take.
#pragma once
#include <functional>

#include "targets/c/lower.hpp"
#include "targets/c/work.hpp"

namespace spool::detail::c {

/// Has training steps compute again what is cheap to, and any step as much more as it takes to fit a `budget`
/// that is not 0. Then makes the chains, and adds the undoing.
void fit_in_ram(std::vector<Function>& functions, int64_t budget,
                const std::function<int64_t(const WorkSizes&)>& state_bytes);

}  // namespace spool::detail::c
