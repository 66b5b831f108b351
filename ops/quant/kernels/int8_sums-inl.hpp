// How int8 products are summed and finished. Compiled once per target: include it after
// <hwy/foreach_target.h>.
//
// A "form" multiplies the terms within each 32-bit word, and adds them to that word's sum. An input's term is
// its code plus shift(zero_point), so a sum is too large by (zero_point + shift) times the sum of the
// weights. All forms are exact, and so agree.
#if defined(SPOOL_INT8_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_INT8_SUMS_INL
#undef SPOOL_INT8_SUMS_INL
#else
#define SPOOL_INT8_SUMS_INL
#endif

#include <algorithm>

#include "ops/quant/kernels/int8.hpp"
#include "ops/quant/kernels/quantize-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace int8 {

using Reals = hn::ScalableTag<float>;
using Words = Coder<Reals>::Whole;
using CodeLanes = Coder<Reals>::Codes;
using WordVec = hn::Vec<Words>;
inline constexpr int64_t word_lanes = lanes_of<Words>;

/// Two 16-bit terms to a word, which every target can do. AVX2's byte product is no use: it saturates.
struct PairForm {
  using Term = int16_t;
  using Terms = hn::Repartition<Term, Words>;
  /// The registers hold the sums of four channels times this many rows or vectors.
  static constexpr int tile = HWY_TARGET == HWY_AVX3 ? 4 : 2;

  // An implicit constructor would not be compiled for the target, and so could not inline that of a NEON
  // vector.
  HWY_INLINE PairForm() {}
  static int32_t shift(int32_t zero_point) { return -zero_point; }
  static HWY_INLINE hn::Vec<Terms> load(const int8_t* codes) {
    return hn::PromoteTo(Terms(), hn::LoadU(hn::Rebind<int8_t, Terms>(), codes));
  }
  HWY_INLINE void clear() { first = second = hn::Zero(Words()); }
  HWY_INLINE void add(hn::Vec<Terms> x, hn::Vec<Terms> weights) {
    first = hn::ReorderWidenMulAccumulate(Words(), x, weights, first, second);
#if SPOOL_GNU && HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
    // Otherwise GCC keeps each sum in two registers, and copies it on every step.
    auto raw = first.raw;
    asm("" : "+v"(raw));
    first.raw = raw;
#endif
  }
  HWY_INLINE WordVec total() const { return hn::RearrangeToOddPlusEven(first, second); }

  WordVec first, second;
};

/// Four bytes to a word. Highway 1.0 lacks these instructions, and an intrinsic cannot be inlined into code
/// for a target without them, so they are assembly.
struct ByteForm {
  using Term = int8_t;
  using Terms = hn::Repartition<Term, Words>;
  static constexpr int tile = 4;

  HWY_INLINE ByteForm() {}
  /// VNNI takes its first operand as unsigned.
  static int32_t shift(int32_t /*zero_point*/) { return HWY_ARCH_X86 ? 128 : 0; }
  static HWY_INLINE hn::Vec<Terms> load(const int8_t* codes) { return hn::LoadU(Terms(), codes); }
  HWY_INLINE void clear() { sums = hn::Zero(Words()); }
#if SPOOL_GNU && HWY_TARGET == HWY_AVX3
  HWY_INLINE void add(hn::Vec<Terms> x, hn::Vec<Terms> weights) {
    auto raw = sums.raw;
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(x.raw), "v"(weights.raw));
    sums.raw = raw;
  }
#elif SPOOL_GNU && HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128
  HWY_INLINE void add(hn::Vec<Terms> x, hn::Vec<Terms> weights) {
    auto raw = sums.raw;
    // Naming an architecture would take SVE away, but the extension alone needs one of 8.2 or later.
#if defined(__ARM_FEATURE_DOTPROD) || defined(__ARM_FEATURE_SVE)
    asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(raw) : "w"(x.raw), "w"(weights.raw));
#else
    asm(".arch armv8.2-a+crypto+dotprod\nsdot %0.4s, %1.16b, %2.16b"
        : "+w"(raw)
        : "w"(x.raw), "w"(weights.raw));
#endif
    sums.raw = raw;
  }
#endif
  HWY_INLINE WordVec total() const { return sums; }

  WordVec sums;
};

template <class Form>
inline constexpr int64_t terms_per_word = 4 / sizeof(typename Form::Term);

