#include "ops/internal/kernels/softmax.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduce/kernels/softmax.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/math-inl.hpp"
#include "ops/simd/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

static_assert(SoftmaxKernels<float>::max_rows == max_group);

/// Where the search for a maximum starts. From the lowest finite number, exp(-inf - maximum) is 0, not NaN.
template <class T>
constexpr T floor_of(SoftmaxKind kind) {
  return kind == SoftmaxKind::masked ? std::numeric_limits<T>::lowest() : -std::numeric_limits<T>::infinity();
}

/// Lane by lane. It may lose a NaN, which then comes back through the sum of the exponentials.
template <class T, class Line>
HWY_INLINE Vector<T> largest_of(const T* x, const Line& line, T floor) {
  auto largest = repeated(floor);
  line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
    largest = hn::Max(largest, piece.padded(piece.load(x), repeated(floor)));
  });
  return largest;
}

/// A softmax of up to `max_group` rows.
template <class T>
struct RowGroup {
  const T* x;
  const T* factors;  ///< One per row, to multiply it by; null for 1.
  T* y;              ///< May be null.
  T* maxima;
  T* log_totals;  ///< May be null.
  int64_t rows;
  int64_t size;
  T floor;
};

/// A total is at least 1, but for that of a masked row. NaN stays.
template <class T>
HWY_INLINE Vector<T> over_total(Vector<T> factor, Vector<T> total) {
  return hn::Div(factor, at_least(total, repeated<T>(1)));
}

/// Rows shorter than this are transposed, to one row in each lane: then no lane idles, and no sum crosses
/// them.
constexpr int64_t short_row = 16;

template <class T>
HWY_NOINLINE void softmax_across_lanes(const RowGroup<T>& group) {
  const auto [x, factors, y, maxima, log_totals, rows, size, floor] = group;
  const Lanes<T> d;
  T columns[short_row][max_group];
  const Piece<T> last{(rows - 1) & -width<T>, width<T>};
  for (int64_t c = 0; c < size; ++c) {
    last.store(hn::Zero(d), columns[c]);
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) columns[c][row] = x[row * size + c];
  }
  for (int64_t first = 0; first < rows; first += width<T>) {
    const Piece<T> lanes{first, width<T>};
    auto largest = repeated(floor);
    for (int64_t c = 0; c < size; ++c) largest = hn::Max(largest, lanes.load(columns[c]));
    lanes.store(largest, maxima);
    auto total = hn::Zero(d);
    for (int64_t c = 0; c < size; ++c) {
      const auto power = exp_nonpositive(d, hn::Sub(lanes.load(columns[c]), largest));
      lanes.store(power, columns[c]);
      total = hn::Add(total, power);
    }
    const auto factor =
        over_total<T>(Piece<T>{first, std::min(width<T>, rows - first)}.load_or(factors, 1), total);
    for (int64_t c = 0; c < size; ++c) lanes.store(hn::Mul(lanes.load(columns[c]), factor), columns[c]);
    if (log_totals != nullptr) lanes.store(log(d, total), log_totals);
  }
  for (int64_t c = 0; y != nullptr && c < size; ++c) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) y[row * size + c] = columns[c][row];
  }
}

template <class T>
HWY_NOINLINE void softmax_along_lanes(const RowGroup<T>& group) {
  const RowGroup<T> g = group;  // a copy that no store can alias
  const Lanes<T> d;
  const Run<T> line{0, g.size};
  for (int64_t row = 0; row < g.rows; ++row) {
    g.maxima[row] = hn::GetLane(hn::MaxOfLanes(d, largest_of(g.x + row * g.size, line, g.floor)));
  }
  Vector<T> sums[max_group];
  Vector<T> tails[max_group];  // a partial vector is slow to store and load again
  for (int64_t row = 0; row < g.rows; ++row) {
    const auto largest = repeated(g.maxima[row]);
    tails[row] = largest;
    sums[row] = line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      const auto power =
          exp_nonpositive(d, piece.padded(hn::Sub(piece.load(g.x + row * g.size), largest), hn::Zero(d)));
      if (!piece.full()) {
        tails[row] = power;
      } else if (g.y != nullptr) {
        piece.store(power, g.y + row * g.size);
      }
      return power;
    });
  }
  T totals[max_group] = {};
  for (int64_t row = 0; row < g.rows; ++row) totals[row] = add_lanes<T>(sums[row]);
  for (int64_t first = 0; first < g.rows; first += width<T>) {
    const Piece<T> lanes{first, width<T>};
    const auto total = lanes.load(totals);
    if (g.log_totals != nullptr) lanes.store(log(d, total), g.log_totals);
    lanes.store(
        over_total<T>(Piece<T>{first, std::min(width<T>, g.rows - first)}.load_or(g.factors, 1), total),
        totals);
  }
  for (int64_t row = 0; g.y != nullptr && row < g.rows; ++row) {
    const auto factor = repeated(totals[row]);
    T* y = g.y + row * g.size;
    line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      piece.store(hn::Mul(piece.full() ? piece.load(y) : tails[row], factor), y);
    });
  }
}

template <class T>
HWY_INLINE void softmax_of_group(const RowGroup<T>& group) {
  return group.size < short_row ? softmax_across_lanes(group) : softmax_along_lanes(group);
}

