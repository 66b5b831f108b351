// The kernels of pool.hpp. Compiled once per target, by windows.cpp.
#if defined(SPOOL_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_POOL_INL
#undef SPOOL_POOL_INL
#else
#define SPOOL_POOL_INL
#endif

#include <algorithm>

#include "ops/conv/kernels/columns-inl.hpp"
#include "ops/pool/kernels/pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::pooling {

/// Whether the windows are 2 x 2 or 1 x 2 tiles of the image, which may leave out a last row and column.
inline bool halves(const PoolShape& shape) {
  const auto tiles = [](const PoolAxis& axis) {
    return axis.stride == axis.taps && axis.padding == 0 && axis.dilation == 1 &&
           axis.windows == axis.size / axis.taps;
  };
  return !shape.adaptive && shape.rows.taps <= 2 && shape.columns.taps == 2 && tiles(shape.rows) &&
         tiles(shape.columns);
}

/// For such tiles: `visit(corner in the plane of the image, place in the result)` for each `count` windows of
/// a row. Short rows go column by column, which makes the inner loop the long one.
template <class Visit>
HWY_INLINE void for_each_stretch(const PoolShape& shape, int64_t count, int64_t first, const Visit& visit) {
  const int64_t windows = shape.columns.windows;
  const int64_t down = shape.rows.taps * shape.columns.size;
  const int64_t band = windows <= 4 * count ? shape.rows.windows : 1;
  for (int64_t row = 0; row < shape.rows.windows; row += band) {
    for (int64_t next = 0; next < windows; next += count) {
      const int64_t column = std::min(next, windows - count);
      int64_t at = first + row * windows + column;
      const int64_t end = at + band * windows;
      for (int64_t corner = row * down + 2 * column; at != end; at += windows, corner += down)
        visit(corner, at);
    }
  }
}

/// Pools one window per lane. The lanes' windows lie `step` apart.
template <class D>
struct Maximum {
  using Places = hn::RebindToSigned<D>;
  static HWY_INLINE hn::Vec<Places> all(int64_t place) {
    return hn::Set(Places(), static_cast<int32_t>(place));
  }

  HWY_INLINE Maximum(hn::Vec<D> values, int64_t place) : best(values), places(all(place)) {}
  HWY_INLINE void add(hn::Vec<D> values, int64_t place) {
    const auto wins = hn::Or(hn::Gt(values, best), hn::IsNaN(values));
    best = hn::IfThenElse(wins, values, best);
    places = hn::IfThenElse(hn::RebindMask(Places(), wins), all(place), places);
  }
  HWY_INLINE void store(int64_t corner, int step, int64_t /*divisor*/, int64_t count, hn::TFromD<D>* result,
                        int32_t* to, int64_t at) const {
    if constexpr (lanes_of<D> == 1) {
      result[at] = hn::GetLane(best);
      to[at] = static_cast<int32_t>(corner + hn::GetLane(places));
    } else {
      const auto lanes = hn::Iota(Places(), 0);
      FirstLanes(D(), count).store(best, result + at);
      FirstLanes(Places(), count)
          .store(hn::Add(hn::Add(step == 1 ? lanes : hn::Add(lanes, lanes), all(corner)), places), to + at);
    }
  }

  hn::Vec<D> best;
  hn::Vec<Places> places;
};

template <class D>
struct Mean {
  HWY_INLINE Mean(hn::Vec<D> values, int64_t /*place*/) : sum(values) {}
  HWY_INLINE void add(hn::Vec<D> values, int64_t /*place*/) { sum = hn::Add(sum, values); }
  HWY_INLINE void store(int64_t /*corner*/, int /*step*/, int64_t divisor, int64_t count,
                        hn::TFromD<D>* result, int32_t* /*to*/, int64_t at) const {
    FirstLanes(D(), count)
        .store(hn::Div(sum, hn::Set(D(), static_cast<hn::TFromD<D>>(divisor))), result + at);
  }

  hn::Vec<D> sum;
};

template <template <class> class Pool, class D, class T>
HWY_NOINLINE HWY_FLATTEN void pool_halves(D d, const PoolShape shape, int64_t planes, const T* image,
                                          T* result, int32_t* places) {
  const int64_t width = shape.columns.size;
  const int64_t windows = shape.columns.windows;
  const int64_t count = std::min(windows, lanes_of<D>);
  const FirstLanes left(d, 2 * count);
  const FirstLanes right(d, 2 * count - lanes_of<D>);
  const auto pool_at = [&](int64_t corner, int64_t at) HWY_ATTR {
    const auto top = left.load(image + corner);
    const auto top_next = right.load(image + corner + lanes_of<D>);
    Pool<D> pool(hn::ConcatEven(d, top_next, top), 0);
    pool.add(hn::ConcatOdd(d, top_next, top), 1);
    if (shape.rows.taps == 2) {
      const auto bottom = left.load(image + corner + width);
      const auto bottom_next = right.load(image + corner + width + lanes_of<D>);
      pool.add(hn::ConcatEven(d, bottom_next, bottom), width);
      pool.add(hn::ConcatOdd(d, bottom_next, bottom), width + 1);
    }
    pool.store(corner, 2, 2 * shape.rows.taps, count, result, places, at);
  };
  for (int64_t plane = 0; plane < planes; ++plane, image += shape.rows.size * width) {
    for_each_stretch(shape, count, plane * shape.rows.windows * windows, pool_at);
  }
}

