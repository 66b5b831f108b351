#include "ops/src/kernels/softmax.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/src/kernels/softmax.cpp"
#include <hwy/foreach_target.h>

#include "ops/src/kernels/lines-inl.hpp"
#include "ops/src/kernels/math-inl.hpp"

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

/// Up to `max_group` rows on their way through a softmax.
template <class T>
struct RowGroup {
  /// Finds the maxima and the sums of exp(x - maximum), which it leaves in `y` unless that is null.
  HWY_INLINE void exponentiate(const T* x, T* y, T floor, T* maxima) {
    const Lanes<T> d;
    const int64_t count = rows;
    const int64_t length = size;
    for (int64_t row = 0; row < count; ++row) {
      maxima[row] = hn::GetLane(hn::MaxOfLanes(d, largest_of(x, Run<T>{row * length, length}, floor)));
    }
    for (int64_t row = 0; row < count; ++row) {
      const auto largest = repeated(maxima[row]);
      const auto total = Run<T>{row * length, length}.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        const auto power = exp_nonpositive(d, piece.padded(hn::Sub(piece.load(x), largest), hn::Zero(d)));
        if (!piece.full()) {
          tails[row] = power;
        } else if (y != nullptr) {
          piece.store(power, y);
        }
        return power;
      });
      sums[row] = total;
    }
    for (int64_t row = 0; row < count; ++row) totals[row] = add_lanes<T>(sums[row]);
  }

  /// Multiplies the exponentials by factors[row] / total; null factors are 1.
  HWY_INLINE void scale(T* y, const T* factors) const {
    const int64_t count = rows;
    const int64_t length = size;
    for (int64_t row = 0; row < count; ++row) {
      // A total is at least 1, but for that of a masked row. NaN stays.
      const auto factor = repeated((factors != nullptr ? factors[row] : 1) / std::max(totals[row], T{1}));
      Run<T>{row * length, length}.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        piece.store(hn::Mul(piece.full() ? piece.load(y) : tails[row], factor), y);
      });
    }
  }

  HWY_INLINE void take_logs(T* log_totals) const {
    const Lanes<T> d;
    if (rows == 1) return hn::StoreU(log(d, repeated(totals[0])), d, log_totals);
    Run<T>{0, rows}.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      hn::StoreU(log(d, piece.padded(piece.load(totals), repeated<T>(1))), d, log_totals + piece.offset);
    });
  }

  int64_t rows;
  int64_t size;
  T totals[max_group];
  Vector<T> sums[max_group];
  Vector<T> tails[max_group];  ///< Each row's last, partial vector: slow to store and load again.
};

template <class T>
HWY_NOINLINE void softmax_of_group(const T* x, const T* factors, T* y, T* maxima, T* log_totals, int64_t rows,
                                   int64_t size, T floor) {
  RowGroup<T> group;
  group.rows = rows;
  group.size = size;
  group.exponentiate(x, y, floor, maxima);
  if (y != nullptr) group.scale(y, factors);
  if (log_totals != nullptr) group.take_logs(log_totals);
}

template <class T>
void scaled_rows(const T* x, const T* factors, T* y, T* maxima, T* log_totals, int64_t rows, int64_t size) {
  softmax_of_group(x, factors, y, maxima, log_totals, rows, size, floor_of<T>(SoftmaxKind::plain));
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
      softmax_of_group<T>(from, nullptr, y + first * size, maxima, nullptr, count, size, floor_of<T>(kind));
      continue;
    }
    T log_totals[max_group];
    softmax_of_group<T>(from, nullptr, nullptr, maxima, log_totals, count, size, floor_of<T>(kind));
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
    const auto factor = hn::Div(repeated<T>(1), at_least(total, repeated<T>(1)));
    line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA { piece.store(hn::Mul(piece.load(y), factor), y); });
  }
}

/// The gradient is y * (dy - sum(y * dy)), or for the logarithm dy - exp(y) * sum(dy).
template <class T>
struct Gradient {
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
  const int64_t step = rows_per_group(size);
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t end = std::min(first + step, rows);
    T totals[max_group];
    for (int64_t row = first; row < end; ++row) {
      totals[row - first] = add_lanes<T>(gradient.sum(Run<T>{row * size, size}));
    }
    for (int64_t row = first; row < end; ++row) {
      gradient.finish(Run<T>{row * size, size}, repeated(totals[row - first]));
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
const SoftmaxKernels<double>* softmax_f64() { return &table<double>; }

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(softmax_f32);
HWY_EXPORT(softmax_f64);
const SoftmaxKernels<float>& softmax_kernels(float) { return *HWY_DYNAMIC_DISPATCH(softmax_f32)(); }
const SoftmaxKernels<double>& softmax_kernels(double) { return *HWY_DYNAMIC_DISPATCH(softmax_f64)(); }
}  // namespace spool::kernels
#endif
