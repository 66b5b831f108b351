#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>
#include <spool/optim/clip.hpp>

#include <cmath>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool {

using namespace detail;

namespace {

/// Refuses those that cannot be written, before any is.
std::vector<Tensor> gradients_of(const char* who, const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters) {
    require_defined(who, parameter);
    const Tensor gradient = parameter.grad();
    if (!gradient.defined()) continue;
    check_writable(who, gradient.is_sparse() ? sparse::values(gradient) : gradient, {});
    gradients.push_back(gradient);
  }
  return gradients;
}

Tensor gradient_norm(const Tensor& gradient, double p) {
  const Tensor g = is_half(gradient.dtype()) ? gradient.to(DType::f32) : gradient;
  if (g.numel() == 0) return zeros({}, g.dtype(), g.device());
  if (!g.is_sparse()) return norm(g, p);
  if (p == 2) return sqrt(sparse::sum_of_squares(g));
  if (std::isinf(p)) return norm(g.to_dense(), p);
  return pow(sum(sparse::with_values(g, pow(abs(sparse::values(g)), p))), 1 / p);
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type) {
  constexpr const char* who = "clip_grad_norm_";
  if (std::isnan(max_norm) || max_norm < 0) fail(who, "max_norm must be at least 0, got {}", max_norm);
  if (std::isnan(norm_type) || norm_type <= 0) fail(who, "norm_type must be above 0, got {}", norm_type);
  const NoGrad no_grad;
  const std::vector<Tensor> gradients = gradients_of(who, parameters);
  if (gradients.empty()) return zeros({});
  std::vector<Tensor> norms;
  norms.reserve(gradients.size());
  for (const Tensor& gradient : gradients) norms.push_back(gradient_norm(gradient, norm_type));
  const Tensor total = norm(stack(norms), norm_type);
  const Tensor factor = clamp_max(max_norm / (total + 1e-6), 1);
  for (const Tensor& gradient : gradients)
    mul_(gradient.is_sparse() ? sparse::values(gradient) : gradient, factor);
  return total;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  constexpr const char* who = "clip_grad_value_";
  if (std::isnan(clip_value) || clip_value < 0)
    fail(who, "clip_value must be at least 0, got {}", clip_value);
  const NoGrad no_grad;
  for (const Tensor& gradient : gradients_of(who, parameters)) {
    clamp_(gradient.is_sparse() ? sparse::values(gradient) : gradient, -clip_value, clip_value);
  }
}

}  // namespace spool