/// Windows [begin, end) of every row. With several lanes, none of them reaches past the left or right edge.
template <template <class> class Pool, int Step, class D, class T>
HWY_NOINLINE void pool_columns(D d, const PoolShape shape, int64_t begin, int64_t end, int64_t planes,
                               const T* image, T* result, int32_t* places) {
  const int64_t width = shape.columns.size;
  for (int64_t row = 0; row < shape.rows.windows; ++row) {
    const Span down = span_of(shape, shape.rows, row);
    for (int64_t next = begin; next < end; next += lanes_of<D>) {
      const int64_t column = std::min(next, end - lanes_of<D>);
      const Span across = span_of(shape, shape.columns, column);
      const int64_t corner = down.first * width + across.first;
      for (int64_t plane = 0; plane < planes; ++plane) {
        const T* window = image + plane * shape.rows.size * width + corner;
        Pool<D> pool(load_every<Step>(d, window), 0);
        int64_t x = shape.columns.dilation;
        for (int64_t y = 0; y < down.end - down.first; y += shape.rows.dilation, x = 0) {
          for (; x < across.end - across.first; x += shape.columns.dilation) {
            pool.add(load_every<Step>(d, window + y * width + x), y * width + x);
          }
        }
        pool.store(corner, Step, down.divisor * across.divisor, lanes_of<D>, result, places,
                   (plane * shape.rows.windows + row) * shape.columns.windows + column);
      }
    }
  }
}

/// Planes go in sets that fit the first-level cache, so that each window's bounds are worked out once per
/// set.
template <class T>
int64_t planes_per_set(const PoolShape& shape) {
  return std::max<int64_t>(8192 / (shape.rows.size * shape.columns.size * int64_t{sizeof(T)}), 1);
}

template <template <class> class Pool, class T>
void pool_set(const PoolShape& shape, int64_t planes, const T* image, T* result, int32_t* places) {
  const PoolAxis& axis = shape.columns;
  int64_t begin = 0;
  int64_t end = 0;
  if constexpr (is_tuned<T>) {
    const int64_t room = axis.size + axis.padding - (axis.taps - 1) * axis.dilation - 1;
    if (!shape.adaptive && axis.stride <= 2 && room >= 0) {
      begin = (axis.padding + axis.stride - 1) / axis.stride;
      end = room / axis.stride + 1;
      const auto in_vectors = [&](auto d) HWY_ATTR {
        axis.stride == 1 ? pool_columns<Pool, 1>(d, shape, begin, end, planes, image, result, places)
                         : pool_columns<Pool, 2>(d, shape, begin, end, planes, image, result, places);
      };
      if (!with_fitting_vector(hn::ScalableTag<T>(), end - begin, in_vectors)) begin = end = 0;
    }
  }
  const hn::CappedTag<T, 1> one;
  if (begin > 0) pool_columns<Pool, 1>(one, shape, 0, begin, planes, image, result, places);
  if (end < axis.windows) pool_columns<Pool, 1>(one, shape, end, axis.windows, planes, image, result, places);
}

template <template <class> class Pool, class T>
void pool(const PoolShape& shape, int64_t planes, const T* image, T* result, int32_t* places) {
  if constexpr (is_tuned<T>) {
    const auto in_vectors = [&](auto d)
                                HWY_ATTR { pool_halves<Pool>(d, shape, planes, image, result, places); };
    if (halves(shape) && with_covering_vector(hn::ScalableTag<T>(), shape.columns.windows, in_vectors))
      return;
  }
  const int64_t set = planes_per_set<T>(shape);
  for (int64_t plane = 0; plane < planes; plane += set) {
    const int64_t at = plane * shape.rows.windows * shape.columns.windows;
    pool_set<Pool>(shape, std::min(set, planes - plane), image + plane * shape.rows.size * shape.columns.size,
                   result + at, places != nullptr ? places + at : nullptr);
  }
}

template <class T>
void avg_pool(const PoolShape& shape, int64_t planes, const T* image, T* result) {
  pool<Mean>(shape, planes, image, result, nullptr);
}

