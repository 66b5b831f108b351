#include "ops/elementwise/kernels/stream.hpp"

#include <hwy/cache_control.h>
#include <hwy/targets.h>

#include <algorithm>

#include "ops/internal/kernels/sizes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/kernels/stream.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

/// Only whole cache lines are streamed: part of one would cost a read after all.
void stream_lines(uint8_t* to, const uint8_t* from, int64_t bytes) {
  constexpr int64_t line = cache_line;
  const hn::CappedTag<uint8_t, line> d;
  const int64_t first = std::min(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % line));
  const int64_t last = first + (bytes - first) / line * line;
  if (first > 0) std::memcpy(to, from, static_cast<size_t>(first));
  for (int64_t i = first; i < last; i += lanes_of<decltype(d)>) hn::Stream(hn::LoadU(d, from + i), d, to + i);
  if (last < bytes) std::memcpy(to + last, from + last, static_cast<size_t>(bytes - last));
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(stream_lines);

namespace {

/// Skylake's server cores, which have AVX-512 without its later parts, stream slower than they store.
bool streams_slowly() {
#if HWY_ARCH_X86
  static const bool slow = (hwy::SupportedTargets() & (HWY_AVX3 | HWY_AVX3_DL)) == HWY_AVX3;
  return slow;
#else
  return false;
#endif
}

/// Ordinary stores, whose lines are asked for early enough to have arrived.
void store_ahead(void* to, const void* from, int64_t bytes) {
  constexpr int64_t ahead = 32 * cache_line;
  for (int64_t at = 0; at < bytes; at += cache_line) prefetch_line(static_cast<const char*>(to) + ahead + at);
  std::memcpy(to, from, static_cast<size_t>(bytes));
}

}  // namespace

void stream_bytes(void* to, const void* from, int64_t bytes) {
  if (streams_slowly()) return store_ahead(to, from, bytes);
  HWY_DYNAMIC_DISPATCH(stream_lines)(static_cast<uint8_t*>(to), static_cast<const uint8_t*>(from), bytes);
}

void finish_streams() { hwy::FlushStream(); }

}  // namespace spool::kernels
#endif
