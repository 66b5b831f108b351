// Matrix products of floating tensors. Transposed and sliced operands are read where they lie.
#pragma once
#include <spool/core/tensor.hpp>

#include <string_view>

namespace spool {

/// The product over the last two dims; those before them broadcast. A vector counts as a row on the left and
/// as a column on the right, and the result lacks that dim.
Tensor matmul(const Tensor& a, const Tensor& b);
/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Of two vectors: their scalar product, and the matrix of all `a[i] * b[j]`.
Tensor dot(const Tensor& a, const Tensor& b);
/// The matrix of all products of two vectors' elements.
Tensor outer(const Tensor& a, const Tensor& b);

/// Sums of products by letters, as in `einsum("bij,kj->bik", {a, b})`, from left to right. A letter twice in
/// one operand takes a diagonal, and "..." stands for dims that broadcast. Without "->", the result has
/// those, and then in alphabetical order the letters that occur once.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace spool
