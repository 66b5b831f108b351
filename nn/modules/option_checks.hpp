// Checks on the numbers that layers, optimizers and schedules are given. Each returns the value.
#pragma once
#include <cmath>

#include "core/internal/fail.hpp"

namespace spool::detail {

inline double require_non_negative(const char* who, const char* option, double value) {
  if (!std::isfinite(value) || value < 0)
    fail(who, "{} must be finite and at least 0, got {}", option, value);
  return value;
}

inline int64_t require_at_least(const char* who, const char* option, int64_t value, int64_t least) {
  if (value < least) fail(who, "{} must be at least {}, got {}", option, least, value);
  return value;
}

inline double require_probability(const char* who, const char* option, double value) {
  if (std::isnan(value) || value < 0 || value > 1) fail(who, "{} must be in [0, 1], got {}", option, value);
  return value;
}

}  // namespace spool::detail
