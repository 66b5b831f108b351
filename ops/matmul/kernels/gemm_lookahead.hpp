// Fetches what the product needs next into L2, a little at a time, from within its inner loop.
#pragma once
#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/internal/compiler.hpp"
#include "ops/internal/kernels/gemm.hpp"
#include "ops/internal/kernels/sizes.hpp"

namespace spool::kernels {

/// The processor's own prefetchers stop at the end of a page, which long strides cross at every row. Asking
/// for a whole block at once is no better: the core then waits, since it can track only a dozen misses.
class Lookahead {
 public:
  static constexpr int64_t never = std::numeric_limits<int64_t>::max();

  Lookahead() {}  // NOLINT: only the first count_ regions are ever read

  /// Queues the `slice`th of `slices` even parts of a block of `matrix`, if its rows or columns are
  /// contiguous.
  SPOOL_ALWAYS_INLINE void add(const float* matrix, MatrixStrides strides, GemmBlock block, int64_t slice = 0,
                               int64_t slices = 1) {
    if (matrix == nullptr || (strides.column != 1 && strides.row != 1)) return;
    const bool by_rows = strides.column == 1;
    const int64_t all_lines = by_rows ? block.rows : block.columns,
                  length = by_rows ? block.columns : block.rows;
    const int64_t stride = by_rows ? strides.row : strides.column;
    const int64_t each = divide_up(all_lines, slices), lines = std::min(each, all_lines - slice * each);
    if (lines <= 0 || length <= 0) return;
    const float* corner = matrix + block.row * strides.row + block.column * strides.column;
    regions_[count_++] = {corner + slice * each * stride, lines, length, stride};
    requests_ += lines * divide_up(length, request);
  }

  /// Spreads the queue over this many steps of the inner loop.
  void spread_over(int64_t steps) {
    interval_ = std::max<int64_t>(steps / std::max<int64_t>(requests_, 1), 2);
  }

  /// Makes one request, and says in how many steps the next is due.
  SPOOL_ALWAYS_INLINE int64_t fetch() {
    if (left_in_line_ <= 0) {
      if (lines_left_ == 0) {
        if (next_ == count_) return never;
        region_ = regions_[next_++];
        lines_left_ = region_.lines;
      } else {
        region_.line += region_.stride;
      }
      --lines_left_;
      at_ = region_.line;
      left_in_line_ = region_.length;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < request; i += per_line) prefetch_line<Prefetch::to_second_level>(at_ + i);
    at_ += request;
    left_in_line_ -= request;
    return interval_;
  }

 private:
  static constexpr int64_t per_line = cache_line / 4;
  static constexpr int64_t request = 4 * per_line;  ///< A third of the misses that the core can track.

  struct Region {
    const float* line;
    int64_t lines;
    int64_t length;
    int64_t stride;
  };
  Region regions_[2 + GemmSink::most_arrays];  ///< A, B, and the arrays that are laid out as C.
  int64_t count_ = 0;
  int64_t next_ = 0;
  Region region_ = {};  ///< The one in hand, from its present line on.
  const float* at_ = nullptr;
  int64_t lines_left_ = 0;
  int64_t left_in_line_ = 0;
  int64_t requests_ = 0;
  int64_t interval_ = 0;
};

}  // namespace spool::kernels
