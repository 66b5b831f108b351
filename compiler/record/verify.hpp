// Holds a new recording against the one that a plan replays.
#pragma once
#include "compiler/internal/recording.hpp"

namespace spool::detail {

/// Empty if both do the same.
std::string first_difference(const Recording& planned, const Recording& fresh);

}  // namespace spool::detail