/// A stored zero point can be any bits, and converting some is undefined.
inline int32_t zero_point_of(const Int8Operands& operands) {
  if (operands.levels != nullptr) return static_cast<int8_t>(operands.levels[0]);
  const float stored = operands.input[1];
  return stored >= -128 && stored <= 127 ? static_cast<int32_t>(stored) : 0;
}

/// What turns sums into results: the same for a run of one channel's, or varying along a row.
template <class T>
struct Channels {
  hn::Vec<hn::ScalableTag<T>> scales, bias, slopes;
};

/// The first `lanes` codes, each in a word.
HWY_INLINE WordVec load_words(const int8_t* codes, int64_t lanes) {
  const CodeLanes d;
  return hn::PromoteTo(Words(), lanes >= word_lanes ? hn::LoadU(d, codes) : load_first(d, codes, lanes));
}

/// Stores `result_at(i, lanes)` for each vector of `count` results.
template <class Tag, class ResultAt>
HWY_INLINE void store_all(Tag tag, hn::TFromD<Tag>* out, int64_t count, const ResultAt& result_at) {
  int64_t i = 0;
  for (; i + word_lanes <= count; i += word_lanes) hn::StoreU(result_at(i, word_lanes), tag, out + i);
  if (i < count) store_first(result_at(i, count - i), tag, out + i, count - i);
}

/// As detail::rescaled().
HWY_INLINE WordVec rescaled(WordVec sums, WordVec multipliers) {
  const hn::Repartition<uint64_t, Words> wide;
  const auto upper = [&](auto pairs) HWY_ATTR {
    return hn::BitCast(Words(), hn::ShiftRight<32>(hn::BitCast(wide, pairs)));
  };
  const auto half = hn::Set(wide, uint64_t{1} << 31);
  const auto even = hn::BitCast(wide, hn::MulEven(sums, multipliers)) + half;
  const auto odd = hn::BitCast(wide, hn::MulEven(upper(sums), upper(multipliers))) + half;
  return hn::OddEven(hn::BitCast(Words(), odd), upper(even));
}

/// Writes `count` results from `place` on. `channels_at(i, lanes)` gives the Channels<T> of the vector at
/// `i`.
template <class T, class ChannelsAt>
HWY_INLINE void finish(const Int8Operands& operands, const int32_t* sums, int64_t count, int64_t place,
                       const ChannelsAt& channels_at) {
  const hn::ScalableTag<T> d;
  int8_t* codes = static_cast<int8_t*>(operands.result) + place;
  if constexpr (std::is_same_v<T, int32_t>) {
    const auto zero_point = hn::Set(d, operands.levels[1]);
    const auto low = hn::Set(d, operands.levels[2]);
    const auto high = hn::Set(d, operands.levels[3]);
    const bool leaks = operands.whole.slopes != nullptr;
    store_all(CodeLanes(), codes, count, [&](int64_t i, int64_t lanes) SPOOL_INLINE_LAMBDA {
      Channels<T> channels = channels_at(i, lanes);
      const auto sum = hn::Load(d, sums + i) + channels.bias;
      if (leaks) channels.scales = hn::IfThenElse(sum < hn::Zero(d), channels.slopes, channels.scales);
      return hn::DemoteTo(CodeLanes(), hn::Clamp(zero_point + rescaled(sum, channels.scales), low, high));
    });
  } else {
    const auto low = hn::Set(d, operands.low);
    const auto high = hn::Set(d, operands.high);
    const auto input_scale = hn::Set(d, operands.input[0]);
    const bool leaks = operands.reals.slopes != nullptr;
    const auto real_at = [&](int64_t i, int64_t lanes) SPOOL_INLINE_LAMBDA {
      const Channels<T> channels = channels_at(i, lanes);
      auto y =
          hn::ConvertTo(d, hn::Load(Words(), sums + i)) * (input_scale * channels.scales) + channels.bias;
      if (leaks) y = hn::IfThenElse(y > hn::Zero(d), y, channels.slopes * y);
      return hn::IfThenElse(y < low, low, hn::IfThenElse(y > high, high, y));
    };
    if (operands.output == nullptr)
      return store_all(d, static_cast<float*>(operands.result) + place, count, real_at);
    const Coder<Reals> code_of(operands.output);
    store_all(CodeLanes(), codes, count,
              [&](int64_t i, int64_t lanes) SPOOL_INLINE_LAMBDA { return code_of(real_at(i, lanes)); });
  }
}

}  // namespace int8
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
