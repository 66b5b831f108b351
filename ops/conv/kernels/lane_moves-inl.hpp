// Moves between planes and lanes. Compiled once per target, by lanes.cpp.
#if defined(SPOOL_LANE_MOVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_LANE_MOVES_INL
#undef SPOOL_LANE_MOVES_INL
#else
#define SPOOL_LANE_MOVES_INL
#endif

#include <algorithm>
#include <utility>

#include "ops/conv/kernels/columns-inl.hpp"
#include "ops/conv/kernels/lane_conv.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::lane_conv {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t lanes = lanes_of<D>;

constexpr int64_t turning_steps = 10 * lanes;

/// Each round deals the even lanes to the first half of the vectors, and the odd ones to the second.
HWY_INLINE void transpose(V (&square)[lanes]) {
  const D d;
#pragma GCC unroll 4
  for (int64_t round = 1; round < lanes; round *= 2) {
    V dealt[lanes];
    SPOOL_EACH(i, lanes / 2) {
      dealt[i] = hn::ConcatEven(d, square[2 * i + 1], square[2 * i]);
      dealt[i + lanes / 2] = hn::ConcatOdd(d, square[2 * i + 1], square[2 * i]);
    }
    SPOOL_EACH(i, lanes) square[i] = dealt[i];
  }
}

// In both directions, a last square that would pass the end moves back.
inline void to_lanes(const LaneImage& layout, int64_t planes, const float* from, float* to, Pacer& pacer) {
  const D d;
  const auto [all_slots, pixels, stride] = layout;
  if (pixels == 1 && stride == 1) return hn::StoreU(load_first(d, from, planes), d, to + all_slots[0]);
  const int64_t count = std::min(lanes, pixels);
  for (int64_t next = 0; next < pixels; next += lanes) {
    const int64_t first = std::min(next, pixels - count);
    const int32_t* slots = all_slots + first;
    const float* row = from + first;
    pacer.advance(turning_steps);
    V square[lanes];
    if (planes == lanes && count == lanes) {
      SPOOL_EACH(i, lanes) square[i] = hn::LoadU(d, std::exchange(row, opaque(row + stride)));
      transpose(square);
      SPOOL_EACH(i, lanes) hn::StoreU(square[i], d, to + slots[i]);
      continue;
    }
    SPOOL_EACH(i, lanes) {
      square[i] = i < planes ? load_first(d, std::exchange(row, opaque(row + stride)), count) : hn::Zero(d);
    }
    transpose(square);
    SPOOL_EACH(i, lanes) if (i < count) hn::StoreU(square[i], d, to + slots[i]);
  }
}

inline void from_lanes(const LaneImage& layout, int64_t planes, const float* from, float* to, Pacer& pacer) {
  const D d;
  const auto [all_slots, pixels, stride] = layout;
  const int64_t count = std::min(lanes, pixels);
  for (int64_t next = 0; next < pixels; next += lanes) {
    const int64_t first = std::min(next, pixels - count);
    const int32_t* slots = all_slots + first;
    float* row = to + first;
    pacer.advance(turning_steps);
    V square[lanes];
    if (count == lanes) {
      SPOOL_EACH(i, lanes) square[i] = hn::Load(d, from + slots[i]);
      transpose(square);
      SPOOL_EACH(i, lanes) if (i < planes) hn::StoreU(square[i], d, std::exchange(row, opaque(row + stride)));
      continue;
    }
    SPOOL_EACH(i, lanes) square[i] = i < count ? hn::Load(d, from + slots[i]) : hn::Zero(d);
    transpose(square);
    SPOOL_EACH(i, lanes) {
      if (i < planes) store_first(square[i], d, std::exchange(row, opaque(row + stride)), count);
    }
  }
}

/// Calls `visit(slot)` for each, which counts as `steps`.
template <class Visit>
HWY_INLINE void each_slot(Offsets slots, int64_t steps, Pacer& pacer, const Visit& visit) {
  constexpr size_t stretch = 32;
  for (size_t first = 0; first < slots.size(); first += stretch) {
    const Offsets some = slots.subspan(first, std::min(stretch, slots.size() - first));
    pacer.advance(steps * std::ssize(some));
#pragma GCC unroll 2
    for (const int32_t slot : some) visit(slot);
  }
}

inline void gather(Offsets slots, const float* from, float* to, Pacer& pacer) {
  each_slot(slots, 3, pacer, [&](int32_t slot) HWY_ATTR {
    hn::StoreU(hn::Load(D(), from + slot), D(), std::exchange(to, to + lanes));
  });
}

inline void scatter(Offsets slots, const float* from, float* to, Pacer& pacer) {
  each_slot(slots, 3, pacer, [&](int32_t slot) HWY_ATTR {
    hn::Store(hn::LoadU(D(), std::exchange(from, from + lanes)), D(), to + slot);
  });
}

inline void scatter_add(Offsets slots, const float* factor, const float* from, int64_t stride, float* to,
                        Pacer& pacer) {
  const V scale = factor != nullptr ? hn::LoadU(D(), factor) : hn::Set(D(), 1);
  each_slot(slots, 4, pacer, [&](int32_t slot) HWY_ATTR {
    const V value = hn::LoadU(D(), std::exchange(from, from + stride));
    hn::Store(hn::MulAdd(scale, value, hn::Load(D(), to + slot)), D(), to + slot);
  });
}

}  // namespace spool::kernels::HWY_NAMESPACE::lane_conv
HWY_AFTER_NAMESPACE();

#endif
