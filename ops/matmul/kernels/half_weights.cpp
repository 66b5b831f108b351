#include "ops/matmul/kernels/half_weights.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/matmul/kernels/half_weights.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
constexpr int64_t lanes = lanes_of<Floats>;

/// `count` weights, up to a vector of them, and zeros after those.
template <bool is_bf16>
HWY_INLINE hn::Vec<Floats> load_weights(const uint16_t* from, int64_t count = lanes) {
  const Floats d;
  const hn::Rebind<uint16_t, Floats> halves;
  const hn::RebindToUnsigned<Floats> words;
  const auto stored = count >= lanes ? hn::LoadU(halves, from) : load_first(halves, from, count);
  if constexpr (is_bf16) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, stored)));
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), stored));
#else
    // Highway's own emulation takes infinities and NaNs for numbers.
    const auto bits = hn::PromoteTo(words, stored);
    const auto magnitude = hn::ShiftLeft<13>(hn::And(bits, hn::Set(words, 0x7FFF)));
    const auto scaled = hn::Mul(hn::BitCast(d, magnitude), hn::Set(d, 0x1p112F));
    const auto special = hn::BitCast(d, hn::Or(magnitude, hn::Set(words, 0x7F800000)));
    return hn::CopySignToAbs(hn::IfThenElse(hn::Ge(scaled, hn::Set(d, 0x1p16F)), special, scaled),
                             hn::BitCast(d, hn::ShiftLeft<16>(bits)));
#endif
  }
}

/// Calls `step(place, count)` for each whole vector, with a constant count, and then for the rest.
template <class Step>
HWY_INLINE void for_each_vector(int64_t begin, int64_t end, const Step& step) {
  for (; begin + lanes <= end; begin += lanes) step(begin, std::integral_constant<int64_t, lanes>());
  if (begin < end) step(begin, end - begin);
}

HWY_INLINE hn::Vec<Floats> load_floats(const float* from, int64_t count) {
  return count >= lanes ? hn::LoadU(Floats(), from) : load_first(Floats(), from, count);
}

HWY_INLINE void store_floats(hn::Vec<Floats> values, float* to, int64_t count) {
  count >= lanes ? hn::StoreU(values, Floats(), to) : store_first(values, Floats(), to, count);
}

template <bool is_bf16>
void widen(const uint16_t* from, float* to, int64_t size) {
  for_each_vector(0, size, [&](int64_t i, auto count) HWY_ATTR {
    store_floats(load_weights<is_bf16>(from + i, count), to + i, count);
  });
}

/// Four rows of weights at a time, which stay in L1 for the rows of x.
template <bool is_bf16>
void by_dots(const HalfProduct& p, int64_t begin, int64_t end) {
  const Floats d;
  for (int64_t column = begin; column < end; column += 4) {
    const auto row_at = [&](int64_t i) { return p.weights + std::min(column + i, end - 1) * p.k; };
    const uint16_t *w0 = row_at(0), *w1 = row_at(1), *w2 = row_at(2), *w3 = row_at(3);
    for (int64_t row = 0; row < p.m; ++row) {
      auto s0 = hn::Zero(d), s1 = s0, s2 = s0, s3 = s0;
      for_each_vector(0, p.k, [&](int64_t i, auto count) HWY_ATTR {
        const auto x = load_floats(p.x + row * p.k + i, count);
        s0 = hn::MulAdd(x, load_weights<is_bf16>(w0 + i, count), s0);
        s1 = hn::MulAdd(x, load_weights<is_bf16>(w1 + i, count), s1);
        s2 = hn::MulAdd(x, load_weights<is_bf16>(w2 + i, count), s2);
        s3 = hn::MulAdd(x, load_weights<is_bf16>(w3 + i, count), s3);
      });
      float totals[4];
      hn::StoreU(four_totals(d, s0, s1, s2, s3), hn::CappedTag<float, 4>(), totals);
      for (int64_t i = 0; i < std::min<int64_t>(4, end - column); ++i)
        p.y[row * p.n + column + i] = totals[i] + (p.bias != nullptr ? p.bias[column + i] : 0);
    }
  }
}

/// Adds `depth` rows of weights, from row `first` on, to the sums, which wait in y.
template <bool is_bf16, int depth>
HWY_INLINE void add_rows(const HalfProduct& p, int64_t first, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < p.m; ++row) {
    float factors[depth];
    std::copy_n(p.x + row * p.k + first, depth, factors);
    float* y = p.y + row * p.n;
    const uint16_t* weights = p.weights + first * p.n;
    for_each_vector(begin, end, [&, n = p.n](int64_t i, auto count) HWY_ATTR {
      auto sum = load_floats(y + i, count);
#pragma GCC unroll 4
      for (int j = 0; j < depth; ++j)
        sum =
            hn::MulAdd(hn::Set(Floats(), factors[j]), load_weights<is_bf16>(weights + j * n + i, count), sum);
      store_floats(sum, y + i, count);
    });
  }
}

template <bool is_bf16>
void by_rows(const HalfProduct& p, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < p.m; ++row) {
    for (int64_t i = begin; i < end; ++i) p.y[row * p.n + i] = p.bias != nullptr ? p.bias[i] : 0;
  }
  int64_t first = 0;
  for (; first + 4 <= p.k; first += 4) add_rows<is_bf16, 4>(p, first, begin, end);
  for (; first < p.k; ++first) add_rows<is_bf16, 1>(p, first, begin, end);
}

}  // namespace

HalfKernels target_half_kernels(bool is_bf16) {
  if (is_bf16) return {by_dots<true>, by_rows<true>, widen<true>};
  return {by_dots<false>, by_rows<false>, widen<false>};
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(target_half_kernels);
HalfKernels half_kernels(bool is_bf16) { return HWY_DYNAMIC_DISPATCH(target_half_kernels)(is_bf16); }

}  // namespace spool::kernels
#endif
