#pragma once
#include <cstdint>

namespace spool {

/// A height and a width: `{3, 5}`, or one number for both.
struct Size2d {
  constexpr Size2d(int64_t both) : height(both), width(both) {}
  constexpr Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  bool operator==(const Size2d&) const = default;

  int64_t height;
  int64_t width;
};

}  // namespace spool
