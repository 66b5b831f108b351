// Resizing of signals, images and volumes.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// `linear` is for one spatial dim, `bilinear` and `bicubic` for two, and `trilinear` for three.
enum class InterpolateMode { nearest, linear, bilinear, bicubic, trilinear };

/// One number for all spatial dims, or one for each.
struct ScaleFactors {
  ScaleFactors() = default;
  ScaleFactors(double all) : values{all} {}
  ScaleFactors(std::initializer_list<double> each) : values(each) {}
  ScaleFactors(std::vector<double> each) : values(std::move(each)) {}

  std::vector<double> values;  ///< One for all dims, or one for each.
};

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  DimList size = {};               ///< One for all spatial dims, or one for each.
  ScaleFactors scale_factor = {};  ///< Sizes are rounded down; coordinates follow the factor itself.
  InterpolateMode mode = InterpolateMode::nearest;  ///< How values between the samples are found.
  bool align_corners = false;  ///< Lines up the centres of the corner pixels, and not their outer edges.
};

/// `x` is [batch, channels, ...], with one to three spatial dims.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace spool
