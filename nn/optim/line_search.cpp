#include "nn/optim/line_search.hpp"

#include <algorithm>
#include <cmath>

namespace spool::detail {
namespace {

/// Where in [from, to] the cubic through two points is least; the middle if it has no minimum.
double least_of_cubic(const LinePoint& a, const LinePoint& b, double from, double to) {
  if (a.length > b.length) return least_of_cubic(b, a, from, to);
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const double least =
      b.length - (b.length - a.length) * ((b.slope + root - bend) / (b.slope - a.slope + 2 * root));
  return std::isnan(least) ? (from + to) / 2 : std::min(std::max(least, from), to);
}

}  // namespace

LinePoint strong_wolfe(const std::function<LinePoint(double)>& probe, const LinePoint& start, double length,
                       double reach, int64_t retries) {
  const auto gains_too_little = [&](const LinePoint& point) {
    return point.loss > start.loss + 1e-4 * point.length * start.slope;
  };
  const auto is_level = [&](const LinePoint& point) { return std::abs(point.slope) <= -0.9 * start.slope; };

  // Go further until two points have a minimum between them.
  LinePoint low = start;
  LinePoint high = probe(length);
  int64_t tries = 0;
  for (; tries < retries; ++tries) {
    if (gains_too_little(high) || (tries > 1 && high.loss >= low.loss)) break;
    if (is_level(high)) return high;
    if (high.slope >= 0) break;
    length = least_of_cubic(low, high, high.length + 0.01 * (high.length - low.length), 10 * high.length);
    low = std::exchange(high, probe(length));
  }
  if (tries >= retries) low = start;
  if (low.loss > high.loss) std::swap(low, high);

  // Close in on it. A second try near an end, or one at the end, is moved inwards.
  bool was_near_end = false;
  for (; tries < retries && std::abs(high.length - low.length) * reach >= 1e-9; ++tries) {
    const double from = std::min(low.length, high.length);
    const double to = std::max(low.length, high.length);
    const double margin = 0.1 * (to - from);
    length = least_of_cubic(low, high, from, to);
    const bool is_near_end = std::min(to - length, length - from) < margin;
    const bool is_moved = is_near_end && (was_near_end || length >= to || length <= from);
    if (is_moved) length = to - length < length - from ? to - margin : from + margin;
    was_near_end = is_near_end && !is_moved;

    LinePoint point = probe(length);
    if (gains_too_little(point) || point.loss >= low.loss) {
      high = point;
      if (low.loss > high.loss) std::swap(low, high);
      continue;
    }
    if (is_level(point)) return point;
    if (point.slope * (high.length - low.length) >= 0) high = low;
    low = point;
  }
  return low;
}

}  // namespace spool::detail
