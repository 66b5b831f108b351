// Convolutions. Each also takes one image without the batch dim, and `{}` for no bias.
#pragma once
#include <spool/core/tensor.hpp>
#include <spool/ops/size2d.hpp>

namespace spool {

/// The options of conv1d().
struct Conv1dOptions {
  int64_t stride = 1;    ///< The step from one window to the next.
  int64_t padding = 0;   ///< Or same_padding.
  int64_t dilation = 1;  ///< The step between a window's elements.
  int64_t groups = 1;    ///< The channels split into this many convolutions of their own.
};

/// The options of conv2d().
struct Conv2dOptions {
  Size2d stride = 1;    ///< The step from one window to the next.
  Size2d padding = 0;   ///< Or "same".
  Size2d dilation = 1;  ///< The step between a window's elements.
  int64_t groups = 1;   ///< The channels split into this many convolutions of their own.
  /// If given, `x` is [batch, channels * height * width], dense or CSR: one flattened image per row.
  Size2d image_size = 0;
};

/// The options of conv_transpose1d().
struct ConvTranspose1dOptions {
  int64_t stride = 1;          ///< The step from one window to the next.
  int64_t padding = 0;         ///< What is added at each edge.
  int64_t output_padding = 0;  ///< Added at the end of the result.
  int64_t groups = 1;          ///< The channels split into this many convolutions of their own.
  int64_t dilation = 1;        ///< The step between a window's elements.
};

/// The options of conv_transpose2d().
struct ConvTranspose2dOptions {
  Size2d stride = 1;          ///< The step from one window to the next.
  Size2d padding = 0;         ///< What is added at each edge.
  Size2d output_padding = 0;  ///< Added at the bottom and the right of the result.
  int64_t groups = 1;         ///< The channels split into this many convolutions of their own.
  Size2d dilation = 1;        ///< The step between a window's elements.
};

/// x [batch, in, length], weight [out, in / groups, size], bias [out].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});
/// x [batch, in, height, width], weight [out, in / groups, height, width], bias [out].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});
/// x [batch, in, length], weight [in, out / groups, size], bias [out].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose1dOptions& options = {});
/// x [batch, in, height, width], weight [in, out / groups, height, width], bias [out].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dOptions& options = {});

}  // namespace spool
