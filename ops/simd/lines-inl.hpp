// Walks over the elements that a softmax or a norm treats together. Compiled once per target.
#if defined(SPOOL_LINES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_LINES_INL
#undef SPOOL_LINES_INL
#else
#define SPOOL_LINES_INL
#endif

#include <algorithm>

#include "ops/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {

template <class T>
using Lanes = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Lanes<T>>;
template <class T>
inline constexpr int64_t width = lanes_of<Lanes<T>>;

template <class T>
HWY_INLINE Vector<T> repeated(T value) {
  return hn::Set(Lanes<T>(), value);
}
template <class T>
HWY_INLINE T add_lanes(Vector<T> v) {
  return hn::GetLane(hn::SumOfLanes(Lanes<T>(), v));
}

/// Up to one vector of elements, at the same place in each of a kernel's arrays.
template <class T>
struct Piece {
  HWY_INLINE bool full() const { return count == width<T>; }
  HWY_INLINE Vector<T> load(const T* array) const {
    return full() ? hn::LoadU(Lanes<T>(), array + offset) : load_first(Lanes<T>(), array + offset, count);
  }
  /// `absent` in all lanes if there is no array.
  HWY_INLINE Vector<T> load_or(const T* array, T absent) const {
    return array != nullptr ? load(array) : repeated(absent);
  }
  HWY_INLINE void store(Vector<T> v, T* array) const {
    if (full()) {
      hn::StoreU(v, Lanes<T>(), array + offset);
    } else {
      store_first(v, Lanes<T>(), array + offset, count);
    }
  }
  /// `v` with `padding` in the lanes past the end.
  HWY_INLINE Vector<T> padded(Vector<T> v, Vector<T> padding) const {
    return full() ? v : hn::IfThenElse(hn::FirstN(Lanes<T>(), static_cast<size_t>(count)), v, padding);
  }

  int64_t offset;
  int64_t count;
};

/// Sums go block by block, so that a long one neither stalls nor drifts.
inline constexpr int64_t vectors_per_block = 256;

/// Contiguous elements.
template <class T>
struct Run {
  /// The elements in whole vectors, and the others.
  HWY_INLINE int64_t whole() const { return size & -width<T>; }
  HWY_INLINE Piece<T> tail() const { return {first + whole(), size & (width<T> - 1)}; }

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (int64_t at = 0; at != whole(); at += width<T>) visit(Piece<T>{first + at, width<T>});
    if (tail().count != 0) visit(tail());
  }

  /// The sum of `term(piece)`, lane by lane.
  template <class Term>
  HWY_INLINE Vector<T> sum(const Term& term) const {
    constexpr int64_t block_size = vectors_per_block * width<T>;
    const auto zero = repeated<T>(0);
    auto total = tail().count == 0 ? zero : tail().padded(term(tail()), zero);
    int64_t at = 0;
    // The short block comes first, so that a short run takes no turn of the outer loop.
    for (int64_t end = whole() & (block_size - 1);; end += block_size) {
      auto block = zero;
      auto other = zero;  // two chains that take turns, so that no addition waits for the last
      for (; at != end; at += width<T>) {
        const auto next = hn::Add(other, term(Piece<T>{first + at, width<T>}));
        other = block;
        block = next;
      }
      total = hn::Add(total, hn::Add(block, other));
      if (HWY_LIKELY(end == whole())) return total;
    }
  }

  int64_t first;
  int64_t size;
};

/// Up to one vector of adjacent columns: each lane is a line of its own.
template <class T>
struct Columns {
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (int64_t row = 0; row < rows; ++row) visit(Piece<T>{first + row * stride, count});
  }

  template <class Term>
  HWY_INLINE Vector<T> sum(const Term& term) const {
    auto total = repeated<T>(0);
    for (int64_t row = 0; row < rows;) {
      const int64_t block_end = std::min(rows, row + vectors_per_block);
      auto block = repeated<T>(0);
      for (; row < block_end; ++row) block = hn::Add(block, term(Piece<T>{first + row * stride, count}));
      total = hn::Add(total, block);
    }
    return total;
  }

  int64_t first;
  int64_t count;
  int64_t rows;
  int64_t stride;
};

/// Short rows are taken through each stage in groups, which hides the latency of the sums across lanes.
/// A group has at most 2048 elements, which stay in the first-level cache from one stage to the next.
inline constexpr int64_t max_group = 16;
HWY_INLINE int64_t rows_per_group(int64_t size) { return size <= 128 ? max_group : size <= 512 ? 4 : 1; }

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
