// Convolution layers.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/conv.hpp>
#include <spool/ops/pad.hpp>

namespace spool::nn {

/// The options of Conv1d.
struct Conv1dOptions {
  int64_t stride = 1;                        ///< The step from one window to the next.
  int64_t padding = 0;                       ///< Or same_padding.
  int64_t dilation = 1;                      ///< The step between a window's elements.
  int64_t groups = 1;                        ///< The channels split into this many convolutions of their own.
  bool bias = true;                          ///< Whether a learned bias is added.
  PadMode padding_mode = PadMode::constant;  ///< The constant is zero.
};

/// The options of Conv2d.
struct Conv2dOptions {
  Size2d stride = 1;                         ///< The step from one window to the next.
  Size2d padding = 0;                        ///< Or "same".
  Size2d dilation = 1;                       ///< The step between a window's elements.
  int64_t groups = 1;                        ///< The channels split into this many convolutions of their own.
  bool bias = true;                          ///< Whether a learned bias is added.
  PadMode padding_mode = PadMode::constant;  ///< The constant is zero.
  /// If given, the layer takes one flattened image per row, dense or CSR. Only with zero padding.
  Size2d image_size = 0;
};

/// The options of ConvTranspose1d.
struct ConvTranspose1dOptions {
  int64_t stride = 1;          ///< The step from one window to the next.
  int64_t padding = 0;         ///< What is added at each edge.
  int64_t output_padding = 0;  ///< Added to one end of the result.
  int64_t groups = 1;          ///< The channels split into this many convolutions of their own.
  bool bias = true;            ///< Whether a learned bias is added.
  int64_t dilation = 1;        ///< The step between a window's elements.
};

/// The options of ConvTranspose2d.
struct ConvTranspose2dOptions {
  Size2d stride = 1;          ///< The step from one window to the next.
  Size2d padding = 0;         ///< What is added at each edge.
  Size2d output_padding = 0;  ///< Added to one end of the result.
  int64_t groups = 1;         ///< The channels split into this many convolutions of their own.
  bool bias = true;           ///< Whether a learned bias is added.
  Size2d dilation = 1;        ///< The step between a window's elements.
};

/// spool::conv1d() as a layer.
class Conv1d : public Layer<Conv1d> {
 public:
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;
  /// As they were given.
  const Conv1dOptions& options() const { return options_; }

  Tensor weight;  ///< [out_channels, in_channels / groups, kernel_size]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  Conv1dOptions options_;
};

/// spool::conv2d() as a layer.
class Conv2d : public Layer<Conv2d> {
 public:
  Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;
  /// As they were given.
  const Conv2dOptions& options() const { return options_; }

  Tensor weight;  ///< [out_channels, in_channels / groups, height, width]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  Conv2dOptions options_;
};

/// spool::conv_transpose1d() as a layer.
class ConvTranspose1d : public Layer<ConvTranspose1d> {
 public:
  ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  const ConvTranspose1dOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< [in_channels, out_channels / groups, kernel_size]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  ConvTranspose1dOptions options_;
};

/// spool::conv_transpose2d() as a layer.
class ConvTranspose2d : public Layer<ConvTranspose2d> {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< [in_channels, out_channels / groups, height, width]
  Tensor bias;    ///< [out_channels], or undefined.

 private:
  ConvTranspose2dOptions options_;
};

/// Adds zeros around the last two dims.
class ZeroPad2d : public StatelessLayer<ZeroPad2d> {
 public:
  explicit ZeroPad2d(int64_t padding) : ZeroPad2d(padding, padding, padding, padding) {}
  ZeroPad2d(int64_t left, int64_t right, int64_t top, int64_t bottom) : amounts_{left, right, top, bottom} {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return pad(x, amounts_); }
  std::string settings() const override { return spool::to_string(amounts_); }
  /// As pad() takes them.
  const Shape& amounts() const { return amounts_; }

 private:
  Shape amounts_;
};

}  // namespace spool::nn
