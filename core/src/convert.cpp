// Conversions between dtypes. The loops have no branches, so the compiler turns them into vector code.
#include <algorithm>
#include <bit>
#include <limits>

#include "core/internal/dtypes.hpp"

namespace spool::detail {
namespace {

constexpr uint32_t f32_sign = 0x8000'0000;
constexpr uint32_t f32_infinity = 0x7F80'0000;
/// The difference between the exponent biases of f32 and f16, in place.
constexpr uint32_t rebias = (127U - 15U) << 23;

uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -static_cast<uint32_t>(condition));
}

float widen_f16(uint16_t half) {
  const uint32_t magnitude = half & 0x7FFFU;
  const uint32_t shifted = magnitude << 13;
  const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t normal = choose(magnitude >= 0x7C00, shifted | f32_infinity, shifted + rebias);
  return float_of((half & 0x8000U) << 16 | choose(magnitude < 0x400, subnormal, normal));
}

uint16_t narrow_f16(float value) {
  const uint32_t magnitude = bits_of(value) & ~f32_sign;
  // Adding a half puts the unit in the last place at 2^-24, so the processor rounds to even for us.
  const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  const uint32_t normal = (magnitude - rebias + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const uint32_t finite = choose(magnitude < bits_of(0x1p-14F), subnormal, normal);
  const uint32_t special = choose(magnitude > f32_infinity, 0x7E00, 0x7C00);
  return static_cast<uint16_t>((bits_of(value) & f32_sign) >> 16 |
                               choose(magnitude < bits_of(0x1p16F), finite, special));
}

float widen_bf16(uint16_t half) { return float_of(uint32_t{half} << 16); }

uint16_t narrow_bf16(float value) {
  const uint32_t bits = bits_of(value);
  const uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return static_cast<uint16_t>(choose((bits & ~f32_sign) > f32_infinity, 0x7FC0, rounded));
}

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<int64_t>;
    if (value >= static_cast<From>(0x1p63)) return static_cast<To>(Limits::max());
    if (value > static_cast<From>(-0x1p63)) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(value < 0 ? Limits::min() : 0);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): i8 is a number here
  }
}

template <auto function, class From, class To>
void transform(const From* from, To* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = function(from[i]);
}

void convert_plain(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  // The compiler does not vectorise loads of bool.
  visit_dtype(from_dtype == DType::boolean ? DType::u8 : from_dtype, [&]<class From>(From) {
    if constexpr (!std::is_same_v<From, bool>) {
      visit_dtype(to_dtype, [&]<class To>(To) {
        transform<cast<To, From>>(static_cast<const From*>(from), static_cast<To*>(to), count);
      });
    }
  });
}

void widen(const void* from, DType dtype, float* to, int64_t count) {
  const auto* halves = static_cast<const uint16_t*>(from);
  if (dtype == DType::f16) return transform<widen_f16>(halves, to, count);
  if (dtype == DType::bf16) return transform<widen_bf16>(halves, to, count);
  convert_plain(from, dtype, to, DType::f32, count);
}

void narrow(const float* from, void* to, DType dtype, int64_t count) {
  auto* halves = static_cast<uint16_t*>(to);
  if (dtype == DType::f16) return transform<narrow_f16>(from, halves, count);
  if (dtype == DType::bf16) return transform<narrow_bf16>(from, halves, count);
  convert_plain(from, DType::f32, to, dtype, count);
}

}  // namespace

void convert(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  if (count == 0) return;
  if (from_dtype == to_dtype) {
    std::memmove(to, from, static_cast<size_t>(count * size_of(to_dtype)));
  } else if (!is_half(from_dtype) && !is_half(to_dtype)) {
    convert_plain(from, from_dtype, to, to_dtype, count);
  } else if (to_dtype == DType::f32) {
    widen(from, from_dtype, static_cast<float*>(to), count);
  } else if (from_dtype == DType::f32) {
    narrow(static_cast<const float*>(from), to, to_dtype, count);
  } else {
    constexpr int64_t block = 256;
    float widened[block];
    for (int64_t done = 0; done < count; done += block) {
      const int64_t length = std::min(block, count - done);
      widen(static_cast<const std::byte*>(from) + done * size_of(from_dtype), from_dtype, widened, length);
      narrow(widened, static_cast<std::byte*>(to) + done * size_of(to_dtype), to_dtype, length);
    }
  }
}

}  // namespace spool::detail
