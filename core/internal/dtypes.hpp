// From a DType to code for its C++ type, and PyTorch's type promotion.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// Calls `body(T{})` with float or double.
template <class Body>
decltype(auto) visit_floating(DType dtype, const Body& body) {
  return dtype == DType::f64 ? body(double{}) : body(float{});
}

/// Calls `body(T{})` with the type of any dtype but f16 and bf16.
template <class Body>
decltype(auto) visit_dtype(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f64: return body(double{});
    case DType::i8: return body(int8_t{});
    case DType::u8: return body(uint8_t{});
    case DType::i32: return body(int32_t{});
    case DType::i64: return body(int64_t{});
    case DType::boolean: return body(bool{});
    default: return body(float{});
  }
}

/// Calls `body(T{})` with the unsigned integer of the dtype's size, for kernels that only move elements.
template <class Body>
decltype(auto) visit_bits(DType dtype, const Body& body) {
  switch (size_of(dtype)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

/// The smallest dtype that holds both.
DType promote(DType a, DType b);
/// The dtype of an op on these. Within a kind, tensors with dims outrank 0-d ones, and those plain numbers.
DType result_dtype(Inputs operands);
DType result_dtype(const Tensor& tensor, Number number);

/// Converts `count` contiguous elements. Floats saturate to i64, with NaN as 0, before they narrow.
void convert(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count);

}  // namespace spool::detail
