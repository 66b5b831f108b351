#pragma once
#include <cstddef>
#include <cstdint>

namespace spool {

/// As the padding of a convolution with a stride of 1: what keeps the size. An odd one out goes at the end.
inline constexpr int64_t same_padding = INT64_MIN;

/// A height and a width: `{3, 5}`, or one number for both.
struct Size2d {
  constexpr Size2d(int64_t both) : height(both), width(both) {}
  constexpr Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  /// A padding by its name: "same" or "valid".
  template <size_t length>
  Size2d(const char (&name)[length]) : Size2d(padding_named(name)) {}
  /// Compares all fields.
  bool operator==(const Size2d&) const = default;

  int64_t height;  ///< Along the rows' dim.
  int64_t width;   ///< Along the last dim.

 private:
  static int64_t padding_named(const char* name);
};

}  // namespace spool
