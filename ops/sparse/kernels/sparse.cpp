#include "ops/sparse/kernels/sparse.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sparse/kernels/sparse.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// In entries. Slices lie anywhere, so the processor cannot see the next one coming.
constexpr int64_t prefetch_distance = 16;

/// The entries of one row, and where those of the calling thread end.
struct Entries {
  int64_t begin, end, share_end;
};

/// `vectors` vectors of one row, from element `at` on, summed in registers. If `partial`, one that is cut
/// short.
template <int vectors, bool partial = false, class T>
HWY_INLINE void sum_tile(const WeightedSums<T>& job, Entries entries, T* out, int64_t at) {
  using D = hn::ScalableTag<T>;
  constexpr int64_t lanes = lanes_of<D>;
  constexpr auto line = static_cast<int64_t>(64 / sizeof(T));
  const D d;
  const T* table = job.table + at;
  hn::Vec<D> sums[vectors];
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) sums[v] = hn::Zero(d);
  for (int64_t e = entries.begin; e < entries.end; ++e) {
    if (job.prefetch && e + prefetch_distance < entries.share_end) {
      const T* ahead = table + job.slices[e + prefetch_distance] * job.slice_stride;
#pragma GCC unroll 8
      for (int64_t i = 0; i < vectors * lanes; i += line) __builtin_prefetch(ahead + i);
    }
    const T* slice = table + job.slices[e] * job.slice_stride;
    const auto weight = hn::Set(d, job.weights != nullptr ? job.weights[e] : T{1});
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) {
      const auto values = partial ? load_first(d, slice, job.width - at) : hn::LoadU(d, slice + v * lanes);
      sums[v] = hn::MulAdd(weight, values, sums[v]);
    }
  }
  if constexpr (partial) {
    store_first(sums[0], d, out + at, job.width - at);
  } else {
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) hn::StoreU(sums[v], d, out + at + v * lanes);
  }
}

template <class T>
void weighted_sums(const WeightedSums<T>& shared_job, int64_t begin, int64_t end) {
  constexpr int64_t lanes = lanes_of<hn::ScalableTag<T>>;
  // Wide tiles of the portable target would only be slow to compile.
  constexpr int widest = HWY_TARGET == HWY_EMU128 ? 1 : 8;
  const WeightedSums<T> job = shared_job;  // A copy, which no store can alias.
  for (int64_t row = begin; row < end; ++row) {
    const Entries entries{job.row_ptr[row], job.row_ptr[row + 1], job.row_ptr[end]};
    T* out = job.out + row * job.width;
    int64_t at = 0;
    for (; at + widest * lanes <= job.width; at += widest * lanes) sum_tile<widest>(job, entries, out, at);
    if constexpr (widest > 1) {
      if (at + 4 * lanes <= job.width) sum_tile<4>(job, entries, out, at), at += 4 * lanes;
      if (at + 2 * lanes <= job.width) sum_tile<2>(job, entries, out, at), at += 2 * lanes;
      if (at + lanes <= job.width) sum_tile<1>(job, entries, out, at), at += lanes;
    }
    if (at < job.width) sum_tile<1, true>(job, entries, out, at);
  }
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
constexpr SparseKernels<T> functions{weighted_sums<T>, weighted_sums_by_element<T>, add<T>, dot<T>, sum<T>};

}  // namespace

const SparseKernels<float>* sparse_f32() { return &functions<float>; }
const SparseKernels<double>* sparse_f64() { return &functions<double>; }

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(sparse_f32);
HWY_EXPORT(sparse_f64);

template <>
const SparseKernels<float>& sparse_kernels() {
  return *HWY_DYNAMIC_DISPATCH(sparse_f32)();
}
template <>
const SparseKernels<double>& sparse_kernels() {
  return *HWY_DYNAMIC_DISPATCH(sparse_f64)();
}

}  // namespace spool::kernels
#endif
