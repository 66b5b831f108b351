#include "ops/random/kernels/random.hpp"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/random/kernels/random.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Floats = ElementTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;
using WordVector = hn::Vec<Words>;
constexpr int64_t lanes = lanes_of<Floats>;

/// Two vectors of blocks, since the rounds of one would wait for each other.
struct BlockPair {
  template <int... Rotation>
  HWY_INLINE void rounds() {
    ((first[0] += second[0], second[0] = hn::Xor(hn::RotateRight<32 - Rotation>(second[0]), first[0]),
      first[1] += second[1], second[1] = hn::Xor(hn::RotateRight<32 - Rotation>(second[1]), first[1])),
     ...);
  }
  HWY_INLINE void inject(uint32_t to_first, uint32_t to_second) {
    first[0] += hn::Set(Words(), to_first);
    first[1] += hn::Set(Words(), to_first);
    second[0] += hn::Set(Words(), to_second);
    second[1] += hn::Set(Words(), to_second);
  }

  WordVector first[2];
  WordVector second[2];
};

/// The 2 * lanes blocks from `counter` on. The counter's low word must not wrap among those that are used.
HWY_INLINE BlockPair encrypt(uint64_t key, uint64_t counter) {
  const auto low = static_cast<uint32_t>(key);
  const auto high = static_cast<uint32_t>(key >> 32);
  const uint32_t keys[] = {low, high, low ^ high ^ 0x1BD11BDAU};
  BlockPair pair{{hn::Iota(Words(), 0), hn::Iota(Words(), uint32_t{lanes})},
                 {hn::Zero(Words()), hn::Zero(Words())}};
  pair.inject(static_cast<uint32_t>(counter) + low, static_cast<uint32_t>(counter >> 32) + high);
#pragma GCC unroll 5
  for (uint32_t stage = 1; stage <= 5; ++stage) {
    if (stage % 2 != 0) {
      pair.rounds<13, 15, 26, 6>();
    } else {
      pair.rounds<17, 29, 16, 24>();
    }
    pair.inject(keys[stage % 3], keys[(stage + 1) % 3] + stage);
  }
  return pair;
}

uint64_t threefry(uint64_t key, uint64_t counter) {
  const BlockPair pair = encrypt(key, counter);
  return uint64_t{hn::GetLane(pair.second[0])} << 32 | hn::GetLane(pair.first[0]);
}

void blocks(uint64_t key, int64_t first, int64_t count, uint32_t* words) {
  static_assert(RandomKernels::block_run % (2 * lanes) == 0);
  for (int64_t i = 0; i < count || i % RandomKernels::block_run != 0; i += 2 * lanes) {
    const BlockPair pair = encrypt(key, static_cast<uint64_t>(first + i));
    hn::StoreInterleaved2(pair.first[0], pair.second[0], Words(), words + 2 * i);
    hn::StoreInterleaved2(pair.first[1], pair.second[1], Words(), words + 2 * (i + lanes));
  }
}

HWY_INLINE hn::Vec<Integers> top_bits(WordVector word) {
  return hn::BitCast(Integers(), hn::ShiftRight<1>(word));
}

HWY_INLINE hn::Vec<Floats> unit_interval(WordVector word) {
  return hn::ConvertTo(Floats(), hn::BitCast(Integers(), hn::ShiftRight<8>(word))) * splat(Floats(), 0x1p-24);
}

void uniform(const uint32_t* words, int64_t count, float* out) {
  const Floats d;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(unit_interval(hn::LoadU(Words(), words + i)), d, out + i);
  if (i < count) store_first(unit_interval(hn::LoadU(Words(), words + i)), d, out + i, count - i);
}

void normal(const uint32_t* words, int64_t count, float* out) {
  const Floats d;
  float last[2 * lanes];
  for (int64_t i = 0; i < count; i += 2 * lanes) {
    WordVector first;
    WordVector second;
    hn::LoadInterleaved2(Words(), words + i, first, second);
    const auto positive =
        hn::ConvertTo(d, hn::Or(top_bits(first), hn::Set(Integers(), 1))) * splat(d, 0x1p-31);
    const auto radius = hn::Sqrt(log(d, positive) * splat(d, -2));
    const auto angle = unit_interval(second) * splat(d, 2 * std::numbers::pi);
    const bool whole = i + 2 * lanes <= count;
    hn::StoreInterleaved2(radius * cos(d, angle), radius * sin(d, angle), d, whole ? out + i : last);
    if (!whole) std::memcpy(out + i, last, static_cast<size_t>(count - i) * sizeof(float));
  }
}

void dropout(const uint32_t* words, int64_t count, const float* x, int32_t threshold, float scale,
             float* out) {
  const Floats d;
  const auto factor = [&](int64_t i) HWY_ATTR {
    const auto kept = top_bits(hn::LoadU(Words(), words + i)) > hn::Set(Integers(), threshold);
    return hn::IfThenElseZero(hn::RebindMask(d, kept), hn::Set(d, scale));
  };
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(hn::LoadU(d, x + i) * factor(i), d, out + i);
  if (i < count) store_first(load_first(d, x + i, count - i) * factor(i), d, out + i, count - i);
}

}  // namespace

const RandomKernels& random_table() {
  static constexpr RandomKernels table{threefry, blocks, uniform, normal, dropout};
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(random_table);
const RandomKernels& random_kernels() { return HWY_DYNAMIC_DISPATCH(random_table)(); }
}  // namespace spool::kernels
#endif