/// Without `places`, each value goes to all of its tile in equal parts.
template <class D, class T>
HWY_NOINLINE HWY_FLATTEN void unpool_halves(D d, const PoolShape shape, int64_t planes, const T* result,
                                            const int32_t* places, T* image) {
  const hn::RebindToSigned<D> di;
  const int64_t width = shape.columns.size;
  const int64_t count = std::min(shape.columns.windows, lanes_of<D> / 2);
  const bool has_margin = shape.rows.size % shape.rows.taps != 0 || width % 2 != 0;
  const auto fraction = hn::Set(d, T{0.5} / static_cast<T>(shape.rows.taps));
  const auto lanes = hn::Iota(di, 0);
  const auto each_twice = [&](auto tag, const auto* from) HWY_ATTR {
    const auto half = FirstLanes(hn::Half<decltype(tag)>(), count).load(from);
    return hn::TableLookupLanes(hn::ZeroExtendVector(tag, half),
                                hn::IndicesFromVec(tag, hn::ShiftRight<1>(lanes)));
  };
  const FirstLanes row(d, 2 * count);
  const auto unpool_at = [&](int64_t corner, int64_t at) HWY_ATTR {
    const auto values = each_twice(d, result + at);
    auto top = hn::Mul(values, fraction);
    auto bottom = top;
    if (places != nullptr) {
      const auto winners = hn::Sub(each_twice(di, places + at), Maximum<D>::all(corner));
      top = hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(winners, lanes)), values);
      bottom = hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(winners, hn::Add(lanes, Maximum<D>::all(width)))),
                                  values);
    }
    row.store(top, image + corner);
    if (shape.rows.taps == 2) row.store(bottom, image + corner + width);
  };
  for (int64_t plane = 0; plane < planes; ++plane, image += shape.rows.size * width) {
    if (has_margin) std::fill_n(image, shape.rows.size * width, T{0});
    for_each_stretch(shape, count, plane * shape.rows.windows * shape.columns.windows, unpool_at);
  }
}

template <class T>
bool try_unpool_halves(const PoolShape& shape, int64_t planes, const T* result, const int32_t* places,
                       T* image) {
  if constexpr (is_tuned<T>) {
    const auto in_vectors = [&](auto d) HWY_ATTR { unpool_halves(d, shape, planes, result, places, image); };
    return halves(shape) && with_covering_vector(hn::ScalableTag<T>(), 2 * shape.columns.windows, in_vectors);
  } else {
    return false;
  }
}

template <class T>
void max_unpool(const PoolShape& shape, int64_t planes, const T* result, const int32_t* places, T* image) {
  if (try_unpool_halves(shape, planes, result, places, image)) return;
  const int64_t size = shape.rows.size * shape.columns.size;
  const int64_t windows = shape.rows.windows * shape.columns.windows;
  for (int64_t plane = 0; plane < planes; ++plane, image += size, result += windows, places += windows) {
    std::fill_n(image, size, T{0});
    for (int64_t i = 0; i < windows; ++i) image[places[i]] += result[i];
  }
}

template <class T>
void avg_unpool(const PoolShape& shape, int64_t planes, const T* result, T* image) {
  if (try_unpool_halves(shape, planes, result, nullptr, image)) return;
  if (shape.counts_padding && shape.rows.stride == 1 && shape.columns.stride == 1) {
    // Each value of the image is in a full window of results, so this is the same pool the other way round.
    const auto reversed = [](const PoolAxis& axis) {
      return PoolAxis{axis.windows, axis.size, axis.taps, 1, axis.taps - 1 - axis.padding, 1};
    };
    return avg_pool({reversed(shape.rows), reversed(shape.columns), true, false}, planes, result, image);
  }
  const int64_t width = shape.columns.size;
  const int64_t size = shape.rows.size * width;
  const int64_t set = planes_per_set<T>(shape);
  for (int64_t first = 0; first < planes; first += set) {
    const int64_t end = std::min(first + set, planes);
    std::fill(image + first * size, image + end * size, T{0});
    for (int64_t row = 0; row < shape.rows.windows; ++row) {
      const Span down = span_of(shape, shape.rows, row);
      for (int64_t column = 0; column < shape.columns.windows; ++column) {
        const Span across = span_of(shape, shape.columns, column);
        for (int64_t plane = first; plane < end; ++plane) {
          const T share = result[(plane * shape.rows.windows + row) * shape.columns.windows + column] /
                          static_cast<T>(down.divisor * across.divisor);
          for (int64_t y = down.first; y < down.end; ++y) {
            for (int64_t x = across.first; x < across.end; ++x) image[plane * size + y * width + x] += share;
          }
        }
      }
    }
  }
}

template <class T>
constexpr PoolKernels<T> table{pool<Maximum, T>, max_unpool<T>, avg_pool<T>, avg_unpool<T>};

}  // namespace spool::kernels::HWY_NAMESPACE::pooling
HWY_AFTER_NAMESPACE();

#endif
