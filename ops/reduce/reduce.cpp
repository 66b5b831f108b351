// Sums, means and extremes over any dims.
#include "ops/internal/reduce.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/sparse/dispatch.hpp"
#include "ops/reduce/kernels/fold.hpp"

namespace spool::detail {

DimSet::DimSet(const char* who, const DimList& dims, int64_t rank) {
  for (const int64_t given : dims) {
    const int64_t dim = wrap_dim(who, given, rank);
    if (has(dim)) fail(who, "dim {} appears twice in {}", dim, Shape(dims));
    mask_ |= 1U << dim;
  }
  if (dims.empty() || rank == 0) mask_ = (1U << rank) - 1;
}

int64_t DimSet::count(const Shape& shape) const {
  int64_t elements = 1;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) elements *= has(dim) ? shape[dim] : 1;
  return elements;
}

Shape DimSet::reduced(const Shape& shape, bool keepdim) const {
  Shape result;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    if (keepdim || !has(dim)) result.push_back(has(dim) ? 1 : shape[dim]);
  }
  return result;
}

ReduceAttrs DimSet::run_before(int64_t end, bool keepdim) const {
  while (end > 0 && !has(end - 1)) --end;
  int64_t first = end;
  while (has(first - 1)) --first;
  return {first, end, keepdim ? 1 : 0};
}

AroundDim around_reduced(const Shape& shape, const ReduceAttrs& attrs) {
  Shape sizes{1, 1, 1};
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    sizes[dim < attrs.first ? 0 : dim < attrs.end ? 1 : 2] *= shape[dim];
  }
  return {sizes, 1};
}

Tensor widened(const Tensor& x) { return x.defined() && is_half(x.dtype()) ? x.to(DType::f32) : x; }

namespace {

void add_result(const Call& call, ResultTypes& results, DType dtype) {
  const auto& attrs = call.attrs.as<ReduceAttrs>();
  results.add(DimSet(attrs).reduced(call.in(0).shape, attrs.keepdim != 0), dtype);
}
void check_sum(const Call& call, ResultTypes& results) {
  add_result(call, results, is_floating(call.in(0).dtype) ? call.in(0).dtype : DType::i64);
}
void check_extreme(const Call& call, ResultTypes& results) { add_result(call, results, call.in(0).dtype); }
void check_place(const Call& call, ResultTypes& results) { add_result(call, results, DType::i64); }

AroundDim extent_of(const Call& call) {
  return around_reduced(call.in(0).shape, call.attrs.as<ReduceAttrs>());
}

template <class T>
void set_fold(const Call& call, Kernel& kernel, kernels::FoldFn<T> fold, T divisor = 1) {
  const AroundDim extent = extent_of(call);
  const int workers = workers_for(call.in(0).numel / 12);
  // The chunks depend on the shape alone, so the sum is the same however the workers share them. One takes
  // a few microseconds, and has so many rows that the second pass reads next to nothing.
  constexpr int64_t chunk_elements = 1 << 16;
  const int64_t chunk = call.in(0).numel <= chunk_elements
                            ? extent.size
                            : std::max<int64_t>(256, chunk_elements / extent.inner);
  const kernels::Folding first(extent.outer, extent.size, extent.inner, chunk);
  const bool whole = first.chunks == 1;
  if (!whole) kernel.scratch_bytes = call.out().numel * first.chunks * int64_t{sizeof(T)};
  kernel.set([=](const Buffers& b) {
    T* parts = whole ? b.out<T>() : static_cast<T*>(b.scratch);
    parallel_for(workers, first.tasks(), [&](int64_t begin, int64_t end, int) {
      fold(b.in<T>(0), parts, first, whole ? divisor : 1, begin, end);
    });
    if (whole) return;
    const kernels::Folding second(first.outer, first.chunks, first.inner, first.chunks);
    fold(parts, b.out<T>(), second, divisor, 0, second.tasks());
  });
}

/// Folds `count` adjacent columns row by row, so that each cache line is read once.
template <class Fold, int64_t Most, class T, class Out>
void fold_side_by_side(const T* x, Out* out, const AroundDim& extent, int64_t count) {
  Fold folds[Most];
  for (int64_t row = 0; row < extent.size; ++row, x += extent.inner) {
    for (int64_t i = 0; i < (Most == 1 ? 1 : count); ++i) folds[i].take(x[i], row);
  }
  for (int64_t i = 0; i < count; ++i) out[i] = folds[i].result;
}

/// Each result is that of a Fold that has taken a line's elements in order.
template <class Fold, class T>
void set_lines(const Call& call, Kernel& kernel) {
  constexpr int64_t tile = 512, few = 8;
  const AroundDim extent = extent_of(call);
  const int64_t width = extent.inner < few ? 1 : tile, tiles = (extent.inner + width - 1) / width;
  const int workers = workers_for(call.in(0).numel);
  kernel.set([=](const Buffers& b) {
    parallel_for(workers, extent.outer * tiles, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t slab = tiles == 1 ? task : task / tiles, first = (task - slab * tiles) * width;
        const T* x = b.in<T>(0) + slab * extent.size * extent.inner + first;
        auto* out = b.out<decltype(Fold::result)>() + slab * extent.inner + first;
        width == 1 ? fold_side_by_side<Fold, 1>(x, out, extent, 1)
                   : fold_side_by_side<Fold, tile>(x, out, extent, std::min(tile, extent.inner - first));
      }
    });
  });
}

