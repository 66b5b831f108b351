// Matrix products of floating tensors. Transposed and sliced operands are read where they lie.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// The product over the last two dims; those before them broadcast. A vector counts as a row on the left and
/// as a column on the right, and the result lacks that dim.
Tensor matmul(const Tensor& a, const Tensor& b);
/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Of two vectors: their scalar product, and the matrix of all `a[i] * b[j]`.
Tensor dot(const Tensor& a, const Tensor& b);
Tensor outer(const Tensor& a, const Tensor& b);

}  // namespace spool
