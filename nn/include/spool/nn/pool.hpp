// Pooling layers.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/pool.hpp>

namespace spool::nn {

/// spool::max_pool1d() as a layer.
class MaxPool1d : public StatelessLayer<MaxPool1d> {
 public:
  explicit MaxPool1d(int64_t kernel_size, const MaxPool1dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return max_pool1d(x, size_, options_); }
  std::string settings() const override;

 private:
  int64_t size_;
  MaxPool1dOptions options_;
};

/// spool::max_pool2d() as a layer.
class MaxPool2d : public StatelessLayer<MaxPool2d> {
 public:
  explicit MaxPool2d(Size2d kernel_size, const MaxPool2dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return max_pool2d(x, size_, options_); }
  std::string settings() const override;

 private:
  Size2d size_;
  MaxPool2dOptions options_;
};

/// spool::avg_pool1d() as a layer.
class AvgPool1d : public StatelessLayer<AvgPool1d> {
 public:
  explicit AvgPool1d(int64_t kernel_size, const AvgPool1dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return avg_pool1d(x, size_, options_); }
  std::string settings() const override;

 private:
  int64_t size_;
  AvgPool1dOptions options_;
};

/// spool::avg_pool2d() as a layer.
class AvgPool2d : public StatelessLayer<AvgPool2d> {
 public:
  explicit AvgPool2d(Size2d kernel_size, const AvgPool2dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return avg_pool2d(x, size_, options_); }
  std::string settings() const override;

 private:
  Size2d size_;
  AvgPool2dOptions options_;
};

/// spool::adaptive_avg_pool1d() as a layer.
class AdaptiveAvgPool1d : public StatelessLayer<AdaptiveAvgPool1d> {
 public:
  explicit AdaptiveAvgPool1d(int64_t output_size) : size_(output_size) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return adaptive_avg_pool1d(x, size_); }
  std::string settings() const override;

 private:
  int64_t size_;
};

/// spool::adaptive_avg_pool2d() as a layer.
class AdaptiveAvgPool2d : public StatelessLayer<AdaptiveAvgPool2d> {
 public:
  explicit AdaptiveAvgPool2d(Size2d output_size) : size_(output_size) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return adaptive_avg_pool2d(x, size_); }
  std::string settings() const override;

 private:
  Size2d size_;
};

}  // namespace spool::nn
