#include "core/internal/dtypes.hpp"

#include <optional>

#include "core/internal/tensor_impl.hpp"

namespace spool {

const char* name_of(DType dtype) {
  constexpr const char* names[] = {"f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64", "boolean"};
  return names[static_cast<int>(dtype)];
}

const char* name_of(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

namespace detail {
namespace {

int kind_of(DType dtype) { return dtype == DType::boolean ? 0 : is_floating(dtype) ? 2 : 1; }

/// A plain number's own width never counts.
DType default_of_kind(DType dtype) { return is_floating(dtype) ? DType::f32 : dtype; }

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_floating(a) ? DType::f32 : DType::i32;
}

DType result_dtype(Inputs operands) {
  std::optional<DType> by_rank[3];
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].defined()) continue;
    const TensorImpl& operand = impl(operands[i]);
    std::optional<DType>& slot = by_rank[operand.is_number ? 2 : operand.type.rank() == 0 ? 1 : 0];
    slot = promote(slot.value_or(operand.type.dtype), operand.type.dtype);
  }
  // Arithmetic among plain numbers alone keeps its precision, as it would in eager code.
  if (by_rank[2] && (by_rank[0] || by_rank[1])) by_rank[2] = default_of_kind(*by_rank[2]);
  std::optional<DType> result;
  for (const std::optional<DType>& dtype : by_rank) {
    if (dtype && (!result || kind_of(*dtype) > kind_of(*result))) result = dtype;
  }
  return result.value_or(DType::f32);
}

DType result_dtype(const Tensor& tensor, Number number) {
  return kind_of(number.dtype()) > kind_of(tensor.dtype()) ? default_of_kind(number.dtype()) : tensor.dtype();
}

}  // namespace detail
}  // namespace spool
