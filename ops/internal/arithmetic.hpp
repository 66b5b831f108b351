// Arithmetic, comparisons and the choice, for passes and back ends to recognise. All are elementwise. Unless
// stated, inputs have the result's dtype. Parameters are rounded to it before use. Integers wrap around.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// (a, b). mul takes any dtype, add and sub all but boolean, div only floats.
extern const Op add_op;
extern const Op sub_op;
extern const Op mul_op;
extern const Op div_op;

/// Floating (x), {factor, shift}: `x * factor + shift`. Either the factor is 1 or -1, or the shift is -0.0,
/// so there is one rounding, fused or not.
extern const Op affine_op;
/// Floating (x), {divisor}: `x / divisor`.
extern const Op div_number_op;
/// Floating (x), {dividend}: `dividend / x`.
extern const Op reciprocal_op;

/// Floating (start, end, weight).
extern const Op lerp_op;
/// (a, b) in any dtype. On booleans they are `or` and `and`.
extern const Op maximum_op;
extern const Op minimum_op;
/// Floating or i8 (x), {low, high}: `min(max(x, low), high)`; NaN stays NaN.
extern const Op clamp_op;

/// (a, b) in any dtype but boolean.
extern const Op pow_op;
extern const Op floor_divide_op;
extern const Op remainder_op;

/// Floating (x).
extern const Op abs_op;
extern const Op sign_op;
extern const Op floor_op;
extern const Op round_op;

/// (a, b) of any one dtype; the result is boolean. `>` and `>=` swap the inputs.
extern const Op lt_op;
extern const Op le_op;
extern const Op eq_op;
extern const Op ne_op;

/// (boolean condition, a, b), with a and b of any one dtype.
extern const Op where_op;

}  // namespace spool::detail
