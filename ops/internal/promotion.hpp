// What the public elementwise functions share: type promotion, in-place checks, and finding their blocks.
#pragma once
#include "core/internal/context.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/kernels/blocks.hpp"

namespace spool::detail {

inline DType last_dtype(const Call& call) { return call.inputs.back()->dtype; }

/// Each is an Op::block that takes `Member` of a kernel table, in the dtype of the last input.
template <auto Member>
BlockFn arithmetic_block(const Call& call) {
  return (kernels::arithmetic_blocks().*Member)[last_dtype(call)];
}
template <auto Member>
BlockFn plain_block(const Call& call) {
  return (kernels::plain_blocks().*Member)[last_dtype(call)];
}
template <auto Member>
BlockFn math_block(const Call& call) {
  return (kernels::math_blocks(last_dtype(call)).*Member)[last_dtype(call)];
}

/// The same from the vector code, or from the plain loops for a dtype that has none.
template <auto Vector, auto Plain>
BlockFn vector_or_plain(const Call& call) {
  const BlockFn block = arithmetic_block<Vector>(call);
  return block != nullptr ? block : plain_block<Plain>(call);
}

/// An elementwise op whose rule reads these inputs, if any.
constexpr Op with_rule(const char* name, BlockFn (*block)(const Call&), void (*rule)(Backward&),
                       uint32_t inputs = 0) {
  return elementwise_op({.name = name, .block = block, .backward = rule, .saves_inputs = inputs});
}

inline double parameter(const Backward& b, size_t i) { return b.attrs().as<Parameters>().values[i]; }

/// The dtype of `x`, which must be defined.
inline DType checked_dtype(const char* who, const Tensor& x) {
  require_defined(who, x);
  return x.dtype();
}

/// The same, and it must be floating.
inline DType floating_dtype(const char* who, const Tensor& x) {
  const DType dtype = checked_dtype(who, x);
  require_floating(who, dtype);
  return dtype;
}

/// The dtype of an op on both, which must be defined.
inline DType common_dtype(const char* who, const Tensor& a, const Tensor& b) {
  const DType dtype = checked_dtype(who, a);
  return dtype == checked_dtype(who, b) ? dtype : result_dtype({a, b});
}

/// Integers and booleans become f32.
inline DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::f32; }

/// The op on operands converted to `dtype`.
Tensor apply_as(DType dtype, const Op& op, const Tensor& x, const Attrs& attrs = {});
Tensor apply_as(DType dtype, const Op& op, const Tensor& a, const Tensor& b);
/// The same for an op that maps 0 to 0, and so takes a sparse `x` too.
Tensor apply_keeping_zeros(DType dtype, const Op& op, const Tensor& x, const Attrs& attrs = {});

/// `number` as a 0-d tensor on the device of `x`, in the dtype of an op on both.
Tensor operand_for(const char* who, const Tensor& x, Number number);
/// Whether an integer or boolean dtype has this value.
bool holds(DType dtype, int64_t value);
/// The nearest value of a floating dtype.
double rounded_to(DType dtype, double value);

/// Refuses a sparse tensor in the name of `who`, where the op behind has another name.
void require_dense(const char* who, const Tensor& x);
/// The same, and it must be floating.
void require_dense_floats(const char* who, const Tensor& x);

/// Writes the op's result into its first input. All inputs are defined and have one dtype.
Tensor update(const char* who, const Op& op, Inputs inputs, const Attrs& attrs = {});

/// `target.copy_(result_of(target))`, for results that need promotion or several ops.
template <class Function>
Tensor update_by(const char* who, const Tensor& target, Inputs sources, const Function& result_of) {
  require_dense(who, target);
  const Tensor result = result_of(check_writable(who, target, sources) ? target.clone() : target);
  require_fit(who, target, result);
  return target.copy_(result);
}

}  // namespace spool::detail
