// Normalization layers.
#pragma once
#include <spool/nn/module.hpp>

#include <optional>

namespace spool::nn {

/// The options of LayerNorm.
struct LayerNormOptions {
  double eps = 1e-5;               ///< Keeps the divisor from 0.
  bool elementwise_affine = true;  ///< False leaves out both weight and bias.
  bool bias = true;                ///< Whether a learned bias is added.
};

/// layer_norm() over the last dim, or the last few.
class LayerNorm : public Layer<LayerNorm> {
 public:
  explicit LayerNorm(const Shape& normalized_shape, LayerNormOptions options = {});
  explicit LayerNorm(int64_t size, LayerNormOptions options = {}) : LayerNorm(Shape{size}, options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< The learned scale.
  Tensor bias;    ///< The learned shift.

 private:
  Shape normalized_shape_;
  double eps_;
};

/// The options of RMSNorm.
struct RMSNormOptions {
  std::optional<double> eps = {};  ///< By default as in rms_norm().
  bool elementwise_affine = true;  ///< Whether there is a learned weight.
};

/// spool::rms_norm() as a layer.
class RMSNorm : public Layer<RMSNorm> {
 public:
  explicit RMSNorm(const Shape& normalized_shape, RMSNormOptions options = {});
  explicit RMSNorm(int64_t size, RMSNormOptions options = {}) : RMSNorm(Shape{size}, options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< The learned scale.

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
};

/// The options of BatchNorm1d and BatchNorm2d.
struct BatchNormOptions {
  double eps = 1e-5;                     ///< Keeps the divisor from 0.
  std::optional<double> momentum = 0.1;  ///< std::nullopt keeps the plain average of all batches so far.
  bool affine = true;                    ///< Whether there is a learned weight and bias.
  bool track_running_stats = true;       ///< False uses each batch's own statistics, also after eval().
};

/// What BatchNorm1d and BatchNorm2d share. A tensor that the options leave out is undefined.
class BatchNormState {
 public:
  /// As they were given.
  const BatchNormOptions& options() const { return options_; }

  Tensor weight;               ///< The learned scale.
  Tensor bias;                 ///< The learned shift.
  Tensor running_mean;         ///< Of each channel; evaluation mode uses it.
  Tensor running_var;          ///< Likewise, the variance.
  Tensor num_batches_tracked;  ///< How many batches those have seen.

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
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override { show(members); }
  std::string settings() const override;
};

/// For [batch, channels, height, width].
class BatchNorm2d : public Layer<BatchNorm2d>, public BatchNormState {
 public:
  explicit BatchNorm2d(int64_t num_features, BatchNormOptions options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override { show(members); }
  std::string settings() const override;
};

/// The options of GroupNorm.
struct GroupNormOptions {
  double eps = 1e-5;   ///< Keeps the divisor from 0.
  bool affine = true;  ///< Whether there is a learned weight and bias.
};

/// spool::group_norm() as a layer.
class GroupNorm : public Layer<GroupNorm> {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, GroupNormOptions options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< The learned scale.
  Tensor bias;    ///< The learned shift.

 private:
  int64_t num_groups_;
  int64_t num_channels_;
  double eps_;
};

/// The options of InstanceNorm1d and InstanceNorm2d.
struct InstanceNormOptions {
  double eps = 1e-5;                 ///< Keeps the divisor from 0.
  double momentum = 0.1;             ///< How far each batch moves the running statistics.
  bool affine = false;               ///< Whether there is a learned weight and bias.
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
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return normalize_each("InstanceNorm1d", x, 1, is_training()); }
  void members(Members& members) override { show(members); }
  std::string settings() const override { return std::to_string(num_features_); }
};

/// The same for [batch, channels, height, width].
class InstanceNorm2d : public Layer<InstanceNorm2d>, public InstanceNormState {
 public:
  explicit InstanceNorm2d(int64_t num_features, InstanceNormOptions options = {})
      : InstanceNormState("InstanceNorm2d", num_features, options) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return normalize_each("InstanceNorm2d", x, 2, is_training()); }
  void members(Members& members) override { show(members); }
  std::string settings() const override { return std::to_string(num_features_); }
};

/// spool::softmax() as a layer.
class Softmax : public StatelessLayer<Softmax> {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  int64_t dim_;
};

/// spool::log_softmax() as a layer.
class LogSoftmax : public StatelessLayer<LogSoftmax> {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  int64_t dim_;
};

}  // namespace spool::nn
