#include "io/src/stored_type.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/internal/tensor_impl.hpp"
#include "io/internal/file.hpp"

namespace spool::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written as they lie in memory");

/// Backwards, so that a wider result overwrites only elements that were already read.
template <class From, class To, class Convert>
void convert_in_place(std::byte* values, int64_t count, const Convert& convert) {
  for (auto i = static_cast<size_t>(count); i-- > 0;) {
    From from;
    std::memcpy(&from, values + i * sizeof(From), sizeof(From));
    const To to = convert(from);
    std::memcpy(values + i * sizeof(To), &to, sizeof(To));
  }
}

template <class From, class To>
bool widen(std::byte* values, int64_t count) {
  convert_in_place<From, To>(values, count, [](From value) { return value; });
  return true;
}

bool fits_i64(std::byte* values, int64_t count) {
  const auto* first = reinterpret_cast<const int64_t*>(values);
  return std::all_of(first, first + count, [](int64_t value) { return value >= 0; });
}

/// Kernels rely on a boolean being 0 or 1.
bool to_zero_or_one(std::byte* values, int64_t count) {
  convert_in_place<uint8_t, bool>(values, count, [](uint8_t value) { return value != 0; });
  return true;
}

float finite_float8(int code, int mantissa_bits, int bias) {
  const int exponent = (code & 0x7F) >> mantissa_bits;
  const int mantissa = (code & ((1 << mantissa_bits) - 1)) | (exponent > 0 ? 1 << mantissa_bits : 0);
  const float size = std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissa_bits);
  return code < 0x80 ? size : -size;
}

float e4m3(int code) { return (code & 0x7F) == 0x7F ? NAN : finite_float8(code, 3, 7); }
float e4m3_fnuz(int code) { return code == 0x80 ? NAN : finite_float8(code, 3, 8); }
float e5m2_fnuz(int code) { return code == 0x80 ? NAN : finite_float8(code, 2, 16); }
float e8m0(int code) { return code == 0xFF ? NAN : std::ldexp(1.0F, code - 127); }
float e5m2(int code) {
  if ((code & 0x7F) > 0x7C) return NAN;
  return finite_float8(code, 2, 15) * ((code & 0x7F) == 0x7C ? INFINITY : 1);
}

template <float (*value_of)(int)>
bool widen_float8(std::byte* values, int64_t count) {
  std::array<float, 256> table{};
  for (size_t code = 0; code < table.size(); ++code) table[code] = value_of(static_cast<int>(code));
  convert_in_place<uint8_t, float>(values, count, [&](uint8_t code) { return table[code]; });
  return true;
}

/// Spool's own types come first, so that stored_type_of() finds them.
constexpr StoredType stored_types[] = {
    {"F32", "f4", 4, DType::f32},
    {"F64", "f8", 8, DType::f64},
    {"F16", "f2", 2, DType::f16},
    {"BF16", "", 2, DType::bf16},
    {"I8", "i1", 1, DType::i8},
    {"U8", "u1", 1, DType::u8},
    {"I32", "i4", 4, DType::i32},
    {"I64", "i8", 8, DType::i64},
    {"BOOL", "b1", 1, DType::boolean, to_zero_or_one},
    {"I16", "i2", 2, DType::i32, widen<int16_t, int32_t>},
    {"U16", "u2", 2, DType::i32, widen<uint16_t, int32_t>},
    {"U32", "u4", 4, DType::i64, widen<uint32_t, int64_t>},
    {"U64", "u8", 8, DType::i64, fits_i64},
    {"F8_E4M3", "", 1, DType::f32, widen_float8<e4m3>},
    {"F8_E5M2", "", 1, DType::f32, widen_float8<e5m2>},
    {"F8_E4M3FNUZ", "", 1, DType::f32, widen_float8<e4m3_fnuz>},
    {"F8_E5M2FNUZ", "", 1, DType::f32, widen_float8<e5m2_fnuz>},
    {"F8_E8M0", "", 1, DType::f32, widen_float8<e8m0>},
};

template <class Key>
const StoredType* find_type(Key StoredType::*field, Key key) {
  for (const StoredType& type : stored_types) {
    if (type.*field == key) return &type;
  }
  return nullptr;
}

}  // namespace

const StoredType* safetensors_type(std::string_view name) {
  return find_type(&StoredType::safetensors_name, name);
}
const StoredType* numpy_type(std::string_view code) {
  return code.empty() ? nullptr : find_type(&StoredType::numpy_code, code);
}
const StoredType& stored_type_of(DType dtype) { return *find_type(&StoredType::dtype, dtype); }

StoredArray::StoredArray(std::string_view who, const StoredType& element, std::span<const uint64_t> sizes)
    : type(&element) {
  if (sizes.size() > Shape::max_rank) fail(who, "has {} dims, but a tensor has at most 8", sizes.size());
  constexpr uint64_t most_elements = uint64_t{1} << 56;
  uint64_t elements = 1;  // Sizes of 0 count as 1, since even an empty tensor has strides.
  for (const uint64_t size : sizes) {
    if (size > most_elements / elements) {
      fail(who, "its header promises more than 2^56 elements: dim {} has size {}", shape.rank(), size);
    }
    elements *= std::max<uint64_t>(size, 1);
    shape.push_back(static_cast<int64_t>(size));
  }
  bytes = shape.numel() * type->bytes;
}

void StoredArray::require_bytes(std::string_view who, int64_t held) const {
  if (held == bytes) return;
  fail(who, "{}: its header promises {} {}, which takes {} bytes, but it holds {}",
       held < bytes ? "is cut off" : "is too long", type->safetensors_name, shape, bytes, held);
}

Tensor StoredArray::allocate(std::string_view who) const { return allocate_for(who, shape, type->dtype); }

void StoredArray::decode(std::string_view who, const Tensor& tensor, bool big_endian) const {
  std::byte* values = impl(tensor).data();
  if (big_endian && type->bytes > 1) {
    for (int64_t at = 0; at < bytes; at += type->bytes) std::reverse(values + at, values + at + type->bytes);
  }
  if (type->convert != nullptr && !type->convert(values, shape.numel())) {
    fail(who, "holds a {} value that does not fit {}, the nearest dtype that Spool has",
         type->safetensors_name, type->dtype);
  }
}

void require_storable(std::string_view who, const Tensor& tensor) {
  if (!tensor.defined()) fail(who, "cannot save an undefined tensor");
  if (tensor.is_sparse()) fail(who, "the format has no sparse tensors; save to_dense() of it");
}

HostBytes::HostBytes(std::string_view who, const Tensor& source) {
  require_storable(who, source);
  tensor = source.detach().to(Device::cpu).contiguous();
  bytes = {reinterpret_cast<const char*>(values_of(std::string(who).c_str(), tensor)),
           static_cast<size_t>(tensor.numel() * size_of(tensor.dtype()))};
}

}  // namespace spool::detail
