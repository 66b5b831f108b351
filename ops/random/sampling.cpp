// Draws from given probabilities, and random orders, composed from uniform numbers.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include <bit>

#include "core/internal/random_state.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/promotion.hpp"

namespace spool {

using namespace detail;

namespace {

/// For each target, how many of its row's ascending `bounds` do not exceed it. The last bound does.
Tensor bisect(const Tensor& bounds, const Tensor& targets) {
  const int64_t last = bounds.size(-1) - 1;
  Tensor passed = zeros(targets.shape(), DType::i64, targets.device());
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(last))); step > 0; step /= 2) {
    const Tensor next = clamp_max(passed + step, last);
    passed = where(take_along_dim(bounds, next - 1, -1) <= targets, next, passed);
  }
  return passed;
}

}  // namespace

Tensor bernoulli(const Tensor& probabilities) {
  require_dense("bernoulli", probabilities);
  const DType dtype = floating_dtype("bernoulli", probabilities);
  const Tensor p = probabilities.detach().to(is_half(dtype) ? DType::f32 : dtype);
  check_probabilities("bernoulli", "{} of the probabilities are not between 0 and 1", p);
  return (rand_like(p) < p).to(dtype);
}

Tensor randperm(int64_t n, Device device) {
  if (n < 0) fail("randperm", "n must not be negative, got {}", n);
  // Processes that train together must shuffle and split their data alike.
  const ScopedValue same_for_all(random_stream_of_replica, 0);
  return argsort(randint(INT64_MIN, INT64_MAX, {n}, DType::i64, device));
}

Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement) {
  constexpr const char* who = "multinomial";
  require_dense_floats(who, weights);
  if (weights.dim() < 1 || weights.dim() > 2 || weights.size(-1) == 0) {
    fail(who, "needs a vector or a matrix of weights, got shape {}", weights.shape());
  }
  if (num_samples < 1) fail(who, "num_samples must be at least 1, got {}", num_samples);
  if (!replacement && num_samples > weights.size(-1)) {
    fail(who, "cannot draw {} of {} categories without replacement", num_samples, weights.size(-1));
  }
  const Tensor given = weights.detach().to(DType::f64);
  refuse_any(who, "{} of the weights are negative or not finite",
             sum(logical_or(given < 0, logical_not(isfinite(given)))));
  refuse_any(who, "{} of the rows have too few positive weights for these samples",
             sum(sum(given > 0, -1) < (replacement ? 1 : num_samples)));
  const Tensor scaled = given / amax(given, -1, true);  // so that no sum overflows

  if (replacement || num_samples == 1) {
    const Tensor bounds = cumsum(scaled, -1);
    const Tensor draws =
        rand(given.shape().replaced(given.dim() - 1, num_samples), DType::f64, given.device());
    return bisect(bounds, draws * slice(bounds, -1, -1, INT64_MAX));
  }
  // A race in which each category finishes after an exponential time, at the rate of its weight.
  return topk(scaled / -log(rand_like(given)), num_samples).indices;
}

}  // namespace spool
