// Tensors over the program's own values.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

namespace detail {
Tensor copy_memory(const void* values, size_t count, DType dtype, const Shape& shape);
/// Null `strides` means row-major.
Tensor borrow_memory(const void* values, DType dtype, const Shape& shape, const Shape* strides,
                     bool read_only);
}  // namespace detail

/// Copies `values`, in row-major order; T gives the dtype.
template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return detail::copy_memory(bytes.data(), bytes.size(), DType::boolean, shape);
  } else {
    return detail::copy_memory(values.data(), values.size(), dtype_of<T>(), shape);
  }
}
template <class T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {static_cast<int64_t>(values.size())});
}
template <class T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape) {
  return detail::copy_memory(values.begin(), values.size(), dtype_of<T>(), shape);
}
template <class T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(values, {static_cast<int64_t>(values.size())});
}

/// Does not copy: the memory must outlive the tensor. A const pointer gives a read-only tensor.
template <class T>
Tensor borrow(T* values, const Shape& shape) {
  return detail::borrow_memory(values, dtype_of<std::remove_const_t<T>>(), shape, nullptr,
                               std::is_const_v<T>);
}
/// `strides` are in elements, and not negative.
template <class T>
Tensor borrow(T* values, const Shape& shape, const Shape& strides) {
  return detail::borrow_memory(values, dtype_of<std::remove_const_t<T>>(), shape, &strides,
                               std::is_const_v<T>);
}

}  // namespace spool
