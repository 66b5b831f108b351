#pragma once
#include <spool/ops/size2d.hpp>

#include "tests/support/expect.hpp"
#include "tests/support/sequence.hpp"

namespace spool::test {

/// Small whole numbers: their sums are exact in any order, and they tie often.
struct Dice {
  int64_t roll(int64_t low, int64_t high) { return low + sequence.below(high - low + 1); }
  Size2d pair(int64_t low, int64_t high) { return {roll(low, high), roll(low, high)}; }
  /// All but one value in `spacing` are zero.
  Tensor values(const Shape& shape, int64_t spacing = 1) {
    std::vector<float> all(static_cast<size_t>(shape.numel()));
    for (float& value : all) value = roll(1, spacing) == 1 ? static_cast<float>(roll(-3, 3)) : 0;
    return floats(all, shape);
  }
  Sequence sequence{1};
};

}  // namespace spool::test