template <class T>
struct IntegerSum {
  void take(T value, int64_t /*place*/) { result += static_cast<uint64_t>(value); }
  uint64_t result = 0;  // wraps around
};

template <class T, bool Largest>
struct RunningExtreme {
  using Limits = std::numeric_limits<T>;
  static constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();

  /// A NaN beats all but an earlier one.
  bool is_beaten_by(T value) const {
    if constexpr (std::is_floating_point_v<T>) {
      return !(Largest ? value <= result : value >= result) & !std::isnan(result);
    }
    return Largest ? value > result : value < result;
  }
  void take(T value, int64_t /*place*/) { result = is_beaten_by(value) ? value : result; }

  T result = !Largest ? highest : Limits::has_infinity ? static_cast<T>(-highest) : Limits::lowest();
};

template <class T, bool Largest>
struct PlaceOfExtreme {
  void take(T value, int64_t place) {
    result +=
        (place - result) * best.is_beaten_by(value);  // without a branch, which random values would defeat
    best.take(value, place);
  }
  int64_t result = 0;
  RunningExtreme<T, Largest> best;
};

template <bool Mean>
void choose_sum(const Call& call, Kernel& kernel) {
  visit_dtype(call.in(0).dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      set_lines<IntegerSum<T>, T>(call, kernel);
    } else if (call.in(0).numel == 0) {
      const T value = Mean ? std::numeric_limits<T>::quiet_NaN() : 0;
      const int64_t count = call.out().numel;
      kernel.set([=](const Buffers& b) { std::fill_n(b.out<T>(), count, value); });
    } else {
      set_fold(call, kernel, kernels::sum_kernel(T{}), Mean ? static_cast<T>(extent_of(call).size) : 1);
    }
  });
}

template <bool Largest>
void choose_extreme(const Call& call, Kernel& kernel) {
  visit_dtype(call.in(0).dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      set_fold(call, kernel, Largest ? kernels::fold_kernels().max_f32 : kernels::fold_kernels().min_f32);
    } else {
      set_lines<RunningExtreme<T, Largest>, T>(call, kernel);
    }
  });
}

template <bool Largest>
void choose_place(const Call& call, Kernel& kernel) {
  visit_dtype(call.in(0).dtype, [&]<class T>(T) { set_lines<PlaceOfExtreme<T, Largest>, T>(call, kernel); });
}

/// A result, or its gradient, in a shape that broadcasts to the input's.
Tensor aligned_with_input(const Backward& b, const Tensor& reduced) {
  const auto& attrs = b.attrs().as<ReduceAttrs>();
  if (attrs.keepdim != 0 || attrs.first == 0) return reduced;
  return reshape(reduced, DimSet(attrs).reduced(b.shape(0), true));
}

void sum_backward(Backward& b) { b.set(0, expand(aligned_with_input(b, b.grad()), b.shape(0))); }

void mean_backward(Backward& b) {
  const int64_t count = around_reduced(b.shape(0), b.attrs().as<ReduceAttrs>()).size;
  b.set(0, expand(aligned_with_input(b, b.grad() / count), b.shape(0)));
}

void extreme_backward(Backward& b) {
  const auto& attrs = b.attrs().as<ReduceAttrs>();
  const Tensor x = b.input(0);
  const Tensor chosen = logical_or(eq(x, aligned_with_input(b, b.result())), isnan(x));
  const Tensor ties = apply_op(sum_op, {chosen}, ReduceAttrs{attrs.first, attrs.end, 1});
  b.set(0, where(chosen, aligned_with_input(b, b.grad()) / ties, 0));
}

}  // namespace

