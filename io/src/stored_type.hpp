// The element types of binary files, and how each becomes one of Spool's.
#pragma once
#include <spool/core/tensor.hpp>

#include <span>
#include <string_view>

namespace spool::detail {

struct StoredType {
  std::string_view safetensors_name;
  std::string_view numpy_code;  ///< Without the byte order; empty if NumPy has no such type.
  int64_t bytes;
  DType dtype;  ///< What it is loaded as.
  /// Converts in place, in memory with room for `count` of the dtype. False if a value does not fit.
  /// Null if the bits are right as they are.
  bool (*convert)(std::byte* values, int64_t count) = nullptr;
};

/// Null if there is none of that name.
const StoredType* safetensors_type(std::string_view name);
const StoredType* numpy_type(std::string_view code);
const StoredType& stored_type_of(DType dtype);

/// What a file says about one of its tensors.
struct StoredArray {
  /// Refuses, in the name of `who`, more than eight dims and a size that no memory could hold.
  StoredArray(std::string_view who, const StoredType& element, std::span<const uint64_t> sizes);

  /// Uninitialised, and large enough for the stored bytes.
  Tensor allocate(std::string_view who) const;
  /// Turns the stored bytes at the start of `tensor` into its values.
  void decode(std::string_view who, const Tensor& tensor, bool big_endian) const;
  /// Refuses a file that holds `held` bytes for this array, unless that is just what it takes.
  void require_bytes(std::string_view who, int64_t held) const;

  const StoredType* type;
  Shape shape;
  int64_t bytes = 0;
};

/// The row-major bytes of a dense tensor, which stay valid as long as this does.
struct HostBytes {
  HostBytes(std::string_view who, const Tensor& source);
  Tensor tensor;
  std::string_view bytes;
};
/// Refuses an undefined or a sparse tensor.
void require_storable(std::string_view who, const Tensor& tensor);

}  // namespace spool::detail
