#include <spool/nn/init.hpp>
#include <spool/nn/layers.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "nn/modules/option_checks.hpp"

namespace spool::nn {

Linear::Linear(int64_t in_features, int64_t out_features, LinearOptions options) {
  detail::require_at_least("Linear", "in_features", in_features, 0);
  detail::require_at_least("Linear", "out_features", out_features, 0);
  weight = init::default_parameter({out_features, in_features}, in_features);
  if (options.bias) bias = init::default_parameter({out_features}, in_features);
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight, bias); }

void Linear::members(Members& members) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
}

std::string Linear::settings() const {
  return fmt::format("{}, {}{}", weight.size(1), weight.size(0), bias.defined() ? "" : ", bias=false");
}

Dropout::Dropout(double p) : p_(detail::require_probability("Dropout", "p", p)) {}
Tensor Dropout::forward(const Tensor& x) const { return dropout(x, p_, is_training()); }
std::string Dropout::settings() const { return fmt::format("{}", p_); }

Dropout2d::Dropout2d(double p) : p_(detail::require_probability("Dropout2d", "p", p)) {}
Tensor Dropout2d::forward(const Tensor& x) const {
  detail::require_defined("Dropout2d", x);
  if (x.dim() != 3 && x.dim() != 4) detail::fail("Dropout2d", "needs 3 or 4 dims, got {}", x.shape());
  if (!is_training() || p_ == 0) return x;
  return x * dropout(ones(x.shape().replaced(2, 1).replaced(x.dim() - 1, 1), x.dtype(), x.device()), p_);
}
std::string Dropout2d::settings() const { return fmt::format("{}", p_); }

Tensor Flatten::forward(const Tensor& x) const { return flatten(x, start_dim_, end_dim_); }
std::string Flatten::settings() const { return fmt::format("{}, {}", start_dim_, end_dim_); }

}  // namespace spool::nn
