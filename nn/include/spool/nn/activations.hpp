// The activations as layers. <spool/ops/activations.hpp> gives their meanings.
#pragma once
#include <spool/nn/module.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/math.hpp>

namespace spool::nn {

/// spool::relu() as a layer.
class ReLU : public StatelessLayer<ReLU> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return relu(x); }
};

/// spool::tanh() as a layer.
class Tanh : public StatelessLayer<Tanh> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return tanh(x); }
};

/// spool::sigmoid() as a layer.
class Sigmoid : public StatelessLayer<Sigmoid> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return sigmoid(x); }
};

/// spool::silu() as a layer.
class SiLU : public StatelessLayer<SiLU> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return silu(x); }
};

/// spool::hardswish() as a layer.
class Hardswish : public StatelessLayer<Hardswish> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return hardswish(x); }
};

/// spool::logsigmoid() as a layer.
class LogSigmoid : public StatelessLayer<LogSigmoid> {
 public:
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return logsigmoid(x); }
};

/// spool::leaky_relu() as a layer.
class LeakyReLU : public StatelessLayer<LeakyReLU> {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return leaky_relu(x, negative_slope_); }
  std::string settings() const override;
  /// As it was given.
  double negative_slope() const { return negative_slope_; }

 private:
  double negative_slope_;
};

/// spool::relu6() as a layer.
class ReLU6 : public StatelessLayer<ReLU6> {
 public:
  explicit ReLU6(double low = 0, double high = 6) : low_(low), high_(high) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return relu6(x, low_, high_); }
  std::string settings() const override;
  /// The lower bound.
  double low() const { return low_; }
  /// The upper bound.
  double high() const { return high_; }

 private:
  double low_;
  double high_;
};

/// spool::hardtanh() as a layer.
class Hardtanh : public StatelessLayer<Hardtanh> {
 public:
  explicit Hardtanh(double min_val = -1, double max_val = 1) : min_val_(min_val), max_val_(max_val) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return hardtanh(x, min_val_, max_val_); }
  std::string settings() const override;
  /// The lower bound.
  double min_val() const { return min_val_; }
  /// The upper bound.
  double max_val() const { return max_val_; }

 private:
  double min_val_;
  double max_val_;
};

/// spool::elu() as a layer.
class ELU : public StatelessLayer<ELU> {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return elu(x, alpha_); }
  std::string settings() const override;

 private:
  double alpha_;
};

/// spool::softplus() as a layer.
class Softplus : public StatelessLayer<Softplus> {
 public:
  explicit Softplus(double beta = 1, double threshold = 20) : beta_(beta), threshold_(threshold) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return softplus(x, beta_, threshold_); }
  std::string settings() const override;

 private:
  double beta_;
  double threshold_;
};

/// spool::gelu() as a layer.
class GELU : public StatelessLayer<GELU> {
 public:
  /// "none" or "tanh".
  explicit GELU(std::string_view approximate = "none") : approximate_(approximate) {}
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return gelu(x, approximate_); }
  std::string settings() const override { return approximate_ == "none" ? "" : approximate_; }

 private:
  std::string approximate_;
};

/// spool::prelu() as a layer.
class PReLU : public Layer<PReLU> {
 public:
  /// One slope, or one for each channel, all starting at `init`.
  explicit PReLU(int64_t num_parameters = 1, double init = 0.25);
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& x) const { return prelu(x, weight); }
  void members(Members& members) override;
  std::string settings() const override;

  Tensor weight;  ///< [num_parameters]
};

}  // namespace spool::nn