template <class T>
void scaled_rows(const T* x, const T* factors, T* y, T* maxima, T* log_totals, int64_t rows, int64_t size) {
  softmax_of_group<T>({x, factors, y, maxima, log_totals, rows, size, floor_of<T>(SoftmaxKind::plain)});
}

/// The two are subtracted in turn, since their sum would round away a small logarithm.
template <class T, class Line>
HWY_INLINE void subtract(const T* x, T* y, const Line& line, Vector<T> largest, Vector<T> log_total) {
  line.each([&](Piece<T> piece)
                SPOOL_INLINE_LAMBDA { piece.store(hn::Sub(hn::Sub(piece.load(x), largest), log_total), y); });
}

template <class T>
void softmax_rows(SoftmaxKind kind, const T* x, T* y, int64_t rows, int64_t size) {
  const int64_t step = rows_per_group(size);
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    const T* from = x + first * size;
    T maxima[max_group];
    if (kind != SoftmaxKind::logarithm) {
      softmax_of_group<T>({from, nullptr, y + first * size, maxima, nullptr, count, size, floor_of<T>(kind)});
      continue;
    }
    T log_totals[max_group];
    softmax_of_group<T>({from, nullptr, nullptr, maxima, log_totals, count, size, floor_of<T>(kind)});
    for (int64_t row = 0; row < count; ++row) {
      subtract(x, y, Run<T>{(first + row) * size, size}, repeated(maxima[row]), repeated(log_totals[row]));
    }
  }
}

template <class T>
void softmax_columns(SoftmaxKind kind, const T* x, T* y, int64_t size, int64_t stride, int64_t columns) {
  const Lanes<T> d;
  for (int64_t first = 0; first < columns; first += width<T>) {
    const Columns<T> line{first, std::min(width<T>, columns - first), size, stride};
    const auto largest = largest_of(x, line, floor_of<T>(kind));
    const auto total = line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      const auto power = exp_nonpositive(d, hn::Sub(piece.load(x), largest));
      if (kind != SoftmaxKind::logarithm) piece.store(power, y);
      return power;
    });
    if (kind == SoftmaxKind::logarithm) {
      subtract(x, y, line, largest, log(d, total));
      continue;
    }
    const auto factor = over_total<T>(repeated<T>(1), total);
    line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA { piece.store(hn::Mul(piece.load(y), factor), y); });
  }
}

/// The gradient is y * (dy - sum(y * dy)), or for the logarithm dy - exp(y) * sum(dy).
template <class T>
struct Gradient {
  HWY_INLINE Gradient from(int64_t offset) const { return {logarithm, y + offset, dy + offset, dx + offset}; }
  template <class Line>
  HWY_INLINE Vector<T> sum(const Line& line) const {
    if (logarithm) return line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA { return piece.load(dy); });
    return line.sum([&](Piece<T> piece)
                        SPOOL_INLINE_LAMBDA { return hn::Mul(piece.load(y), piece.load(dy)); });
  }
  template <class Line>
  HWY_INLINE void finish(const Line& line, Vector<T> total) const {
    if (logarithm) {
      line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        piece.store(hn::NegMulAdd(exp_nonpositive(Lanes<T>(), piece.load(y)), total, piece.load(dy)), dx);
      });
    } else {
      line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        piece.store(hn::Mul(piece.load(y), hn::Sub(piece.load(dy), total)), dx);
      });
    }
  }

  bool logarithm;
  const T* y;
  const T* dy;
  T* dx;
};

template <class T>
void rows_backward(SoftmaxKind kind, const T* y, const T* dy, T* dx, int64_t rows, int64_t size) {
  const Gradient<T> gradient{kind == SoftmaxKind::logarithm, y, dy, dx};
  const Run<T> line{0, size};
  const int64_t step = rows_per_group(size);
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t end = std::min(first + step, rows);
    T totals[max_group];
    for (int64_t row = first; row < end; ++row) {
      totals[row - first] = add_lanes<T>(gradient.from(row * size).sum(line));
    }
    for (int64_t row = first; row < end; ++row) {
      gradient.from(row * size).finish(line, repeated(totals[row - first]));
    }
  }
}

template <class T>
void columns_backward(SoftmaxKind kind, const T* y, const T* dy, T* dx, int64_t size, int64_t stride,
                      int64_t columns) {
  const Gradient<T> gradient{kind == SoftmaxKind::logarithm, y, dy, dx};
  for (int64_t first = 0; first < columns; first += width<T>) {
    const Columns<T> line{first, std::min(width<T>, columns - first), size, stride};
    gradient.finish(line, gradient.sum(line));
  }
}

template <class T>
constexpr SoftmaxKernels<T> table{softmax_rows<T>, rows_backward<T>, softmax_columns<T>, columns_backward<T>,
                                  scaled_rows<T>};

}  // namespace

const SoftmaxKernels<float>* softmax_f32() { return &table<float>; }
#if HWY_TARGET == HWY_STATIC_TARGET  // f64 for every target would double the time to build this file
const SoftmaxKernels<double>* softmax_f64() { return &table<double>; }
#endif

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(softmax_f32);
const SoftmaxKernels<float>& softmax_kernels(float) { return *HWY_DYNAMIC_DISPATCH(softmax_f32)(); }
const SoftmaxKernels<double>& softmax_kernels(double) { return *HWY_STATIC_DISPATCH(softmax_f64)(); }
}  // namespace spool::kernels
#endif
