#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/interpolate.hpp>

namespace spool::nn {

/// interpolate() as a layer: `Upsample({.scale_factor = 2})`.
class Upsample : public StatelessLayer<Upsample> {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return interpolate(x, options_); }
  std::string settings() const override;

 private:
  InterpolateOptions options_;
};

}  // namespace spool::nn
