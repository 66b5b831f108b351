// What kernels assume of the caches, and the arithmetic of cutting work into blocks.
#pragma once
#include <algorithm>
#include <cstdint>

#include "core/internal/compiler.hpp"

namespace spool::kernels {

using detail::Prefetch, detail::prefetch_line;

// In bytes. They are fixed, and not read from the processor, so that the bits of a result are too.
inline constexpr int64_t cache_line = 64;
/// Half of the usual first-level cache of 32 KiB: one operand stays there while others stream through.
inline constexpr int64_t l1_share = 16 << 10;
/// The second-level cache of the smaller cores with AVX2.
inline constexpr int64_t l2_least = 256 << 10;

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }
constexpr int64_t whole_lines(int64_t bytes) { return round_up(bytes, cache_line); }
/// The size of the fewest equal pieces of `total` that are no larger than `most`, and at least 1.
constexpr int64_t even_share(int64_t total, int64_t most) {
  if (total <= most) return std::max<int64_t>(total, 1);
  return most <= 1 ? 1 : divide_up(total, divide_up(total, most));
}

/// The processor cannot guess which slice an index picks, so kernels ask for it this many indices ahead.
inline constexpr int64_t slices_ahead = 16;
/// Asks for a slice's first lines only, since the hardware follows a longer run itself.
template <bool for_writing = false>
SPOOL_ALWAYS_INLINE inline void prefetch_start(const void* slice, int64_t bytes) {
  for (int64_t at = 0; at < std::min(bytes, 8 * cache_line); at += cache_line)
    prefetch_line<for_writing ? Prefetch::to_write : Prefetch::to_read>(static_cast<const char*>(slice) + at);
}

}  // namespace spool::kernels

namespace spool::detail {
using kernels::divide_up, kernels::even_share, kernels::round_up, kernels::whole_lines;
}
