// The basic layers.
#pragma once
#include <spool/nn/module.hpp>

namespace spool::nn {

/// The options of Linear.
struct LinearOptions {
  bool bias = true;  ///< Whether a learned bias is added.
};

/// x times the transposed weight, plus the bias.
class Linear : public Layer<Linear> {
 public:
  Linear(int64_t in_features, int64_t out_features, LinearOptions options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< [out_features, in_features]
  Tensor bias;    ///< [out_features], or undefined.
};

/// While training, zeroes each element with probability `p` and scales the others up to make up for it.
class Dropout : public StatelessLayer<Dropout> {
 public:
  explicit Dropout(double p = 0.5);
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  double p_;
};

/// Dropout of whole channels of [batch, channels, height, width] or [batch, channels, length].
class Dropout2d : public StatelessLayer<Dropout2d> {
 public:
  explicit Dropout2d(double p = 0.5);
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  double p_;
};

/// By default keeps only the batch dim apart.
class Flatten : public StatelessLayer<Flatten> {
 public:
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

/// Gives its input.
class Identity : public StatelessLayer<Identity> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return x; }
};

}  // namespace spool::nn