constexpr Op sum_op{.name = "sum", .check = check_sum, .choose = choose_sum<false>, .backward = sum_backward};
constexpr Op mean_op{
    .name = "mean", .check = check_sum, .choose = choose_sum<true>, .backward = mean_backward};
constexpr Op amax_op{.name = "amax",
                     .check = check_extreme,
                     .choose = choose_extreme<true>,
                     .backward = extreme_backward,
                     .saves_inputs = bits(0),
                     .saves_results = bits(0)};
constexpr Op amin_op{.name = "amin",
                     .check = check_extreme,
                     .choose = choose_extreme<false>,
                     .backward = extreme_backward,
                     .saves_inputs = bits(0),
                     .saves_results = bits(0)};
constexpr Op argmax_op{.name = "argmax", .check = check_place, .choose = choose_place<true>};
constexpr Op argmin_op{.name = "argmin", .check = check_place, .choose = choose_place<false>};

namespace {

const OpRegistration reduce_ops{&sum_op, &mean_op, &amax_op, &amin_op, &argmax_op, &argmin_op};

/// Sums and means go run by run, from the last dims, where the elements lie closest.
Tensor accumulate(const Op& op, const Tensor& x, const DimList& dims, bool keepdim) {
  const int64_t rank = x.dim();
  const DimSet set(op.name, dims, rank);
  ReduceAttrs run = set.run_before(rank, keepdim);
  if (set.run_before(run.first, keepdim).end == 0) return apply_op(op, {x}, run);
  Tensor result = widened(x);
  for (; run.end > 0; run = set.run_before(run.first, keepdim)) result = apply_op(op, {result}, run);
  return is_half(x.dtype()) ? result.to(x.dtype()) : result;
}

/// Extremes take one op, since all tied elements share the gradient.
Tensor select_extreme(const Op& op, const Tensor& x, const DimList& dims, bool keepdim) {
  require_defined(op.name, x);
  const Shape shape = x.shape();
  const DimSet set(op.name, dims, shape.rank());
  if (set.count(shape) == 0) fail(op.name, "the reduced dims of {} hold no element", shape);
  const ReduceAttrs run = set.run_before(shape.rank(), keepdim);
  if (set.run_before(run.first, keepdim).end == 0) return apply_op(op, {x}, run);

  Shape order;
  for (const bool reduced : {false, true}) {
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      if (set.has(dim) == reduced) order.push_back(dim);
    }
  }
  const ReduceAttrs last_dims{set.reduced(shape, false).rank(), shape.rank(), 0};
  return reshape(apply_op(op, {permute(x, order)}, last_dims), set.reduced(shape, keepdim));
}

}  // namespace
}  // namespace spool::detail

namespace spool {

Tensor sum(const Tensor& x) { return sum(x, {}); }
Tensor sum(const Tensor& x, const DimList& dims, bool keepdim) {
  detail::require_defined("sum", x);
  if (x.is_sparse()) return detail::sparse::sum(x, dims, keepdim);
  return detail::accumulate(detail::sum_op, x, dims, keepdim);
}

Tensor mean(const Tensor& x) { return mean(x, {}); }
Tensor mean(const Tensor& x, const DimList& dims, bool keepdim) {
  detail::require_defined("mean", x);
  detail::require_floating("mean", x.dtype());
  if (x.is_sparse()) {
    const int64_t count = detail::DimSet("mean", dims, x.dim()).count(x.shape());
    return detail::sparse::sum(x, dims, keepdim) / count;
  }
  return detail::accumulate(detail::mean_op, x, dims, keepdim);
}

Tensor amax(const Tensor& x, const DimList& dims, bool keepdim) {
  return detail::select_extreme(detail::amax_op, x, dims, keepdim);
}
Tensor amin(const Tensor& x, const DimList& dims, bool keepdim) {
  return detail::select_extreme(detail::amin_op, x, dims, keepdim);
}
Tensor max(const Tensor& x) { return amax(x); }
Tensor min(const Tensor& x) { return amin(x); }

Tensor argmax(const Tensor& x) { return detail::select_extreme(detail::argmax_op, x, {}, false); }
Tensor argmax(const Tensor& x, int64_t dim, bool keepdim) {
  return detail::select_extreme(detail::argmax_op, x, dim, keepdim);
}
Tensor argmin(const Tensor& x) { return detail::select_extreme(detail::argmin_op, x, {}, false); }
Tensor argmin(const Tensor& x, int64_t dim, bool keepdim) {
  return detail::select_extreme(detail::argmin_op, x, dim, keepdim);
}

}  // namespace spool
