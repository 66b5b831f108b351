#include "ops/internal/kernels/update.hpp"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/update/kernels/update.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// One vector's worth of elements at the same place in each array: a whole one, or the first `count` lanes.
template <class T, bool whole>
struct Place {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  HWY_INLINE V load(const T* array) const {
    return whole ? hn::LoadU(D{}, array + at) : load_first(D{}, array + at, count);
  }
  HWY_INLINE void store(V v, T* array) const {
    if constexpr (whole) {
      hn::StoreU(v, D{}, array + at);
    } else {
      store_first(v, D{}, array + at, count);
    }
  }
  /// array = keep * array + take * value. What would decay into a denormal, and slow each later step, is 0.
  template <bool has_sign = true>
  HWY_INLINE V blend_into(T* array, T keep, V take, V value) const {
    const V sum = hn::MulAdd(take, value, hn::Mul(hn::Set(D{}, keep), load(array)));
    const V normal = hn::IfThenZeroElse(
        hn::Lt(has_sign ? hn::Abs(sum) : sum, hn::Set(D{}, std::numeric_limits<T>::min())), sum);
    store(normal, array);
    return normal;
  }

  int64_t at;
  int64_t count;
};

/// On 512 bits of f32 the divider takes three times as long as all the rest of an
/// update, so an estimate is refined instead, to within an ulp.
template <class V>
HWY_INLINE V root_of(V x) {
  if constexpr (HWY_ARCH_X86 && sizeof(V) == 64 && sizeof(hn::TFromV<V>) == 4) {
    const V inverse = hn::ApproximateReciprocalSqrt(x), rough = hn::Mul(x, inverse);
    const V root =
        hn::MulAdd(hn::NegMulAdd(rough, rough, x), hn::Mul(inverse, hn::Set(hn::DFromV<V>(), 0.5F)), rough);
    return hn::IfThenElse(hn::Eq(rough, rough), root, x);  // 0, infinity and NaN are their own roots
  } else {
    return hn::Sqrt(x);
  }
}

/// Advances the state, and gives what the rate is to multiply.
template <UpdateRule rule, class T, class At, class V>
HWY_INLINE V direction(const UpdateStep<T>& s, const At& place, V g) {
  const hn::ScalableTag<T> d;
  if constexpr (rule == UpdateRule::sgd) {
    return g;
  } else if constexpr (rule == UpdateRule::sgd_momentum) {
    const V velocity = place.blend_into(s.state[0], s.keep_first, hn::Set(d, s.take_first), g);
    return s.nesterov ? hn::MulAdd(hn::Set(d, s.keep_first), velocity, g) : velocity;
  } else {
    T* const squares = s.state[rule == UpdateRule::adam ? 1 : 0];
    V second =
        place.template blend_into<false>(squares, s.keep_second, hn::Mul(hn::Set(d, s.take_second), g), g);
    if constexpr (rule == UpdateRule::adam) {
      const V first = place.blend_into(s.state[0], s.keep_first, hn::Set(d, s.take_first), g);
      return hn::Div(first, hn::MulAdd(root_of(second), hn::Set(d, s.root_scale), hn::Set(d, s.eps)));
    } else {
      if (rule == UpdateRule::rmsprop && s.state[2] != nullptr) {
        const V mean = place.blend_into(s.state[2], s.keep_second, hn::Set(d, s.take_second), g);
        const V variance = hn::NegMulAdd(mean, mean, second);
        second =
            hn::IfThenZeroElse(hn::Lt(variance, hn::Zero(d)), variance);  // Rounding may take it below 0.
      }
      const V scaled = hn::Div(g, hn::Add(root_of(second), hn::Set(d, s.eps)));
      if (rule == UpdateRule::adagrad || s.state[1] == nullptr) return scaled;
      return place.blend_into(s.state[1], s.keep_first, hn::Set(d, s.take_first), scaled);
    }
  }
}

