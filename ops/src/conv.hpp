// The three convolution ops. They are the derivatives of one form, linear in each of image, weight and
// result, so each one's backward rule is the other two. All operands have four dims.
#pragma once
#include <spool/ops/size2d.hpp>

#include "core/src/op.hpp"

namespace spool::detail {

/// Along each axis, result position `o` meets image position `o * stride + tap * dilation - padding`.
struct ConvAttrs {
  Size2d stride;
  Size2d padding;
  Size2d dilation;
  int64_t groups;
  Size2d image;
  Size2d window;
  Size2d result;
};

/// (image, weight, optional bias) -> result
extern const Op conv_op;
/// (result, weight, optional bias) -> image. Also the transposed convolution, which is why it takes a bias.
extern const Op conv_input_grad_op;
/// (image, result) -> weight
extern const Op conv_weight_grad_op;

/// The same for a CSR batch with one flattened image per row, given as its three parts.
struct CsrConvAttrs {
  ConvAttrs conv;
  int64_t channels;
};
/// (row_ptr, cols, values, weight, optional bias) -> result
extern const Op conv_csr_op;
/// (row_ptr, cols, values, result) -> weight
extern const Op conv_csr_weight_grad_op;

/// conv2d on checked operands, of which `x` is CSR with one flattened image per row.
Tensor conv_csr(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvAttrs& attrs);

}  // namespace spool::detail
