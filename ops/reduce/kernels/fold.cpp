#include "ops/reduce/kernels/fold.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduce/kernels/fold.cpp"
#include <hwy/foreach_target.h>

#include "ops/simd/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

template <class Element>
struct Sum {
  using T = Element;
  static constexpr T identity = 0;
  static HWY_INLINE Vector<T> of(Vector<T> a, Vector<T> b) { return hn::Add(a, b); }
  static HWY_INLINE T of_lanes(Vector<T> v) { return add_lanes<T>(v); }
};

template <bool Largest>
struct Extreme {
  using T = float;
  static constexpr T identity = (Largest ? -1 : 1) * std::numeric_limits<T>::infinity();
  static HWY_INLINE Vector<T> of(Vector<T> a, Vector<T> b) {
    return hn::IfThenElse(hn::Or(Largest ? hn::Gt(b, a) : hn::Lt(b, a), hn::IsNaN(b)), b, a);
  }
  static HWY_INLINE T of_lanes(Vector<T> v) {
    const Lanes<T> d;
    if (!hn::AllFalse(d, hn::IsNaN(v))) return std::numeric_limits<T>::quiet_NaN();
    // The portable target starts from a finite number, which would win against infinities alone.
    if (HWY_TARGET == HWY_EMU128 && hn::AllTrue(d, hn::Eq(v, hn::Set(d, hn::GetLane(v)))))
      return hn::GetLane(v);
    return hn::GetLane(Largest ? hn::MaxOfLanes(d, v) : hn::MinOfLanes(d, v));
  }
};

/// At most this many terms are folded one after another.
constexpr int64_t leaf_terms = 64;

/// Where to cut `count` terms in two, at a multiple of `leaf`.
constexpr int64_t half_of(int64_t count, int64_t leaf) { return (count / leaf + 1) / 2 * leaf; }

template <class Fold, class T = typename Fold::T>
HWY_INLINE Vector<T> fold_short_run(const T* x, int64_t size) {
  const Lanes<T> d;
  const auto identity = repeated(Fold::identity);
  auto a = identity;
  int64_t at = 0;
  if (size >= 4 * width<T>) {
    auto b = identity;
    auto c = identity;
    auto e = identity;
    for (; at + 4 * width<T> <= size; at += 4 * width<T>) {
      a = Fold::of(a, hn::LoadU(d, x + at));
      b = Fold::of(b, hn::LoadU(d, x + at + width<T>));
      c = Fold::of(c, hn::LoadU(d, x + at + 2 * width<T>));
      e = Fold::of(e, hn::LoadU(d, x + at + 3 * width<T>));
    }
    a = Fold::of(Fold::of(a, b), Fold::of(c, e));
  }
  Run<T>{at, size - at}.each(
      [&](Piece<T> piece) SPOOL_INLINE_LAMBDA { a = Fold::of(a, piece.padded(piece.load(x), identity)); });
  return a;
}

template <class T>
constexpr int64_t short_run = leaf_terms * 4 * width<T>;

template <class Fold, class T = typename Fold::T>
HWY_NOINLINE T fold_run(const T* x, int64_t size) {
  if (size <= short_run<T>) return Fold::of_lanes(fold_short_run<Fold>(x, size));
  const int64_t half = half_of(size, short_run<T>);
  const T left = fold_run<Fold>(x, half);
  const T right = fold_run<Fold>(x + half, size - half);
  return hn::GetLane(Fold::of(repeated(left), repeated(right)));
}

