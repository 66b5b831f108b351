// Line charts over epochs, as SVG.
#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace spool::detail {

struct Line {
  std::string label;
  std::span<const double> values;  ///< For epochs 1, 2 and so on. One that is not finite leaves a gap.
};

struct Panel {
  std::string title;
  std::vector<Line> lines;  ///< One or two, of the same length.
};

/// A `best_epoch` above 0 is marked. All text stays text, whatever it holds.
std::string draw_panels(const std::string& title, const std::vector<Panel>& panels, int64_t best_epoch);

}  // namespace spool::detail
