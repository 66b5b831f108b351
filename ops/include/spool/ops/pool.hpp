// Pooling over the last dim of [batch, channels, length], or the last two of [batch, channels, height,
// width]. The batch dim may be left out. A stride of 0 stands for the window's size.
#pragma once
#include <spool/core/tensor.hpp>
#include <spool/ops/size2d.hpp>

namespace spool {

/// The options of max_pool1d().
struct MaxPool1dOptions {
  int64_t stride = 0;      ///< The step from one window to the next.
  int64_t padding = 0;     ///< What is added at each edge.
  int64_t dilation = 1;    ///< The step between a window's elements.
  bool ceil_mode = false;  ///< Keep a last window that hangs over the edge.
};

/// The options of max_pool2d().
struct MaxPool2dOptions {
  Size2d stride = 0;       ///< The step from one window to the next.
  Size2d padding = 0;      ///< What is added at each edge.
  Size2d dilation = 1;     ///< The step between a window's elements.
  bool ceil_mode = false;  ///< Keep a last window that hangs over the edge.
};

/// The options of avg_pool1d().
struct AvgPool1dOptions {
  int64_t stride = 0;             ///< The step from one window to the next.
  int64_t padding = 0;            ///< What is added at each edge.
  bool ceil_mode = false;         ///< Keep a last window that hangs over the edge.
  bool count_include_pad = true;  ///< The padding counts in the divisor.
};

/// The options of avg_pool2d().
struct AvgPool2dOptions {
  Size2d stride = 0;              ///< The step from one window to the next.
  Size2d padding = 0;             ///< What is added at each edge.
  bool ceil_mode = false;         ///< Keep a last window that hangs over the edge.
  bool count_include_pad = true;  ///< The padding counts in the divisor.
};

/// NaN wins. The gradient goes to a window's first maximum, or to its last NaN.
Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPool1dOptions& options = {});
Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options = {});

/// The mean of each window.
Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPool1dOptions& options = {});
/// The mean of each window.
Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options = {});

/// Result `i` of `n` along a dim of size `s` is the mean from floor(i * s / n) up to ceil((i + 1) * s / n).
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size);
/// The same for images.
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);

}  // namespace spool
