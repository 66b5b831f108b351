// The int8 ops, for passes and back ends to recognise. The int8 activations also use clamp_op on codes.
#pragma once
#include <spool/ops/quantize.hpp>

#include "core/internal/op.hpp"

namespace spool::detail {

/// Elementwise, f32 (x) to i8, {scale, zero_point, min, max}:
/// `clamp(round_half_to_even(x / scale) + zero_point, min, max)`, with NaN taken as 0.
extern const Op quantize_op;
/// Elementwise, i8 (codes) to f32, {scale, zero_point}: `(code - zero_point) * scale`.
extern const Op dequantize_op;
/// i8 (codes, table [256]): `table[code + 128]`.
extern const Op map_codes_op;
/// (f32 x, f32 {scale, zero_point, min, max}) -> i8, as quantize_op.
extern const Op quantize_by_op;

void check_quantization(const char* who, const Quantization& q);
/// Checks `q`, and gives it in the form that quantize_by_op takes.
Tensor quantization_operand(const char* who, const Quantization& q);

}  // namespace spool::detail
