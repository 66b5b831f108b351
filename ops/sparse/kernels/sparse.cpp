#include "ops/sparse/kernels/sparse.hpp"

#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sparse/kernels/sparse.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// The entries of one row, and where those of the calling thread end. Only an IndexList has `padding`.
template <class Slices>
struct Entries {
  Slices slices;
  int64_t padding, begin, end, share_end;
};

/// `vectors` vectors of one row, from element `at` on, summed in registers. The last moves back if it would
/// pass the row's end, unless the row is `narrow`: shorter than a vector.
template <int vectors, bool narrow = false, class T, class Slices>
HWY_INLINE void sum_tile(const WeightedSums<T>& job, const Entries<Slices>& entries, T* out, int64_t at) {
  using D = hn::ScalableTag<T>;
  constexpr int64_t lanes = lanes_of<D>;
  const D d;
  const T* table = job.table + at;
  const int64_t last = std::min(vectors * lanes, job.width - at) - lanes;
  const auto start = [last](int v) { return v + 1 < vectors ? v * lanes : last; };
  hn::Vec<D> sums[vectors];
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) sums[v] = hn::Zero(d);
  for (int64_t e = entries.begin; e < entries.end; ++e) {
    if (job.prefetch && e + slices_ahead < entries.share_end) {
      const T* ahead = table + entries.slices[e + slices_ahead] * job.slice_stride;
#pragma GCC unroll 8
      for (int64_t i = 0; i < vectors * lanes; i += cache_line / int64_t{sizeof(T)}) prefetch_line(ahead + i);
    }
    if (std::is_same_v<Slices, IndexList> && entries.slices[e] == entries.padding) continue;
    const T* slice = table + entries.slices[e] * job.slice_stride;
    const auto weight = hn::Set(d, job.weights != nullptr ? job.weights[e] : T{1});
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v)
      sums[v] = hn::MulAdd(weight, narrow ? load_first(d, slice, job.width) : hn::LoadU(d, slice + start(v)),
                           sums[v]);
  }
  if (narrow) return store_first(sums[0], d, out, job.width);
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) hn::StoreU(sums[v], d, out + at + start(v));
}

template <class T, class Slices>
void sum_rows(const WeightedSums<T>& shared_job, Slices slices, int64_t padding, int64_t begin, int64_t end) {
  constexpr int64_t lanes = lanes_of<hn::ScalableTag<T>>;
  const WeightedSums<T> job = shared_job;  // A copy, which no store can alias.
  for (int64_t row = begin; row < end; ++row) {
    const Entries<Slices> entries{slices, padding, job.row_ptr[row], job.row_ptr[row + 1], job.row_ptr[end]};
    T* out = job.out + row * job.width;
    int64_t at = 0;
    if (job.width > 0 && job.width < lanes) sum_tile<1, true>(job, entries, out, at), at = lanes;
    // Eight sums hide a multiply-add's latency. Wide tiles of the portable target would only be slow to
    // compile.
    if constexpr (HWY_TARGET != HWY_EMU128) {
      for (; at + 7 * lanes < job.width; at += 8 * lanes) sum_tile<8>(job, entries, out, at);
      if (at + 3 * lanes < job.width) sum_tile<4>(job, entries, out, at), at += 4 * lanes;
      if (at + lanes < job.width) sum_tile<2>(job, entries, out, at), at += 2 * lanes;
    }
    for (; at < job.width; at += lanes) sum_tile<1>(job, entries, out, at);
  }
}

template <class T>
void weighted_sums(const WeightedSums<T>& job, int64_t begin, int64_t end) {
  sum_rows(job, job.slices, 0, begin, end);
}

/// `count` elements of every row, from element `at` on: the few lines of the table that they lie in stay
/// cached.
template <int count, class T>
HWY_INLINE void sum_elements(const WeightedSums<T>& job, int64_t begin, int64_t end, int64_t at) {
  using D = hn::CappedTag<T, 1>;  // Rounds as the wide vectors do.
  const D d;
  for (int64_t row = begin; row < end; ++row) {
    hn::Vec<D> sums[count];
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) sums[i] = hn::Zero(d);
    for (int64_t e = job.row_ptr[row]; e < job.row_ptr[row + 1]; ++e) {
      const T* slice = job.table + job.slices[e] * job.slice_stride + at * job.element_stride;
      const auto weight = hn::Set(d, job.weights != nullptr ? job.weights[e] : T{1});
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i)
        sums[i] = hn::MulAdd(weight, hn::LoadU(d, slice + i * job.element_stride), sums[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) job.out[row * job.width + at + i] = hn::GetLane(sums[i]);
  }
}

template <class T>
void weighted_sums_by_element(const WeightedSums<T>& job, int64_t begin, int64_t end) {
  int64_t at = 0;
  for (; at + 4 <= job.width; at += 4) sum_elements<4>(job, begin, end, at);
  for (; at < job.width; ++at) sum_elements<1>(job, begin, end, at);
}

template <class T>
void add(T* to, const T* from, int64_t count) {
  map_lanes(
      to, count, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); }, to, from);
}

/// Folds `step(total, values...)` over the vectors of the arrays, and adds up the lanes.
template <class T, class Step, class... Arrays>
HWY_INLINE T fold(int64_t count, const Step& step, const Arrays*... arrays) {
  using D = hn::ScalableTag<T>;
  constexpr int64_t lanes = lanes_of<D>;
  const D d;
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = step(even, hn::LoadU(d, arrays + i)...);
    odd = step(odd, hn::LoadU(d, arrays + i + lanes)...);
  }
  for (; i < count; i += lanes) even = step(even, load_first(d, arrays + i, HWY_MIN(lanes, count - i))...);
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
}

template <class T>
T dot(const T* a, const T* b, int64_t count) {
  return fold<T>(
      count, [](auto total, auto x, auto y) HWY_ATTR { return hn::MulAdd(x, y, total); }, a, b);
}

template <class T>
T sum(const T* values, int64_t count) {
  return fold<T>(
      count, [](auto total, auto x) HWY_ATTR { return hn::Add(total, x); }, values);
}

template <class T>
constexpr SparseKernels<T> functions{
    weighted_sums<T>, weighted_sums_by_element<T>, sum_rows<T, IndexList>, add<T>, dot<T>, sum<T>};

}  // namespace

const SparseKernels<float>* sparse_f32() { return &functions<float>; }
const SparseKernels<double>* sparse_f64() { return &functions<double>; }

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(sparse_f32);
HWY_EXPORT(sparse_f64);

const SparseKernels<float>& sparse_kernels(float) { return *HWY_DYNAMIC_DISPATCH(sparse_f32)(); }
const SparseKernels<double>& sparse_kernels(double) { return *HWY_DYNAMIC_DISPATCH(sparse_f64)(); }

}  // namespace spool::kernels
#endif
