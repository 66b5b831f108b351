#include <spool/nn/norm.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/apply.hpp"
#include "nn/internal/replicas.hpp"
#include "nn/modules/option_checks.hpp"
#include "ops/internal/recomputing.hpp"

namespace spool::nn {
namespace {

using detail::fail;

void check_norm_settings(const char* who, const Shape& shape, double eps) {
  if (shape.empty() || *std::min_element(shape.begin(), shape.end()) < 1) {
    fail(who, "needs at least one size, and all positive, got {}", shape);
  }
  if (!(eps >= 0)) fail(who, "eps must not be negative, got {}", eps);
}

}  // namespace

LayerNorm::LayerNorm(const Shape& normalized_shape, LayerNormOptions options)
    : normalized_shape_(normalized_shape), eps_(options.eps) {
  check_norm_settings("LayerNorm", normalized_shape, options.eps);
  if (options.elementwise_affine) weight = ones(normalized_shape).requires_grad_();
  if (options.elementwise_affine && options.bias) bias = zeros(normalized_shape).requires_grad_();
}
Tensor LayerNorm::forward(const Tensor& x) const {
  return layer_norm(x, normalized_shape_, weight, bias, {.eps = eps_});
}
void LayerNorm::members(Members& members) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
}
std::string LayerNorm::settings() const { return to_string(normalized_shape_); }

RMSNorm::RMSNorm(const Shape& normalized_shape, RMSNormOptions options)
    : normalized_shape_(normalized_shape), eps_(options.eps) {
  check_norm_settings("RMSNorm", normalized_shape, options.eps.value_or(0));
  if (options.elementwise_affine) weight = ones(normalized_shape).requires_grad_();
}
Tensor RMSNorm::forward(const Tensor& x) const {
  return rms_norm(x, normalized_shape_, weight, {.eps = eps_});
}
void RMSNorm::members(Members& members) { members.parameter("weight", weight); }
std::string RMSNorm::settings() const { return to_string(normalized_shape_); }

BatchNormState::BatchNormState(const char* who, int64_t num_features, BatchNormOptions options)
    : num_features_(num_features), options_(options) {
  check_norm_settings(who, {num_features}, options.eps);
  detail::require_probability(who, "momentum", options.momentum.value_or(0));
  if (options.affine) {
    weight = ones({num_features}).requires_grad_();
    bias = zeros({num_features}).requires_grad_();
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, DType::i64);
  }
}

Tensor BatchNormState::normalize(const char* who, const Tensor& x, bool training) const {
  if (x.size(1) != num_features_) fail(who, "needs {} channels in dim 1, got {}", num_features_, x.shape());
  if (!training) {
    return batch_norm(x, running_mean, running_var, weight, bias,
                      {.training = !running_mean.defined(), .eps = options_.eps});
  }
  const auto by_batch = detail::thread_replicas.batch_norm;
  if (!running_mean.defined())
    return by_batch(x, {}, {}, weight, bias, {.training = true, .eps = options_.eps});
  // The share of a plain average changes from step to step, so it is a tensor, and applied afterwards.
  const bool averaged = !options_.momentum.has_value();
  const Tensor mean = averaged ? running_mean.clone() : running_mean;
  const Tensor variance = averaged ? running_var.clone() : running_var;
  const Tensor y =
      by_batch(x, mean, variance, weight, bias,
               {.training = true, .momentum = options_.momentum.value_or(1), .eps = options_.eps});
  if (detail::recomputing) return y;
  add_(num_batches_tracked, 1);
  if (averaged) {
    const Tensor share = reciprocal(num_batches_tracked.to(mean.dtype()));
    lerp_(running_mean, mean, share);
    lerp_(running_var, variance, share);
  }
  return y;
}

void BatchNormState::show(Members& members) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
  members.buffer("running_mean", running_mean);
  members.buffer("running_var", running_var);
  members.buffer("num_batches_tracked", num_batches_tracked);
}

BatchNorm1d::BatchNorm1d(int64_t num_features, BatchNormOptions options)
    : BatchNormState("BatchNorm1d", num_features, options) {}
Tensor BatchNorm1d::forward(const Tensor& x) const {
  detail::require_defined("BatchNorm1d", x);
  if (x.dim() != 2 && x.dim() != 3) fail("BatchNorm1d", "needs 2 or 3 dims, got {}", x.shape());
  return normalize("BatchNorm1d", x, is_training());
}
std::string BatchNorm1d::settings() const { return std::to_string(num_features_); }

BatchNorm2d::BatchNorm2d(int64_t num_features, BatchNormOptions options)
    : BatchNormState("BatchNorm2d", num_features, options) {}
Tensor BatchNorm2d::forward(const Tensor& x) const {
  detail::require_defined("BatchNorm2d", x);
  if (x.dim() != 4) fail("BatchNorm2d", "needs 4 dims, got {}", x.shape());
  return normalize("BatchNorm2d", x, is_training());
}
std::string BatchNorm2d::settings() const { return std::to_string(num_features_); }

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, GroupNormOptions options)
    : num_groups_(num_groups), num_channels_(num_channels), eps_(options.eps) {
  check_norm_settings("GroupNorm", {num_groups, num_channels}, options.eps);
  if (num_channels % num_groups != 0)
    fail("GroupNorm", "num_channels must be a multiple of num_groups, got {} and {}", num_channels,
         num_groups);
  if (options.affine) {
    weight = ones({num_channels}).requires_grad_();
    bias = zeros({num_channels}).requires_grad_();
  }
}
Tensor GroupNorm::forward(const Tensor& x) const {
  return group_norm(x, num_groups_, weight, bias, {.eps = eps_});
}
void GroupNorm::members(Members& members) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
}
std::string GroupNorm::settings() const { return fmt::format("{}, {}", num_groups_, num_channels_); }

InstanceNormState::InstanceNormState(const char* who, int64_t num_features, InstanceNormOptions options)
    : BatchNormState(who, num_features,
                     {options.eps, options.momentum, options.affine, options.track_running_stats}) {}

Tensor InstanceNormState::normalize_each(const char* who, const Tensor& x, int64_t dims,
                                         bool training) const {
  detail::require_defined(who, x);
  if ((x.dim() != dims + 1 && x.dim() != dims + 2) || x.size(-dims - 1) != num_features_)
    fail(who, "needs {} channels before {} spatial dims, got {}", num_features_, dims, x.shape());
  if (x.dim() == dims + 1) return squeeze(normalize_each(who, unsqueeze(x, 0), dims, training), 0);
  if (running_mean.defined() && !training) return normalize(who, x, false);
  if (x.shape().erased(0).numel() < 2 * num_features_)
    fail(who, "needs more than one value per channel, got {}", x.shape());
  const Tensor y = group_norm(x, num_features_, weight, bias, {.eps = options_.eps});
  if (running_mean.defined() && x.size(0) > 0) {
    const Tensor values = flatten(x.detach(), 2).to(running_mean.dtype());
    lerp_(running_mean, mean(values, {0, 2}), options_.momentum.value_or(0));
    lerp_(running_var, mean(var(values, 2), 0), options_.momentum.value_or(0));
  }
  return y;
}

Tensor Softmax::forward(const Tensor& x) const { return softmax(x, dim_); }
std::string Softmax::settings() const { return std::to_string(dim_); }

Tensor LogSoftmax::forward(const Tensor& x) const { return log_softmax(x, dim_); }
std::string LogSoftmax::settings() const { return std::to_string(dim_); }

}  // namespace spool::nn
