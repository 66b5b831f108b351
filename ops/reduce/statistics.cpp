// The reductions that are composed of others.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

/// Checks `x` and `dims` in the caller's name, and gives the number of elements behind each result.
int64_t checked_count(const char* who, const Tensor& x, const DimList& dims) {
  require_dense(who, x);
  return DimSet(who, dims, x.dim()).count(x.shape());
}

/// x^exponent for x >= 0, with a gradient of 0, and not inf, at 0.
Tensor power_flat_at_zero(const Tensor& x, double exponent) {
  const auto power = [&](const Tensor& base) { return exponent == 0.5 ? sqrt(base) : pow(base, exponent); };
  if (!needs_history({x})) return power(x);
  const Tensor zero = eq(x, 0);
  return masked_fill(power(masked_fill(x, zero, 1)), zero, exponent > 0 ? 0 : HUGE_VAL);
}

Tensor variance(const char* who, const Tensor& x, const DimList& dims, VarianceOptions options) {
  const auto count = static_cast<double>(checked_count(who, x, dims));
  require_floating(who, x.dtype());
  // Two passes: the mean of the squares less the square of the mean would cancel.
  const Tensor wide = widened(x);
  const Tensor squares = square(wide - mean(wide, dims, true));
  return sum(squares, dims, options.keepdim) / std::max(0.0, count - options.correction);
}

Tensor vector_norm(const char* who, const Tensor& x, double p, const DimList& dims, bool keepdim) {
  const int64_t count = checked_count(who, x, dims);
  require_floating(who, x.dtype());
  if (std::isnan(p)) fail(who, "p must be a number, got {}", p);
  if (count == 0 && (p < 0 || std::isinf(p))) {
    fail(who, "p = {} needs an element, but the reduced dims of {} hold none", p, x.shape());
  }
  const Tensor wide = widened(x);
  if (p == 2) return power_flat_at_zero(sum(square(wide), dims, keepdim), 0.5);
  if (p == 1) return sum(abs(wide), dims, keepdim);
  if (p == 0) return sum(ne(wide, 0), dims, keepdim).to(wide.dtype());
  if (std::isinf(p)) return p > 0 ? amax(abs(wide), dims, keepdim) : amin(abs(wide), dims, keepdim);
  return power_flat_at_zero(sum(power_flat_at_zero(abs(wide), p), dims, keepdim), 1 / p);
}

}  // namespace
}  // namespace spool::detail

namespace spool {

Tensor var(const Tensor& x, const DimList& dims, VarianceOptions options) {
  const Tensor result = detail::variance("var", x, dims, options);
  return result.to(x.dtype());
}

Tensor stddev(const Tensor& x, const DimList& dims, VarianceOptions options) {
  const Tensor result = detail::power_flat_at_zero(detail::variance("stddev", x, dims, options), 0.5);
  return result.to(x.dtype());
}

Tensor logsumexp(const Tensor& x, const DimList& dims, bool keepdim) {
  const int64_t count = detail::checked_count("logsumexp", x, dims);
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::f32;
  const Tensor wide = detail::widened(x.to(dtype));
  if (count == 0) return log(sum(wide, dims, keepdim)).to(dtype);
  // Any shift gives the same function, so it needs no gradient. An infinite one would give inf - inf.
  const Tensor largest = amax(wide.detach(), dims, true);
  const Tensor shift = masked_fill(largest, isinf(largest), 0);
  const Tensor result = log(sum(exp(wide - shift), dims, true)) + shift;
  return reshape(result, detail::DimSet("logsumexp", dims, x.dim()).reduced(x.shape(), keepdim)).to(dtype);
}

Tensor any(const Tensor& x, const DimList& dims, bool keepdim) {
  detail::checked_count("any", x, dims);
  return sum(x.to(DType::boolean), dims, keepdim) > 0;
}

Tensor all(const Tensor& x, const DimList& dims, bool keepdim) {
  const int64_t count = detail::checked_count("all", x, dims);
  return eq(sum(x.to(DType::boolean), dims, keepdim), count);
}

Tensor norm(const Tensor& x, double p, const DimList& dims, bool keepdim) {
  const Tensor result = detail::vector_norm("norm", x, p, dims, keepdim);
  return result.to(x.dtype());
}

Tensor normalize(const Tensor& x, NormalizeOptions options) {
  const Tensor length = detail::vector_norm("normalize", x, options.p, options.dim, true);
  return (detail::widened(x) / clamp_min(length, options.eps)).to(x.dtype());
}

}  // namespace spool
