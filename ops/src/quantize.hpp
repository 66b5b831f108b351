// The int8 ops, for passes and back ends to recognise. The int8 activations also use clamp_op on codes.
#pragma once
#include "core/src/op.hpp"

namespace spool::detail {

/// Elementwise, f32 (x) to i8, {scale, zero_point, min, max}:
/// `clamp(round_half_to_even(x / scale) + zero_point, min, max)`, with NaN taken as 0.
extern const Op quantize_op;
/// Elementwise, i8 (codes) to f32, {scale, zero_point}: `(code - zero_point) * scale`.
extern const Op dequantize_op;
/// i8 (codes, table [256]): `table[code + 128]`.
extern const Op map_codes_op;

}  // namespace spool::detail
