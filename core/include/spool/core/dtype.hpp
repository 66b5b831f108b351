#pragma once
#include <cstdint>
#include <type_traits>

namespace spool {

/// The type of a tensor's elements.
enum class DType { f32, f64, f16, bf16, i8, u8, i32, i64, boolean };
/// Where a tensor's values lie.
enum class Device { cpu, cuda };

/// The name as it is spelled in code.
const char* name_of(DType dtype);
const char* name_of(Device device);

/// Bytes per element.
constexpr int64_t size_of(DType dtype) {
  constexpr int64_t bytes[] = {4, 8, 2, 2, 1, 1, 4, 8, 1};
  return bytes[static_cast<int>(dtype)];
}

/// Whether it is f16, bf16, f32 or f64.
constexpr bool is_floating(DType dtype) { return dtype <= DType::bf16; }

/// The dtype that stores a T.
template <class T>
constexpr DType dtype_of() {
  constexpr bool signed_integer = std::is_integral_v<T> && std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::u8;
  } else {
    static_assert(signed_integer && sizeof(T) != 2,
                  "Spool stores float, double, bool, int8_t, uint8_t, int32_t and int64_t");
    return sizeof(T) == 1 ? DType::i8 : sizeof(T) == 4 ? DType::i32 : DType::i64;
  }
}

/// A plain C++ number beside a tensor. It keeps its kind, so `ids + 1` stays integral and `ids + 1.0` does
/// not.
class Number {
 public:
  template <class T>
  requires std::is_arithmetic_v<T>
  constexpr Number(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<int64_t>(value);  // NOLINT(bugprone-signed-char-misuse): i8 is a number here
      dtype_ = std::is_same_v<T, bool> ? DType::boolean : DType::i64;
    }
  }

  /// f64, i64 or boolean.
  constexpr DType dtype() const { return dtype_; }
  /// The value as a double.
  constexpr double real() const { return real_; }
  /// The exact value, unless dtype() is f64.
  constexpr int64_t integer() const { return integer_; }

 private:
  double real_;
  int64_t integer_ = 0;
  DType dtype_ = DType::f64;
};

}  // namespace spool
