// The attributes that convolutions and poolings share.
#pragma once
#include <spool/ops/size2d.hpp>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {

/// Windows over an image. One spatial dim is taken as an image of height 1.
struct Sliding {
  Size2d size = 1, stride = 1, dilation = 1;
  Size2d before = 0, after = 0;  ///< The padding.
};

class WindowSettings {
 public:
  explicit WindowSettings(Setup& n);
  /// For a tensor [batch, channels, ...], and a weight if there is one. SAME pads as for a convolution.
  Sliding resolve(const Tensor& x, const Tensor& weight = {}) const;
  WindowSettings with_sizes(const Ints& sizes) const {
    WindowSettings copy = *this;
    copy.sizes_ = sizes;
    return copy;
  }
  bool pads_to_same() const { return padding_ == Padding::upper || padding_ == Padding::lower; }
  /// The share of a total padding that goes before.
  int64_t before_of(int64_t total) const {
    return padding_ == Padding::upper ? total / 2 : total - total / 2;
  }

 private:
  enum class Padding { given, upper, lower, none };
  Ints sizes_, strides_, dilations_, pads_;
  Padding padding_;
};

/// What Conv does with the node's attributes.
std::function<Tensor(const Args& a, const Tensor& x, const Tensor& weight, const Tensor& bias)> convolution(
    Setup& n);

}  // namespace spool::detail::onnx
