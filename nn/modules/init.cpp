#include <spool/core/settings.hpp>
#include <spool/nn/init.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/internal/fail.hpp"

namespace spool::nn::init {
namespace {

struct Fans {
  Fans(const char* who, const Tensor& tensor) {
    if (tensor.dim() < 2) detail::fail(who, "needs at least 2 dims, got shape {}", tensor.shape());
    detail::require_floating(who, tensor.dtype());
    // An empty tensor has no values to set, and must not divide by 0.
    in = static_cast<double>(std::max<int64_t>(tensor.shape().erased(0).numel(), 1));
    out = static_cast<double>(std::max<int64_t>(tensor.shape().erased(1).numel(), 1));
  }
  double in;
  double out;
};

double xavier_std(const char* who, const Tensor& tensor, double gain) {
  const Fans fans(who, tensor);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_std(const char* who, const Tensor& tensor, const KaimingOptions& options) {
  const Fans fans(who, tensor);
  return calculate_gain(options.nonlinearity, options.a) /
         std::sqrt(options.mode == Fan::in ? fans.in : fans.out);
}

Tensor uniform_with_std(const Tensor& tensor, double std) {
  return init::uniform_(tensor, -std::numbers::sqrt3 * std, std::numbers::sqrt3 * std);
}

/// Gram-Schmidt on `count` rows of `length`, which gives a QR factorisation's Q for a positive diagonal of R.
void orthonormalise(double* rows, int64_t count, int64_t length) {
  for (double* row = rows; row < rows + count * length; row += length) {
    for (const double* earlier = rows; earlier < row; earlier += length) {
      const double overlap = std::transform_reduce(row, row + length, earlier, 0.0);
      for (int64_t i = 0; i < length; ++i) row[i] -= overlap * earlier[i];
    }
    const double norm = std::sqrt(std::transform_reduce(row, row + length, row, 0.0));
    for (int64_t i = 0; i < length; ++i) row[i] /= norm;
  }
}

}  // namespace

Tensor constant_(const Tensor& tensor, double value) {
  const NoGrad no_grad;
  return tensor.fill_(value);
}
Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor uniform_(const Tensor& tensor, double low, double high) {
  const NoGrad no_grad;
  return spool::uniform_(tensor, low, high);
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  const NoGrad no_grad;
  return spool::normal_(tensor, mean, std);
}

double calculate_gain(Nonlinearity nonlinearity, double slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + slope * slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return uniform_with_std(tensor, xavier_std("xavier_uniform_", tensor, gain));
}

Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return init::normal_(tensor, 0, xavier_std("xavier_normal_", tensor, gain));
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return uniform_with_std(tensor, kaiming_std("kaiming_uniform_", tensor, options));
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return init::normal_(tensor, 0, kaiming_std("kaiming_normal_", tensor, options));
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  const auto columns = static_cast<int64_t>(Fans("orthogonal_", tensor).in);
  if (tensor.numel() == 0) return tensor;
  const NoGrad no_grad;
  const int64_t rows = tensor.size(0);
  const Tensor wide = randn({std::min(rows, columns), std::max(rows, columns)}, DType::f64);
  const std::span values(wide.data<double>(), static_cast<size_t>(wide.numel()));
  orthonormalise(values.data(), wide.size(0), wide.size(1));
  for (double& value : values) value *= gain;
  return tensor.copy_(
      reshape(rows > columns ? transpose(wide, 0, 1) : wide, tensor.shape()).to(tensor.device()));
}

Tensor default_parameter(const Shape& shape, int64_t fan_in) {
  const Tensor parameter = zeros(shape);
  if (fan_in > 0) {
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    init::uniform_(parameter, -bound, bound);
  }
  return parameter.requires_grad_();
}

}  // namespace spool::nn::init
