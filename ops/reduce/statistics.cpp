// The reductions that are composed of others.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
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

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  constexpr const char* who = "cdist";
  detail::require_dense_floats(who, a);
  detail::require_dense_floats(who, b);
  if (a.dim() < 2 || b.dim() < 2 || a.size(-1) != b.size(-1)) {
    detail::fail(who, "needs two matrices with rows of one size, got {} and {}", a.shape(), b.shape());
  }
  if (!(p >= 0)) detail::fail(who, "p must not be negative, got {}", p);
  detail::broadcast_shapes(who, a.shape().replaced(a.dim() - 2, 1), b.shape());
  const DType dtype = detail::common_dtype(who, a, b);
  const Tensor x = detail::widened(a.to(dtype)), y = detail::widened(b.to(dtype));
  if (p != 2 || std::max(a.size(-2), b.size(-2)) <= 25) {
    return detail::vector_norm(who, unsqueeze(x, -2) - unsqueeze(y, -3), p, -1, false).to(dtype);
  }
  // From PyTorch's number of rows on, a product saves holding all differences. Its terms cancel for close
  // rows, hence f64 where that is cheap.
  const DType exact = a.device() == Device::cpu ? DType::f64 : x.dtype();
  const Tensor rows = x.to(exact), columns = transpose(y.to(exact), -1, -2);
  const Tensor squares =
      sum(square(rows), -1, true) + sum(square(columns), -2, true) - 2 * matmul(rows, columns);
  return detail::power_flat_at_zero(clamp_min(squares, 0), 0.5).to(dtype);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, CosineSimilarityOptions options) {
  constexpr const char* who = "cosine_similarity";
  detail::require_dense(who, a);
  detail::require_dense(who, b);
  const DType dtype = detail::common_dtype(who, a, b);
  detail::require_floating(who, dtype);
  const Shape both = detail::broadcast_shapes(who, a.shape(), b.shape());
  const int64_t dim = detail::wrap_dim(who, options.dim, both.rank());
  const auto direction = [&](const Tensor& x) {
    return normalize(expand(detail::widened(x.to(dtype)), both), {.dim = dim, .eps = options.eps});
  };
  const Tensor first = direction(a);
  return sum(first * direction(b), dim).to(dtype);
}

}  // namespace spool
