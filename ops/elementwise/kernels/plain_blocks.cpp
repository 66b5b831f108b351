// Elementwise loops that are compiled once: integers, and what libm does one element at a time.
#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/internal/kernels/blocks.hpp"

namespace spool::kernels {
namespace {

template <class T, class Formula>
void binary_block(void* out, const void* const* in, int64_t count, const double* /*parameters*/) {
  auto* result = static_cast<decltype(Formula()(T(), T()))*>(out);
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  for (int64_t i = 0; i < count; ++i) result[i] = Formula()(a[i], b[i]);
}

/// The same in runs of a fixed length that overlap nothing, which the compiler turns into vector code.
template <class T, class Formula>
void vectorised_block(void* out, const void* const* in, int64_t count, const double* /*parameters*/) {
  using Result = decltype(Formula()(T(), T()));
  constexpr int64_t run = 16 / sizeof(Result);
  auto* result = static_cast<Result*>(out);
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  int64_t i = 0;
  for (; i + run <= count; i += run) {
    Result values[run];
    for (int64_t j = 0; j < run; ++j) values[j] = Formula()(a[i + j], b[i + j]);
    std::copy_n(values, run, result + i);
  }
  for (; i < count; ++i) result[i] = Formula()(a[i], b[i]);
}

/// Without a branch that a random mask would mispredict.
template <class T>
void where_block(void* out, const void* const* in, int64_t count, const double* /*parameters*/) {
  const auto* condition = static_cast<const uint8_t*>(in[0]);
  const T* const sides[] = {static_cast<const T*>(in[2]), static_cast<const T*>(in[1])};
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = sides[condition[i] != 0 ? 1 : 0][i];
}

/// Signed overflow is undefined, so integers are computed as unsigned ones.
template <class Operation>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Operation()(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  }
};

/// Whether a truncated division that left `rest` has to step down.
template <class T>
bool signs_differ(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    T rest = 0;
    if constexpr (std::is_floating_point_v<T>) {
      rest = std::fmod(a, b);
    } else if (b != 0 && int64_t{b} != -1) {  // the lowest value traps on -1 too
      rest = static_cast<T>(a % b);
    }
    return signs_differ(rest, b) ? static_cast<T>(rest + b) : rest;
  }
};

struct FloorDivide {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (b == 0) return a / b;
      const T rest = std::fmod(a, b);
      const T quotient = std::round((a - rest) / b) - (signs_differ(rest, b) ? T{1} : T{0});
      return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
    } else {
      if (b == 0 || int64_t{b} == -1) return Wrapping<std::multiplies<>>()(a, b);
      return static_cast<T>(a / b - (signs_differ(static_cast<T>(a % b), b) ? 1 : 0));
    }
  }
};

struct Power {
  template <class T>
  T operator()(T base, T exponent) const {
    if constexpr (std::is_floating_point_v<T>) {
      return std::pow(base, exponent);
    } else {
      if (int64_t{exponent} < 0 && base != 1 && int64_t{base} != -1) return 0;
      uint64_t result = 1;
      auto factor = static_cast<uint64_t>(int64_t{base});
      for (auto rest = static_cast<uint64_t>(int64_t{exponent}); rest != 0; rest /= 2, factor *= factor) {
        if (rest % 2 != 0) result *= factor;
      }
      return static_cast<T>(result);
    }
  }
};

template <class Formula>
constexpr Blocks integers(Formula /*formula*/) {
  return {.i8 = vectorised_block<int8_t, Formula>,
          .u8 = vectorised_block<uint8_t, Formula>,
          .i32 = vectorised_block<int32_t, Formula>,
          .i64 = binary_block<int64_t, Formula>};
}

template <class Relation>
constexpr Blocks comparison(Relation relation) {
  Blocks blocks = integers(relation);
  blocks.f64 = binary_block<double, Relation>;
  return blocks;
}

template <class Formula>
constexpr Blocks all_dtypes(Formula /*formula*/) {
  return {binary_block<float, Formula>,   binary_block<double, Formula>,  binary_block<int8_t, Formula>,
          binary_block<uint8_t, Formula>, binary_block<int32_t, Formula>, binary_block<int64_t, Formula>};
}

}  // namespace

const PlainBlocks& plain_blocks() {
  static constexpr PlainBlocks table{
      .add = integers(Wrapping<std::plus<>>()),
      .sub = integers(Wrapping<std::minus<>>()),
      .mul = integers(Wrapping<std::multiplies<>>()),
      .floor_divide = all_dtypes(FloorDivide()),
      .remainder = all_dtypes(Remainder()),
      .maximum = integers([](auto a, auto b) { return std::max(a, b); }),
      .minimum = integers([](auto a, auto b) { return std::min(a, b); }),
      .pow = all_dtypes(Power()),
      .lt = comparison(std::less<>()),
      .le = comparison(std::less_equal<>()),
      .eq = comparison(std::equal_to<>()),
      .ne = comparison(std::not_equal_to<>()),
      .where = {.f64 = where_block<double>,
                .i8 = where_block<uint8_t>,
                .u8 = where_block<uint8_t>,
                .i32 = where_block<int32_t>,
                .i64 = where_block<int64_t>},
  };
  return table;
}

}  // namespace spool::kernels
