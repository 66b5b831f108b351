#include "ops/index/kernels/embedding_bag.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/index/kernels/embedding_bag.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// The processor cannot guess which row comes next, so it is asked for this many ids ahead.
constexpr int64_t lookahead = 16;

template <class D>
HWY_INLINE hn::Vec<D> load_up_to(D d, const hn::TFromD<D>* from, int64_t count) {
  return count >= lanes_of<D> ? hn::LoadU(d, from) : load_first(d, from, count);
}

template <class D>
HWY_INLINE void store_up_to(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if (count >= lanes_of<D>) return hn::StoreU(v, d, to);
  store_first(v, d, to, count);
}

/// Sums `vectors` vectors of columns in registers. The last one has `last_lanes` lanes.
template <int vectors, class T>
HWY_INLINE void sum_columns(const Bags& bags, int64_t bag, const T* table, const T* weights, T* out,
                            int64_t last_lanes) {
  const hn::ScalableTag<T> d;
  constexpr int64_t lanes = lanes_of<decltype(d)>;
  constexpr int64_t per_cache_line = 64 / sizeof(T);
  hn::Vec<decltype(d)> sums[vectors];
#pragma GCC unroll 8
  for (auto& sum : sums) sum = hn::Zero(d);
  const int64_t last_id = bags.bounds[bags.count] - 1;
  for (int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
    const T* coming = table + bags.ids[std::min(i + lookahead, last_id)] * bags.width;
#pragma GCC unroll 8
    for (int64_t k = 0; k < vectors * lanes; k += per_cache_line) __builtin_prefetch(coming + k);
    const int64_t id = bags.ids[i];
    if (id == bags.padding) continue;
    const T* row = table + id * bags.width;
    const auto weight = hn::Set(d, weights != nullptr ? weights[i] : T{1});
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) {
      sums[v] =
          hn::MulAdd(weight, load_up_to(d, row + v * lanes, v + 1 < vectors ? lanes : last_lanes), sums[v]);
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v)
    store_up_to(sums[v], d, out + v * lanes, v + 1 < vectors ? lanes : last_lanes);
}

template <class T>
void sum_bags(const Bags& given, const void* table, const void* weights, void* out, int64_t begin,
              int64_t end) {
  constexpr int64_t lanes = lanes_of<hn::ScalableTag<T>>;
  const Bags bags = given;
  const auto* factors = static_cast<const T*>(weights);
  for (int64_t bag = begin; bag < end; ++bag) {
    for (int64_t column = 0; column < bags.width;) {
      const T* from = static_cast<const T*>(table) + column;
      T* to = static_cast<T*>(out) + bag * bags.width + column;
      const int64_t left = bags.width - column;
      if (left > 7 * lanes) {
        sum_columns<8>(bags, bag, from, factors, to, left - 7 * lanes);
        column += 8 * lanes;
      } else if (left > 3 * lanes) {
        sum_columns<4>(bags, bag, from, factors, to, left - 3 * lanes);
        column += 4 * lanes;
      } else if (left > lanes) {
        sum_columns<2>(bags, bag, from, factors, to, left - lanes);
        column += 2 * lanes;
      } else {
        sum_columns<1>(bags, bag, from, factors, to, left);
        column += lanes;
      }
    }
  }
}

template <class T>
void spread_bags(const Bags& given, const void* grads, const void* weights, void* out, int64_t begin,
                 int64_t end) {
  const hn::ScalableTag<T> d;
  const Bags bags = given;
  T* table = static_cast<T*>(out);
  std::fill(table + begin * bags.width, table + end * bags.width, T{0});
  for (int64_t bag = 0; bag < bags.count; ++bag) {
    const T* grad = static_cast<const T*>(grads) + bag * bags.width;
    for (int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
      const int64_t id = bags.ids[i];
      if (id < begin || id >= end || id == bags.padding) continue;
      const auto weight = hn::Set(d, weights != nullptr ? static_cast<const T*>(weights)[i] : T{1});
      const auto add_weighted = [&](auto sum, auto term) HWY_ATTR { return hn::MulAdd(weight, term, sum); };
      map_lanes(table + id * bags.width, bags.width, add_weighted, table + id * bags.width, grad);
    }
  }
}

template <class T>
void dot_bags(const Bags& bags, const void* table, const void* grads, void* out, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  for (int64_t bag = begin; bag < end; ++bag) {
    const T* grad = static_cast<const T*>(grads) + bag * bags.width;
    for (int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
      const int64_t id = bags.ids[i];
      const int64_t width = id == bags.padding ? 0 : bags.width;
      const T* row = static_cast<const T*>(table) + id * bags.width;
      auto sum = hn::Zero(d);
      for (int64_t k = 0; k < width; k += lanes_of<decltype(d)>) {
        sum = hn::MulAdd(load_up_to(d, row + k, width - k), load_up_to(d, grad + k, width - k), sum);
      }
      static_cast<T*>(out)[i] = hn::GetLane(hn::SumOfLanes(d, sum));
    }
  }
}

/// One vector of columns, from `column` on.
template <class T>
HWY_INLINE void max_columns(const Bags& bags, int64_t bag, const T* table, int64_t column, T* out,
                            int64_t* positions) {
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> d_ids;
  using Id = hn::TFromD<decltype(d_ids)>;
  const int64_t count = std::min(lanes_of<decltype(d)>, bags.width - column);
  auto best = hn::Zero(d);
  auto best_ids = hn::Set(d_ids, -1);
  bool first = true;
  for (int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
    const int64_t id = bags.ids[i];
    if (id == bags.padding) continue;
    const auto values = load_up_to(d, table + id * bags.width + column, count);
    const auto wins =
        first ? hn::FirstN(d, hn::Lanes(d)) : hn::AndNot(hn::Le(values, best), hn::Eq(best, best));
    best = hn::IfThenElse(wins, values, best);
    best_ids = hn::IfThenElse(hn::RebindMask(d_ids, wins), hn::Set(d_ids, static_cast<Id>(id)), best_ids);
    first = false;
  }
  store_up_to(best, d, out + column, count);
  Id ids[lanes_of<decltype(d)>];
  hn::StoreU(best_ids, d_ids, ids);
  for (int64_t k = 0; k < count; ++k) positions[column + k] = first ? -1 : ids[k] * bags.width + column + k;
}

template <class T>
void max_bags(const Bags& bags, const void* table, void* out, int64_t* positions, int64_t begin,
              int64_t end) {
  for (int64_t bag = begin; bag < end; ++bag) {
    for (int64_t column = 0; column < bags.width; column += lanes_of<hn::ScalableTag<T>>) {
      max_columns(bags, bag, static_cast<const T*>(table), column, static_cast<T*>(out) + bag * bags.width,
                  positions + bag * bags.width);
    }
  }
}

BagKernels pick_bag_kernels(DType dtype) {
  if (dtype == DType::f64) return {sum_bags<double>, spread_bags<double>, dot_bags<double>, max_bags<double>};
  return {sum_bags<float>, spread_bags<float>, dot_bags<float>, max_bags<float>};
}

}  // namespace
}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {

HWY_EXPORT(pick_bag_kernels);

BagKernels bag_kernels(DType dtype) { return HWY_DYNAMIC_DISPATCH(pick_bag_kernels)(dtype); }

}  // namespace spool::kernels
#endif
