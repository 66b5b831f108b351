// The three convolution ops. They are the derivatives of one form, linear in each of image, weight and
// result, so each one's backward rule is the other two. All operands have four dims.
#pragma once
#include <spool/ops/conv.hpp>

#include "core/internal/op.hpp"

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

/// The checks that the int8 convolutions share.
void check_filters(const char* who, const Tensor& weight, int64_t rank, int64_t groups);
void check_flattened_images(const char* who, const Tensor& x, int64_t channels, Size2d size);
void check_channels(const char* who, const Tensor& x, const Tensor& weight, int64_t channels, int64_t groups);
ConvAttrs attrs_for(const char* who, Size2d image, Size2d window, const Conv2dOptions& options);

inline Conv2dOptions as_two_dims(const Conv1dOptions& options) {
  return {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
}

}  // namespace spool::detail
