#include <spool/core/from_memory.hpp>

#include <algorithm>

#include "core/internal/fail.hpp"
#include "core/internal/tensor_impl.hpp"

namespace spool::detail {

Tensor copy_memory(const void* values, size_t count, DType dtype, const Shape& shape) {
  const Operand type(shape, dtype);
  if (static_cast<size_t>(type.numel) != count) {
    fail("tensor", "shape {} needs {} values, got {}", shape, type.numel, count);
  }
  Tensor tensor = allocate_host(shape, dtype);
  std::copy_n(static_cast<const std::byte*>(values), type.span_bytes(), impl(tensor).data());
  return fresh_on_each_replay(tensor);
}

Tensor borrow_memory(const void* values, DType dtype, const Shape& shape, const Shape* strides,
                     bool read_only) {
  if (strides != nullptr && (strides->rank() != shape.rank() ||
                             std::ranges::any_of(*strides, [](int64_t stride) { return stride < 0; }))) {
    fail("borrow", "shape {} needs as many strides, none negative; got {}", shape, *strides);
  }
  const Operand type = strides != nullptr ? Operand(shape, *strides, dtype) : Operand(shape, dtype);
  if (values == nullptr && type.numel > 0)
    fail("borrow", "the pointer is null, but shape {} is not empty", shape);
  return TensorImpl::make(type, Storage::borrow(values, type.span_bytes(), read_only));
}

}  // namespace spool::detail
