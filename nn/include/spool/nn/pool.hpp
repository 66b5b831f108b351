// Pooling layers.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/pool.hpp>

namespace spool::nn {

class MaxPool1d : public StatelessLayer<MaxPool1d> {
 public:
  explicit MaxPool1d(int64_t kernel_size, const MaxPool1dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& x) const { return max_pool1d(x, size_, options_); }
  std::string settings() const override;

 private:
  int64_t size_;
  MaxPool1dOptions options_;
};

class MaxPool2d : public StatelessLayer<MaxPool2d> {
 public:
  explicit MaxPool2d(Size2d kernel_size, const MaxPool2dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& x) const { return max_pool2d(x, size_, options_); }
  std::string settings() const override;

 private:
  Size2d size_;
  MaxPool2dOptions options_;
};

class AvgPool1d : public StatelessLayer<AvgPool1d> {
 public:
  explicit AvgPool1d(int64_t kernel_size, const AvgPool1dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& x) const { return avg_pool1d(x, size_, options_); }
  std::string settings() const override;

 private:
  int64_t size_;
  AvgPool1dOptions options_;
};

class AvgPool2d : public StatelessLayer<AvgPool2d> {
 public:
  explicit AvgPool2d(Size2d kernel_size, const AvgPool2dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& x) const { return avg_pool2d(x, size_, options_); }
  std::string settings() const override;

 private:
  Size2d size_;
  AvgPool2dOptions options_;
};

class AdaptiveAvgPool1d : public StatelessLayer<AdaptiveAvgPool1d> {
 public:
  explicit AdaptiveAvgPool1d(int64_t output_size) : size_(output_size) {}
  Tensor forward(const Tensor& x) const { return adaptive_avg_pool1d(x, size_); }
  std::string settings() const override;

 private:
  int64_t size_;
};

class AdaptiveAvgPool2d : public StatelessLayer<AdaptiveAvgPool2d> {
 public:
  explicit AdaptiveAvgPool2d(Size2d output_size) : size_(output_size) {}
  Tensor forward(const Tensor& x) const { return adaptive_avg_pool2d(x, size_); }
  std::string settings() const override;

 private:
  Size2d size_;
};

}  // namespace spool::nn