template <class Fold, class T = typename Fold::T>
HWY_NOINLINE void fold_few_rows(const T* x, T* out, int64_t rows, int64_t stride, int64_t columns) {
  const Lanes<T> d;
  // Wide rows lie far apart, and the cache follows only a few of them at once.
  const int64_t step = stride < 256 ? leaf_terms : 8;
  const int64_t strips_end = columns & -(4 * width<T>);
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t last = std::min(first + step, rows);
    const T* so_far = first == 0 ? nullptr : out;
    for (int64_t at = 0; at < strips_end; at += 4 * width<T>) {
      auto a = Piece<T>{at, width<T>}.load_or(so_far, Fold::identity);
      auto b = Piece<T>{at + width<T>, width<T>}.load_or(so_far, Fold::identity);
      auto c = Piece<T>{at + 2 * width<T>, width<T>}.load_or(so_far, Fold::identity);
      auto e = Piece<T>{at + 3 * width<T>, width<T>}.load_or(so_far, Fold::identity);
      for (int64_t row = first; row < last; ++row) {
        const T* from = x + row * stride + at;
        a = Fold::of(a, hn::LoadU(d, from));
        b = Fold::of(b, hn::LoadU(d, from + width<T>));
        c = Fold::of(c, hn::LoadU(d, from + 2 * width<T>));
        e = Fold::of(e, hn::LoadU(d, from + 3 * width<T>));
      }
      hn::StoreU(a, d, out + at);
      hn::StoreU(b, d, out + at + width<T>);
      hn::StoreU(c, d, out + at + 2 * width<T>);
      hn::StoreU(e, d, out + at + 3 * width<T>);
    }
    Run<T>{strips_end, columns - strips_end}.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      auto a = piece.load_or(so_far, Fold::identity);
      for (int64_t row = first; row < last; ++row) a = Fold::of(a, piece.load(x + row * stride));
      piece.store(a, out);
    });
  }
}

template <class Fold, class T = typename Fold::T>
HWY_NOINLINE void fold_columns(const T* x, T* out, int64_t rows, int64_t stride, int64_t columns) {
  if (rows <= leaf_terms) return fold_few_rows<Fold>(x, out, rows, stride, columns);
  const int64_t half = half_of(rows, leaf_terms);
  T halves[2][Folding::tile];
  fold_columns<Fold>(x, halves[0], half, stride, columns);
  fold_columns<Fold>(x + half * stride, halves[1], rows - half, stride, columns);
  fold_few_rows<Fold>(halves[0], out, 2, Folding::tile, columns);
}

template <class T>
HWY_NOINLINE void divide(T* values, int64_t count, T divisor) {
  if (count == 1) {
    *values /= divisor;
    return;
  }
  Run<T>{0, count}.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
    piece.store(hn::Div(piece.load(values), repeated(divisor)), values);
  });
}

template <class Fold, class T = typename Fold::T>
void fold(const T* x, T* out, const Folding& folding, T divisor, int64_t begin, int64_t end) {
  const auto [outer, size, inner, chunk, chunks, tiles] = folding;
  if (inner == 1 && size <= short_run<T> && chunks == 1) {
    for (int64_t row = begin; row < end; ++row) {
      out[row] = Fold::of_lanes(fold_short_run<Fold>(x + row * size, size));
    }
    if (divisor != 1) divide(out + begin, end - begin, divisor);
    return;
  }
  for (int64_t task = begin; task < end; ++task) {
    const int64_t part = tiles == 1 ? task : task / tiles;
    const int64_t slab = chunks == 1 ? part : part / chunks;
    const int64_t first_row = (part - slab * chunks) * chunk;
    const int64_t first_column = (task - part * tiles) * Folding::tile;
    const int64_t rows = std::min(chunk, size - first_row);
    const int64_t columns = std::min(Folding::tile, inner - first_column);
    const T* from = x + (slab * size + first_row) * inner + first_column;
    T* to = out + part * inner + first_column;
    if (inner == 1) {
      *to = fold_run<Fold>(from, rows);
    } else {
      fold_columns<Fold>(from, to, rows, inner, columns);
    }
    if (divisor != 1) divide(to, columns, divisor);
  }
}

}  // namespace

const FoldKernels* fold_table() {
  static constexpr FoldKernels table{fold<Sum<float>>, fold<Sum<double>>, fold<Extreme<true>>,
                                     fold<Extreme<false>>};
  return &table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(fold_table);
const FoldKernels& fold_kernels() { return *HWY_DYNAMIC_DISPATCH(fold_table)(); }
}  // namespace spool::kernels
#endif