template <UpdateRule rule, class T, class At, class V>
HWY_INLINE void update_vector(const UpdateStep<T>& s, bool adjusts, const At& place, V g) {
  const hn::ScalableTag<T> d;
  V parameter = place.load(s.parameter);
  if (HWY_UNLIKELY(adjusts)) {
    g = hn::MulAdd(hn::Set(d, s.weight_decay), parameter, hn::Mul(hn::Set(d, s.maximize ? T{-1} : T{1}), g));
    if constexpr (rule == UpdateRule::adam) parameter = hn::Mul(parameter, hn::Set(d, s.shrink));
  }
  place.store(hn::NegMulAdd(hn::Set(d, s.rate), direction<rule>(s, place, g), parameter), s.parameter);
}

template <UpdateRule rule, class T>
void update_tile(const UpdateStep<T>& step, const T* gradient, const UpdateTile& where) {
  using D = hn::ScalableTag<T>;
  // Copies, which the stores below cannot alias, so that they stay in registers.
  const UpdateStep<T> s = step;
  UpdateTile tile = where;
  if (tile.stride == tile.columns && tile.gradient_stride == tile.columns)
    tile = {tile.offset, tile.rows * tile.columns};
  const bool adjusts = s.maximize || s.weight_decay != 0 || s.shrink != 1;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t start = tile.offset + row * tile.stride;
    const T* g = gradient + row * tile.gradient_stride;
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + lanes_of<D> <= tile.columns; i += lanes_of<D>) {
      update_vector<rule>(s, adjusts, Place<T, true>{start + i, lanes_of<D>}, hn::LoadU(D{}, g + i));
    }
    if (const int64_t rest = tile.columns - i; rest > 0) {
      update_vector<rule>(s, adjusts, Place<T, false>{start + i, rest}, load_first(D{}, g + i, rest));
    }
  }
}

template <class T>
HWY_INLINE void descend_row(const RowDescent<T>& job, int64_t entry, const T* gradient) {
  const hn::ScalableTag<T> d;
  const auto factor = hn::Set(d, job.weights != nullptr ? -job.rate * job.weights[entry] : -job.rate);
  T* row = job.table + job.indices[entry] * job.width;
  map_lanes(
      row, job.width, [&](auto g, auto held) HWY_ATTR { return hn::MulAdd(factor, g, held); }, gradient, row);
}

/// Backwards, since the rows that the forward pass read last are the likeliest to be in the cache.
template <class T>
void descend_rows(const RowDescent<T>& shared_job, int64_t begin, int64_t end) {
  const RowDescent<T> job = shared_job;  // A copy, which no store can alias.
  const auto start = [&](int64_t bag) { return job.bag_ptr != nullptr ? job.bag_ptr[bag] : bag; };
  const auto is_mine = [&](int64_t index) { return index >= begin && index < end && index != job.skipped; };
  const int64_t first = start(0);
  for (int64_t bag = job.bags - 1; bag >= 0; --bag) {
    for (int64_t entry = start(bag + 1) - 1, last = start(bag); entry >= last; --entry) {
      if (const int64_t coming = entry - slices_ahead; coming >= first && is_mine(job.indices[coming]))
        prefetch_start<true>(job.table + job.indices[coming] * job.width, job.width * int64_t{sizeof(T)});
      if (is_mine(job.indices[entry])) descend_row(job, entry, job.gradients + bag * job.width);
    }
  }
}

}  // namespace

const UpdateKernels* update_table() {
  using enum UpdateRule;
  static constexpr UpdateKernels table{{update_tile<sgd>, update_tile<sgd_momentum>, update_tile<adam>,
                                        update_tile<adagrad>, update_tile<rmsprop>},
                                       {update_tile<sgd>, update_tile<sgd_momentum>, update_tile<adam>,
                                        update_tile<adagrad>, update_tile<rmsprop>},
                                       descend_rows<float>,
                                       descend_rows<double>};
  return &table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(update_table);
const UpdateKernels& update_kernels() { return *HWY_DYNAMIC_DISPATCH(update_table)(); }
}  // namespace spool::kernels
#endif
