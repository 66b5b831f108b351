#include "ops/index/kernels/embedding_bag.hpp"

#include <algorithm>

#include "ops/sparse/kernels/sparse.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/index/kernels/embedding_bag.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void sum_bags(const Bags& bags, const void* table, const void* weights, void* out, int64_t begin,
              int64_t end) {
  const WeightedSums<T> job{.out = static_cast<T*>(out),
                            .row_ptr = bags.bounds,
                            .weights = static_cast<const T*>(weights),
                            .table = static_cast<const T*>(table),
                            .slice_stride = bags.width,
                            .width = bags.width,
                            .prefetch = true};
  sparse_kernels(T{}).bag_sums(job, bags.ids, bags.padding, begin, end);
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
      const T* row = static_cast<const T*>(table) + id * bags.width;
      auto sum = hn::Zero(d);
      Run<T>{0, id == bags.padding ? 0 : bags.width}.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        sum = hn::MulAdd(piece.load(row), piece.load(grad), sum);
      });
      static_cast<T*>(out)[i] = add_lanes<T>(sum);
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
  const Piece<T> piece{column, std::min(width<T>, bags.width - column)};
  auto best = hn::Zero(d);
  auto best_ids = hn::Set(d_ids, -1);
  bool first = true;
  for (int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
    const int64_t id = bags.ids[i];
    if (id == bags.padding) continue;
    const auto values = piece.load(table + id * bags.width);
    const auto wins =
        first ? hn::FirstN(d, hn::Lanes(d)) : hn::AndNot(hn::Le(values, best), hn::Eq(best, best));
    best = hn::IfThenElse(wins, values, best);
    best_ids = hn::IfThenElse(hn::RebindMask(d_ids, wins), hn::Set(d_ids, static_cast<Id>(id)), best_ids);
    first = false;
  }
  piece.store(best, out);
  Id ids[width<T>];
  hn::StoreU(best_ids, d_ids, ids);
  for (int64_t k = 0; k < piece.count; ++k)
    positions[column + k] = first ? -1 : ids[k] * bags.width + column + k;
}

template <class T>
void max_bags(const Bags& bags, const void* table, void* out, int64_t* positions, int64_t begin,
              int64_t end) {
  for (int64_t bag = begin; bag < end; ++bag) {
    for (int64_t column = 0; column < bags.width; column += width<T>) {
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
