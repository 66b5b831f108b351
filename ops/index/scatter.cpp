// Writes by index that replace, reduce or count.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "core/internal/parallel.hpp"
#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

template <Reduce Kind, class T>
T scattered_into(T held, T value) {
  if constexpr (Kind != Reduce::prod) {
    return (Kind == Reduce::amax ? value > held : value < held) || std::isnan(value) ? value : held;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(held) * static_cast<uint64_t>(value));
  } else {
    return held * value;
  }
}

/// Each worker owns a range of x and reads all indices, so the order of an element's factors is fixed.
template <Reduce Kind, class T>
void set_scatter_reduce(const Call& call, Kernel& kernel) {
  const AroundDim around(call.in(0).shape, call.attrs.as<ScatterReduceAttrs>().dim);
  const int64_t count = call.in(2).numel, size = around.size, inner = around.inner;
  // As in spread_op, a further worker pays only if an index moves two more cache lines.
  const int64_t most_workers = around.outer * (1 + inner * size_of(call.in(0).dtype) / 128);
  const auto workers = static_cast<int>(std::min<int64_t>(workers_for(call.in(1).numel), most_workers));
  kernel.set([=](const Buffers& b) {
    parallel_for(workers, around.outer * size, [&](int64_t begin, int64_t end, int) {
      std::copy(b.in<T>(0) + begin * inner, b.in<T>(0) + end * inner, b.out<T>() + begin * inner);
      for (int64_t slab = begin / size; slab * size < end; ++slab) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t slot = slab * size + b.in<int64_t>(2)[i];
          if (slot < begin || slot >= end) continue;
          T* held = b.out<T>() + slot * inner;
          const T* values = b.in<T>(1) + (slab * count + i) * inner;
#pragma omp simd
          for (int64_t c = 0; c < inner; ++c) held[c] = scattered_into<Kind>(held[c], values[c]);
        }
      }
    });
  });
}

void choose_scatter_reduce(const Call& call, Kernel& kernel) {
  const auto reduce = static_cast<Reduce>(call.attrs.as<ScatterReduceAttrs>().reduce);
  const auto choose = [&]<class T>(T) {
    if (reduce == Reduce::prod) return set_scatter_reduce<Reduce::prod, T>(call, kernel);
    if (reduce == Reduce::amax) return set_scatter_reduce<Reduce::amax, T>(call, kernel);
    set_scatter_reduce<Reduce::amin, T>(call, kernel);
  };
  if (call.in(0).dtype == DType::i64) return choose(int64_t{});
  visit_floating(call.in(0).dtype, choose);
}

void scatter_reduce_backward(Backward& b) {
  const auto& attrs = b.attrs().as<ScatterReduceAttrs>();
  const Tensor x = b.input(0), source = b.input(1), to = b.input(2);
  const auto at_sources = [&](const Tensor& slots) { return gather_unchecked(slots, to, {attrs.dim}); };
  const auto totals = [&](const Tensor& own, const Tensor& sent) {
    return own.to(x.dtype()) + gather_adjoint(x.shape(), sent.to(x.dtype()), to, {attrs.dim});
  };
  if (static_cast<Reduce>(attrs.reduce) != Reduce::prod) {
    const Tensor own = eq(x, b.result()) | isnan(x),
                 sent = eq(source, at_sources(b.result())) | isnan(source);
    const Tensor shares = b.grad() / totals(own, sent);
    if (b.wants(0)) b.set(0, where(own, shares, 0));
    if (b.wants(1)) b.set(1, where(sent, at_sources(shares), 0));
    return;
  }
  // A factor's gradient is the product of the others: that of all but the zeros, over its own. If just one of
  // the others is 0, it is multiplied in, for the second derivative.
  const auto but_zeros = [](const Tensor& factors) { return masked_fill(factors, eq(factors, 0), 1); };
  const auto only_zeros = [](const Tensor& factors) { return where(eq(factors, 0), factors, 0); };
  const auto of_others = [&](const Tensor& own, const Tensor& product, const Tensor& count,
                             const Tensor& zero) {
    const Tensor other_zeros = count - eq(own, 0).to(own.dtype());
    const Tensor rest = product / but_zeros(own);
    return where(eq(other_zeros, 0), rest, where(eq(other_zeros, 1), rest * (zero - only_zeros(own)), 0));
  };
  const Tensor product =
      b.grad() * apply_op(scatter_reduce_op, {but_zeros(x), but_zeros(source), to}, b.attrs());
  const Tensor count = totals(eq(x, 0), eq(source, 0)), zero = totals(only_zeros(x), only_zeros(source));
  if (b.wants(0)) b.set(0, of_others(x, product, count, zero));
  if (b.wants(1)) b.set(1, of_others(source, at_sources(product), at_sources(count), at_sources(zero)));
}

