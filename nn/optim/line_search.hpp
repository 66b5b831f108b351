// The length of a step along a direction of descent (Nocedal and Wright, Numerical Optimization, 3.5).
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>

namespace spool::detail {

/// What is found `length` along the direction.
struct LinePoint {
  double length;
  double loss;  ///< Infinite in place of NaN, so that a search backs away.
  double slope;
  Tensor gradient;
};

/// A point that meets the strong Wolfe conditions, or the best found in `1 + retries` calls of `probe`.
/// `reach` is the direction's largest element.
LinePoint strong_wolfe(const std::function<LinePoint(double)>& probe, const LinePoint& start, double length,
                       double reach, int64_t retries);

}  // namespace spool::detail
