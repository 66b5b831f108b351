// Comparisons and logic, which give boolean tensors, and choices by such a tensor. All of them broadcast.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool {

/// Compares each pair of elements.
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, Number b);
Tensor operator>(Number a, const Tensor& b);
/// Compares each pair of elements.
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, Number b);
Tensor operator<(Number a, const Tensor& b);
/// Compares each pair of elements.
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, Number b);
Tensor operator>=(Number a, const Tensor& b);
/// Compares each pair of elements.
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, Number b);
Tensor operator<=(Number a, const Tensor& b);
/// There is no operator==, since containers would take it for a test of identity.
Tensor eq(const Tensor& a, const Tensor& b);
Tensor eq(const Tensor& a, Number b);
/// True where the elements differ.
Tensor ne(const Tensor& a, const Tensor& b);
Tensor ne(const Tensor& a, Number b);

/// In any dtype, all but zero counts as true.
Tensor logical_and(const Tensor& a, const Tensor& b);
/// True where either is not 0.
Tensor logical_or(const Tensor& a, const Tensor& b);
/// True where just one is not 0.
Tensor logical_xor(const Tensor& a, const Tensor& b);
/// True where it is 0.
Tensor logical_not(const Tensor& x);
/// The same four, for boolean tensors only: on integers PyTorch's work bit by bit.
Tensor operator&(const Tensor& a, const Tensor& b);
/// logical_or() of booleans.
Tensor operator|(const Tensor& a, const Tensor& b);
/// logical_xor() of booleans.
Tensor operator^(const Tensor& a, const Tensor& b);
/// logical_not() of booleans.
Tensor operator~(const Tensor& x);

/// True for NaN.
Tensor isnan(const Tensor& x);
/// True for either infinity.
Tensor isinf(const Tensor& x);
/// True for all but NaN and the infinities.
Tensor isfinite(const Tensor& x);
/// Replaces NaN and the infinities, these by default with the dtype's extreme finite values.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

/// Where `a` equals `b`, or is within `atol + rtol * |b|` of it; and whether it is so everywhere.
Tensor isclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
/// Whether each pair of elements is within `atol + rtol * abs(b)`.
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

/// `condition ? a : b` for a boolean condition. What is not chosen has no effect, even if it is NaN.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, Number b);
Tensor where(const Tensor& condition, Number a, const Tensor& b);
Tensor where(const Tensor& condition, Number a, Number b);
/// `x`, in its own dtype, with `value` wherever the boolean `mask` is true.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value);
/// masked_fill(), in place.
Tensor masked_fill_(const Tensor& x, const Tensor& mask, Number value);

/// Zeros above, or below, a diagonal of the last two dims. Positive diagonals lie above the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
/// Zeros what lies below that diagonal.
Tensor triu(const Tensor& x, int64_t diagonal = 0);

}  // namespace spool
