// Copies of strided boxes, to and from packed blocks. Compiled once per target, by windows.cpp.
#if defined(SPOOL_BOXES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_BOXES_INL
#undef SPOOL_BOXES_INL
#else
#define SPOOL_BOXES_INL
#endif

#include <algorithm>

#include "ops/conv/kernels/columns-inl.hpp"
#include "ops/internal/kernels/conv.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::conv {

/// `move(from, to)` copies `count` columns, and there are at least so many. Short rows go column by column,
/// which makes the inner loop the long one.
template <class T, class Move>
HWY_INLINE void move_columns(const Box box, int64_t count, const T* from, T* to, const Move& move) {
  const int64_t last = box.columns - count;
  if (box.columns > 4 * count) {
    for (int64_t plane = 0; plane < box.planes; ++plane) {
      for (int64_t row = 0; row < box.rows; ++row) {
        const T* in = from + plane * box.from.plane + row * box.from.row;
        T* out = to + plane * box.to.plane + row * box.to.row;
        for (int64_t i = 0; i < last; i += count) move(in + i * box.from.column, out + i * box.to.column);
        move(in + last * box.from.column, out + last * box.to.column);
      }
    }
    return;
  }
  for (int64_t next = 0; next < box.columns; next += count) {
    const T* in = from + std::min(next, last) * box.from.column;
    T* out = to + std::min(next, last) * box.to.column;
    for (int64_t plane = 0; plane < box.planes; ++plane, in += box.from.plane, out += box.to.plane) {
      for (int64_t row = 0; row < box.rows; ++row) move(in + row * box.from.row, out + row * box.to.row);
    }
  }
}

/// One shuffle takes a masked vector from any step between columns to any other.
template <class D, class T>
HWY_INLINE void move_masked(D d, const Box& box, const T* from, T* to) {
  const int64_t step = std::max(box.from.column, box.to.column);
  const int64_t count = std::min(box.columns, divide_up(lanes_of<D>, step));
  const FirstLanes span(d, (count - 1) * box.from.column + 1);
  if (step == 1) {
    return move_columns(box, count, from, to,
                        [&](const T* in, T* out) HWY_ATTR { span.store(span.load(in), out); });
  }
  const hn::RebindToSigned<D> di;
  int32_t sources[lanes_of<D>];
  std::fill_n(sources, lanes_of<D>, -1);
  for (int64_t i = 0; i < count; ++i) sources[i * box.to.column] = static_cast<int32_t>(i * box.from.column);
  const auto source = hn::LoadU(di, sources);
  const auto written = hn::RebindMask(d, hn::Gt(source, hn::Set(di, -1)));
  const auto shuffle = hn::IndicesFromVec(d, hn::Max(source, hn::Zero(di)));
  move_columns(box, count, from, to, [&](const T* in, T* out) HWY_ATTR {
    hn::BlendedStore(hn::TableLookupLanes(span.load(in), shuffle), written, d, out);
  });
}

template <int Step, class D, class T>
HWY_INLINE void move_whole(D d, const Box& box, const T* from, T* to) {
  move_columns(box, lanes_of<D>, from, to,
               [d](const T* in, T* out) HWY_ATTR { hn::StoreU(load_every<Step>(d, in), d, out); });
}

template <class T>
HWY_FLATTEN void copy_box(const Box& given, const T* from, T* to) {
  Box box = given;
  if (box.from.row == box.columns * box.from.column && box.to.row == box.columns * box.to.column) {
    box.columns *= box.rows;
    box.rows = 1;
  }
  const hn::ScalableTag<T> full;
  if constexpr (has_free_masks && is_tuned<T>) {
    with_covering_vector(full, box.columns * std::max(box.from.column, box.to.column),
                         [&](auto d) HWY_ATTR { move_masked(d, box, from, to); });
  } else {
    const auto in_vectors = [&](auto d) HWY_ATTR {
      box.from.column == 1 ? move_whole<1>(d, box, from, to) : move_whole<2>(d, box, from, to);
    };
    if (box.to.column == 1 && box.from.column <= 2 && with_fitting_vector(full, box.columns, in_vectors))
      return;
    move_columns(box, 1, from, to, [](const T* in, T* out) { *out = *in; });
  }
}

}  // namespace spool::kernels::HWY_NAMESPACE::conv
HWY_AFTER_NAMESPACE();

#endif
