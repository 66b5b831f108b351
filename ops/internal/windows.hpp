// What convolutions and pooling share: windows that slide over a batch of images.
#pragma once
#include <spool/core/tensor.hpp>
#include <spool/ops/size2d.hpp>

namespace spool::detail {

struct Windows {
  Size2d size;
  Size2d stride;
  Size2d padding;
  Size2d dilation;
};

/// Also refuses 2^31 and more, so that a product of two such settings cannot overflow.
void require_at_least(const char* who, const char* setting, Size2d value, int64_t least);
void check_windows(const char* who, const Windows& windows);
/// The padding on each side. They differ, by one, only under same_padding.
struct Borders {
  Size2d before;
  Size2d after;
};
/// Checks the windows of a convolution, whose padding may be same_padding.
Borders borders_of(const char* who, Windows windows);
/// Checks the windows, and that at least one fits. With `ceil_mode`, the last may hang over the edge.
Size2d count_windows(const char* who, Size2d image, const Windows& windows, bool ceil_mode = false);

/// `x`, which has one or two spatial dims and perhaps no batch dim, as [batch, channels, height, width].
Tensor as_images(const char* who, const Tensor& x, int64_t dims);
/// Drops from `images` the dims that as_images() added to `x`.
Tensor from_images(const Tensor& images, const Tensor& x, int64_t dims);
inline Size2d plane_size(const Tensor& images) { return {images.size(2), images.size(3)}; }

}  // namespace spool::detail
