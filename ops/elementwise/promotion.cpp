#include "ops/internal/promotion.hpp"

#include <spool/ops/create.hpp>

#include "ops/internal/sparse/dispatch.hpp"

namespace spool::detail {

Tensor apply_as(DType dtype, const Op& op, const Tensor& x, const Attrs& attrs) {
  return x.dtype() == dtype ? apply_op(op, {x}, attrs) : apply_op(op, {x.to(dtype)}, attrs);
}

Tensor apply_as(DType dtype, const Op& op, const Tensor& a, const Tensor& b) {
  if (a.dtype() == dtype && b.dtype() == dtype) return apply_op(op, {a, b});
  return apply_op(op, {a.to(dtype), b.to(dtype)});
}

Tensor apply_keeping_zeros(DType dtype, const Op& op, const Tensor& x, const Attrs& attrs) {
  if (!x.is_sparse()) return apply_as(dtype, op, x, attrs);
  const Tensor converted = x.to(dtype);
  return sparse::with_values(converted, apply_op(op, {sparse::values(converted)}, attrs));
}

Tensor operand_for(const char* who, const Tensor& x, Number number) {
  require_defined(who, x);
  const DType dtype = result_dtype(x, number);
  return dtype == x.dtype() ? scalar_like(x, number) : full({}, number, dtype, x.device());
}

bool holds(DType dtype, int64_t value) {
  return visit_dtype(dtype, [&]<class T>(T) { return static_cast<int64_t>(static_cast<T>(value)) == value; });
}

double rounded_to(DType dtype, double value) {
  if (!is_half(dtype)) return dtype == DType::f32 ? static_cast<float>(value) : value;
  uint16_t stored = 0;
  convert(&value, DType::f64, &stored, dtype, 1);
  convert(&stored, dtype, &value, DType::f64, 1);
  return value;
}

void require_dense(const char* who, const Tensor& x) {
  require_defined(who, x);
  if (x.is_sparse()) fail(who, "has no sparse kernel; call to_dense() first");
}

void require_dense_floats(const char* who, const Tensor& x) {
  require_dense(who, x);
  require_floating(who, x.dtype());
}

Tensor update(const char* who, const Op& op, Inputs inputs, const Attrs& attrs) {
  const Tensor& target = inputs[0];
  for (size_t i = 0; i < inputs.size(); ++i) require_dense(who, inputs[i]);
  if (check_writable(who, target, inputs)) return apply_in_place(op, target, inputs, attrs);
  apply_into(op, target, inputs, attrs);
  return target;
}

}  // namespace spool::detail
