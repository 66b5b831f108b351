// Normalization layers.
#pragma once
#include <spool/nn/module.hpp>

#include <optional>

namespace spool::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;  ///< False leaves out both weight and bias.
  bool bias = true;
};

/// layer_norm() over the last dim, or the last few.
class LayerNorm : public Layer<LayerNorm> {
 public:
  explicit LayerNorm(const Shape& normalized_shape, LayerNormOptions options = {});
  explicit LayerNorm(int64_t size, LayerNormOptions options = {}) : LayerNorm(Shape{size}, options) {}
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;
  Tensor bias;

 private:
  Shape normalized_shape_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps = {};  ///< By default as in rms_norm().
  bool elementwise_affine = true;
};

class RMSNorm : public Layer<RMSNorm> {
 public:
  explicit RMSNorm(const Shape& normalized_shape, RMSNormOptions options = {});
  explicit RMSNorm(int64_t size, RMSNormOptions options = {}) : RMSNorm(Shape{size}, options) {}
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  ///< std::nullopt keeps the plain average of all batches so far.
  bool affine = true;
  bool track_running_stats = true;  ///< False uses each batch's own statistics, also after eval().
};

/// What BatchNorm1d and BatchNorm2d share. A tensor that the options leave out is undefined.
class BatchNormState {
 public:
  const BatchNormOptions& options() const { return options_; }

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;

 protected:
  BatchNormState(const char* who, int64_t num_features, BatchNormOptions options);
  Tensor normalize(const char* who, const Tensor& x, bool training) const;
  void show(Members& members);

  int64_t num_features_;
  BatchNormOptions options_;
};

/// For [batch, features] or [batch, features, length].
class BatchNorm1d : public Layer<BatchNorm1d>, public BatchNormState {
 public:
  explicit BatchNorm1d(int64_t num_features, BatchNormOptions options = {});
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override { show(members); }
  std::string settings() const override;
};

/// For [batch, channels, height, width].
class BatchNorm2d : public Layer<BatchNorm2d>, public BatchNormState {
 public:
  explicit BatchNorm2d(int64_t num_features, BatchNormOptions options = {});
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override { show(members); }
  std::string settings() const override;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

class GroupNorm : public Layer<GroupNorm> {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, GroupNormOptions options = {});
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;
  Tensor bias;

 private:
  int64_t num_groups_;
  int64_t num_channels_;
  double eps_;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;  ///< True uses running statistics after eval().
};

/// What InstanceNorm1d and InstanceNorm2d share. As in PyTorch, num_batches_tracked stays 0.
class InstanceNormState : public BatchNormState {
 protected:
  InstanceNormState(const char* who, int64_t num_features, InstanceNormOptions options);
  Tensor normalize_each(const char* who, const Tensor& x, int64_t dims, bool training) const;
};

/// Normalizes each channel of each sample of [batch, channels, length]. The batch dim may be left out.
class InstanceNorm1d : public Layer<InstanceNorm1d>, public InstanceNormState {
 public:
  explicit InstanceNorm1d(int64_t num_features, InstanceNormOptions options = {})
      : InstanceNormState("InstanceNorm1d", num_features, options) {}
  Tensor forward(const Tensor& x) const { return normalize_each("InstanceNorm1d", x, 1, is_training()); }
  void members(Members& members) override { show(members); }
  std::string settings() const override { return std::to_string(num_features_); }
};

/// The same for [batch, channels, height, width].
class InstanceNorm2d : public Layer<InstanceNorm2d>, public InstanceNormState {
 public:
  explicit InstanceNorm2d(int64_t num_features, InstanceNormOptions options = {})
      : InstanceNormState("InstanceNorm2d", num_features, options) {}
  Tensor forward(const Tensor& x) const { return normalize_each("InstanceNorm2d", x, 2, is_training()); }
  void members(Members& members) override { show(members); }
  std::string settings() const override { return std::to_string(num_features_); }
};

class Softmax : public StatelessLayer<Softmax> {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  int64_t dim_;
};

class LogSoftmax : public StatelessLayer<LogSoftmax> {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  int64_t dim_;
};

}  // namespace spool::nn