/// The value that changes no result of the reduction.
Number neutral_for(Reduce reduce, DType dtype) {
  if (reduce == Reduce::amax) return is_floating(dtype) ? Number(-HUGE_VAL) : Number(INT64_MIN);
  if (reduce == Reduce::amin) return is_floating(dtype) ? Number(HUGE_VAL) : Number(INT64_MAX);
  return reduce == Reduce::prod ? 1 : 0;
}

}  // namespace

constexpr Op scatter_reduce_op{.name = "scatter_reduce",
                               .check = check_like_input,
                               .choose = choose_scatter_reduce,
                               .backward = scatter_reduce_backward,
                               .saves_inputs = bits(0, 1, 2),
                               .saves_results = bits(0)};
const OpRegistration scatter_ops{&scatter_reduce_op};

}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const Scattering writes("scatter", x, dim, index, source);
  const Tensor in_order = arange(writes.to.numel(), DType::i64, x.device());
  return reshape(spread(writes.x, writes.source, writes.dim, writes.to, in_order), x.shape());
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, Number value) {
  require_defined("scatter", x);
  require_defined("scatter", index);
  return scatter(x, dim, index, full(index.shape(), value, x.dtype(), x.device()));
}

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Reduce reduce,
                      ScatterReduceOptions options) {
  const Scattering writes("scatter_reduce", x, dim, index, source);
  const DType dtype = is_half(x.dtype()) ? DType::f32 : is_floating(x.dtype()) ? x.dtype() : DType::i64;
  const Tensor sent = writes.source.to(dtype), to = writes.to.to(DType::i64);
  Tensor y = writes.x.to(dtype), counts;
  if (reduce == Reduce::mean || !options.include_self) {
    counts = gather_adjoint({y.size(writes.dim)}, ones_like(to), to, {0});
    while (counts.dim() < y.dim() - writes.dim) counts = unsqueeze(counts, -1);
  }
  if (!options.include_self) y = masked_fill(y, counts > 0, neutral_for(reduce, dtype));
  y = reduce == Reduce::sum || reduce == Reduce::mean
          ? spread_for_gather(y, sent, to, writes.dim)
          : apply_op(scatter_reduce_op, {y, sent, to},
                     ScatterReduceAttrs{writes.dim, static_cast<int64_t>(reduce)});
  if (reduce == Reduce::mean) {
    counts = options.include_self ? counts + 1 : clamp_min(counts, 1);
    y = is_floating(dtype) ? y / counts : floor_divide(y, counts);
  }
  return reshape(y.to(x.dtype()), x.shape());
}

Tensor bincount(const Tensor& x, const Tensor& weights, int64_t minlength) {
  constexpr const char* who = "bincount";
  require_dense(who, x);
  if (x.dim() != 1 || is_floating(x.dtype()) || x.dtype() == DType::boolean)
    fail(who, "needs a vector of integers, got {} {}", x.dtype(), x.shape());
  if (minlength < 0) fail(who, "minlength must not be negative, got {}", minlength);
  if (weights.defined() && weights.shape() != x.shape())
    fail(who, "needs weights of shape {}, got {}", x.shape(), weights.shape());
  const Tensor bins = x.to(DType::i64);
  refuse_any(who, "{} of the numbers are negative", sum(bins < 0));
  const int64_t largest = x.numel() > 0 ? max(bins).item<int64_t>() : -1;
  if (largest == INT64_MAX) fail(who, "cannot have a bin for {}", largest);
  const Tensor added = !weights.defined()
                           ? ones_like(bins)
                           : weights.to(weights.dtype() == DType::f32 ? DType::f32 : DType::f64);
  return gather_adjoint({std::max(largest + 1, minlength)}, added, bins, {0});
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Tensor& source) const {
  return spool::scatter(*this, dim, index, source);
}
Tensor Tensor::scatter(int64_t dim, const Tensor& index, Number value) const {
  return spool::scatter(*this, dim, index, value);
}

}  // namespace spool
