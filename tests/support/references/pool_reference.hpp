// Pooling by its definition, over the last two dims.
#pragma once
#include <spool/ops/pool.hpp>

#include <algorithm>
#include <cmath>

#include "tests/support/references/array.hpp"

namespace spool::test {

/// The flat indices of a window's values, and how many places it has within the padded image.
struct PoolWindow {
  std::vector<int64_t> indices;
  int64_t padded_size = 0;
};

/// Each result is `pool(window)`, called in row-major order. The stride must be given.
inline Array over_windows(const Shape& image, Size2d size, const MaxPool2dOptions& options,
                          const std::function<double(const PoolWindow&)>& pool) {
  const int64_t rank = image.rank();
  const Size2d extent{image[rank - 2], image[rank - 1]};
  const auto count = [&](int64_t Size2d::*side) {
    const int64_t room =
        extent.*side + 2 * options.padding.*side - options.dilation.*side * (size.*side - 1) - 1;
    const double steps = static_cast<double>(room) / static_cast<double>(options.stride.*side);
    const auto last = static_cast<int64_t>(options.ceil_mode ? std::ceil(steps) : std::floor(steps));
    return last * options.stride.*side < extent.*side + options.padding.*side ? last + 1 : last;
  };
  const Shape shape =
      image.replaced(rank - 2, count(&Size2d::height)).replaced(rank - 1, count(&Size2d::width));
  int64_t flat = 0;
  return generate(shape, [&](const Index& at) {
    const int64_t plane = flat++ / (shape[rank - 2] * shape[rank - 1]);
    PoolWindow window;
    for (int64_t tap = 0; tap < size.height * size.width; ++tap) {
      const int64_t y = at[rank - 2] * options.stride.height - options.padding.height +
                        tap / size.width * options.dilation.height;
      const int64_t x = at[rank - 1] * options.stride.width - options.padding.width +
                        tap % size.width * options.dilation.width;
      if (y < extent.height + options.padding.height && x < extent.width + options.padding.width)
        ++window.padded_size;
      if (y < 0 || y >= extent.height || x < 0 || x >= extent.width) continue;
      window.indices.push_back((plane * extent.height + y) * extent.width + x);
    }
    return pool(window);
  });
}

/// The first maximum, or the last NaN.
inline int64_t winner_of(const Array& x, const PoolWindow& window) {
  int64_t best = window.indices[0];
  for (const int64_t i : window.indices) {
    if (x[i] > x[best] || std::isnan(x[i])) best = i;
  }
  return best;
}

inline double divisor_of(const PoolWindow& window, bool count_include_pad) {
  return count_include_pad ? static_cast<double>(window.padded_size)
                           : static_cast<double>(window.indices.size());
}

inline double window_mean(const Array& x, const PoolWindow& window, bool count_include_pad) {
  double total = 0;
  for (const int64_t i : window.indices) total += x[i];
  return total / divisor_of(window, count_include_pad);
}

}  // namespace spool::test
