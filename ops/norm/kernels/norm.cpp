#include "ops/norm/kernels/norm.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/math-inl.hpp"
#include "ops/simd/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

/// The variance takes a second pass, around the mean, so that it does not cancel.
template <class T, class Line>
HWY_INLINE Vector<T> sum_of_squares(const T* x, const Line& line, Vector<T> mean) {
  return line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
    const auto deviation = hn::Sub(piece.load(x), mean);
    return hn::Mul(deviation, deviation);
  });
}

template <class T>
void normalize_rows(const NormForward<T>& arrays, bool centered, int64_t size, int64_t begin, int64_t end) {
  const NormForward<T> a = arrays;  // a copy that no store can alias
  const Run<T> line{0, size};
  const auto count = static_cast<T>(size);
  const int64_t step = rows_per_group(size);
  for (int64_t first = begin; first < end; first += step) {
    const int64_t last = std::min(first + step, end);
    for (int64_t row = first; row < last; ++row) {
      const auto element = [&](Piece<T> piece) SPOOL_INLINE_LAMBDA { return piece.load(a.x + row * size); };
      a.mean[row] = centered ? add_lanes<T>(line.sum(element)) / count : 0;
    }
    for (int64_t row = first; row < last; ++row) {
      a.spread[row] = add_lanes<T>(sum_of_squares(a.x + row * size, line, repeated(a.mean[row])));
    }
    for (int64_t row = first; row < last; ++row) a.spread[row] = 1 / std::sqrt(a.spread[row] / count + a.eps);
    for (int64_t row = first; row < last; ++row) {
      const auto mean = repeated(a.mean[row]);
      const auto scale = repeated(a.spread[row]);
      line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        const auto normal = hn::Mul(hn::Sub(piece.load(a.x + row * size), mean), scale);
        piece.store(hn::MulAdd(normal, piece.load_or(a.weight, 1), piece.load_or(a.bias, 0)),
                    a.y + row * size);
      });
    }
  }
}

/// With n the normalized row and g = dy * weight: dx = scale * (g - mean(g) - n * mean(g * n)).
template <class T>
void rows_backward(const NormBackward<T>& arrays, bool centered, int64_t size, int64_t begin, int64_t end) {
  const NormBackward<T> a = arrays;
  const Run<T> line{0, size};
  const T share = 1 / static_cast<T>(size);
  const int64_t step = std::max<int64_t>(rows_per_group(size), 4);
  for (int64_t first = begin; first < end; first += step) {
    const int64_t last = std::min(first + step, end);
    T mean_g[max_group];
    T mean_gn[max_group];
    for (int64_t row = first; row < last; ++row) {
      const auto mean = repeated(a.mean[row]);
      const auto g = [&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        return hn::Mul(piece.load(a.dy + row * size), piece.load_or(a.weight, 1));
      };
      const auto gn_total = line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        return hn::Mul(g(piece), hn::Sub(piece.load(a.x + row * size), mean));
      });
      mean_g[row - first] = centered ? add_lanes<T>(line.sum(g)) * share : 0;
      mean_gn[row - first] = add_lanes<T>(gn_total) * share * a.spread[row];
    }
    // Down the group, so that the sums for the weight and bias stay in registers.
    line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      const auto weight = piece.load_or(a.weight, 1);
      auto dweight = piece.load_or(first == begin ? nullptr : a.dweight, 0);
      auto dbias = piece.load_or(first == begin ? nullptr : a.dbias, 0);
      for (int64_t row = first; row < last; ++row) {
        const auto scale = repeated(a.spread[row]);
        const auto dy = piece.load(a.dy + row * size);
        const auto normal = hn::Mul(hn::Sub(piece.load(a.x + row * size), repeated(a.mean[row])), scale);
        const auto g = hn::MulSub(dy, weight, repeated(mean_g[row - first]));
        piece.store(hn::Mul(hn::NegMulAdd(normal, repeated(mean_gn[row - first]), g), scale),
                    a.dx + row * size);
        dweight = hn::MulAdd(dy, normal, dweight);
        dbias = hn::Add(dbias, dy);
      }
      piece.store(dweight, a.dweight);
      piece.store(dbias, a.dbias);
    });
  }
}

/// Some channels, one in each lane, or else one channel whose sums and settings fill all lanes.
template <class T, bool HasPlanes>
struct Channels {
  HWY_INLINE bool is_one() const { return HasPlanes && !layout.in_lanes; }
  HWY_INLINE Piece<T> piece() const { return {first, std::min(width<T>, layout.channels - first)}; }
  HWY_INLINE Vector<T> get(const T* per_channel, T absent = 0) const {
    if (per_channel == nullptr) return repeated(absent);
    return is_one() ? repeated(per_channel[first]) : piece().load(per_channel);
  }
  HWY_INLINE void put(Vector<T> v, T* per_channel) const {
    is_one() ? void(per_channel[first] = hn::GetLane(v)) : piece().store(v, per_channel);
  }
  HWY_INLINE Vector<T> across(Vector<T> sums) const {
    return is_one() ? hn::SumOfLanes(Lanes<T>(), sums) : sums;
  }

  HWY_INLINE int64_t samples(int64_t part) const {
    return std::min(layout.samples_per_part, layout.batch - part * layout.samples_per_part);
  }
  /// An empty batch gets statistics of 0, and so gradients of 0, not NaN.
  HWY_INLINE Vector<T> count(int64_t samples) const {
    return repeated(static_cast<T>(std::max<int64_t>(samples * layout.plane, 1)));
  }
  template <class Sum>
  HWY_INLINE Sum* sums_of(Sum* sums, int64_t part, int which) const {
    return sums + (2 * part + which) * layout.channels;
  }

  /// Visits a part as lines of at most `vectors_per_block`.
  template <class Visit>
  HWY_INLINE void each_line(int64_t part, const Visit& visit) const {
    const int64_t stride = layout.channels * layout.plane, rows = samples(part);
    int64_t start = part * layout.samples_per_part * stride + first * layout.plane;
    if constexpr (HasPlanes) {
      const int64_t size = layout.plane * (layout.in_lanes ? width<T> : 1),
                    most = vectors_per_block * width<T>;
      for (int64_t row = 0; row < rows; ++row, start += stride) {
        for (int64_t at = 0; at < size; at += most) visit(Run<T>{start + at, std::min(most, size - at)});
      }
    } else {
      visit(Columns<T>{start, piece().count, rows, stride});
    }
  }
  template <class Visit>
  HWY_INLINE void each(ChannelBlock block, const Visit& visit) const {
    for (int64_t part = block.first_part; part < block.end_part; ++part)
      each_line(part, [&](const auto& line) SPOOL_INLINE_LAMBDA { line.each(visit); });
  }
  /// The sum of `term(part)` over all parts, in blocks as above.
  template <class Term>
  HWY_INLINE Vector<T> over_parts(const Term& term) const {
    return Columns<T>{0, 0, layout.parts, 1}.sum([&](Piece<T> at)
                                                     SPOOL_INLINE_LAMBDA { return term(at.offset); });
  }
  HWY_INLINE Vector<T> total(const T* sums, int which) const {
    return over_parts([&](int64_t part) SPOOL_INLINE_LAMBDA { return get(sums_of(sums, part, which)); });
  }

  ChannelLayout layout;
  int64_t first;
};

template <class T, class Visit>
HWY_INLINE void each_channel(const ChannelLayout& layout, ChannelBlock block, const Visit& visit) {
  if (layout.plane == 1) {
    for (int64_t first = block.begin; first < block.end; first += width<T>)
      visit(Channels<T, false>{layout, first});
  } else {
    for (int64_t first = block.begin; first < block.end; first += layout.in_lanes ? width<T> : 1)
      visit(Channels<T, true>{layout, first});
  }
}

/// Gives each part's sum, and that of the squares around its mean, while the part is in the cache.
template <class T>
void measure_channels(const T* x, const ChannelLayout& layout, ChannelBlock block, T* sums) {
  each_channel<T>(layout, block, [&](const auto channels) SPOOL_INLINE_LAMBDA {
    for (int64_t part = block.first_part; part < block.end_part; ++part) {
      auto total = repeated<T>(0), squares = total;
      channels.each_line(part, [&](const auto& line) SPOOL_INLINE_LAMBDA {
        total = hn::Add(total, line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA { return piece.load(x); }));
      });
      total = channels.across(total);
      const auto mean = hn::Div(total, channels.count(channels.samples(part)));
      channels.each_line(part, [&](const auto& line) SPOOL_INLINE_LAMBDA {
        squares = hn::Add(squares, sum_of_squares(x, line, mean));
      });
      channels.put(total, channels.sums_of(sums, part, 0));
      channels.put(channels.across(squares), channels.sums_of(sums, part, 1));
    }
  });
}

/// A batch norm of one vector. Both directions use it, so that they agree on what was clamped.
template <class T>
struct Normalizer {
  HWY_INLINE Normalizer(Vector<T> its_mean, Vector<T> variance, T eps, Vector<T> weight, Vector<T> its_bias)
      : mean(its_mean),
        scale(hn::Div(repeated<T>(1), hn::Sqrt(hn::Add(variance, repeated(eps))))),
        gain(hn::Mul(scale, weight)),
        bias(its_bias) {}
  HWY_INLINE Vector<T> centered(Vector<T> x) const { return hn::Sub(x, mean); }
  HWY_INLINE Vector<T> operator()(Vector<T> x) const { return hn::MulAdd(centered(x), gain, bias); }

  Vector<T> mean, scale, gain, bias;
};

template <class T>
void normalize_channels(const NormForward<T>& arrays, const NormEpilogue<T>& epilogue,
                        const ChannelLayout& layout, ChannelBlock block, const T* sums) {
  const NormForward<T> a = arrays;
  const T* const addend = epilogue.addend;
  const auto low = repeated<T>(epilogue.clamps ? epilogue.low : -INFINITY);
  const auto high = repeated<T>(epilogue.clamps ? epilogue.high : INFINITY);
  each_channel<T>(layout, block, [&](const auto channels) SPOOL_INLINE_LAMBDA {
    const auto count = channels.count(layout.batch);
    const auto mean = sums != nullptr ? hn::Div(channels.total(sums, 0), count) : channels.get(a.mean);
    const auto squares = [&](int64_t part) SPOOL_INLINE_LAMBDA {
      const auto size = channels.count(channels.samples(part));
      const auto distance = hn::Sub(hn::Div(channels.get(channels.sums_of(sums, part, 0)), size), mean);
      return hn::MulAdd(hn::Mul(distance, distance), size, channels.get(channels.sums_of(sums, part, 1)));
    };
    const auto variance =
        sums != nullptr ? hn::Div(channels.over_parts(squares), count) : channels.get(a.spread);
    if (sums != nullptr && block.first_part == 0) {
      channels.put(mean, a.mean);
      channels.put(variance, a.spread);
    }
    const Normalizer<T> norm(mean, variance, a.eps, channels.get(a.weight, 1), channels.get(a.bias));
    channels.each(block, [&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
      auto y = norm(piece.load(a.x));
      if (addend != nullptr) y = hn::Add(y, piece.load(addend));
      piece.store(at_most(at_least(y, low), high), a.y);
    });
  });
}

/// With n the normalized channel: dx = weight * scale * (dy - mean(dy) - n * mean(dy * n)).
template <class T, bool Spreads>
void channels_backward(const NormBackward<T>& arrays, const T* bias, const NormEpilogue<T>& epilogue,
                       const ChannelLayout& layout, ChannelBlock block, T* sums) {
  const NormBackward<T> a = arrays;
  const bool clamps = epilogue.clamps;
  // Nothing is at or above NaN, and relu lets the gradient of an infinity pass.
  const auto low = repeated(epilogue.low),
             high = repeated<T>(std::isinf(epilogue.high) ? NAN : epilogue.high);
  each_channel<T>(layout, block, [&](const auto channels) SPOOL_INLINE_LAMBDA {
    const Normalizer<T> norm(channels.get(a.mean), channels.get(a.spread), a.eps, channels.get(a.weight, 1),
                             channels.get(bias));
    const auto gradient = [&](Piece<T> piece, Vector<T> x) SPOOL_INLINE_LAMBDA {
      const auto dy = piece.load(a.dy), y = norm(x);
      return clamps ? hn::IfThenElseZero(hn::AndNot(hn::Ge(y, high), hn::Gt(y, low)), dy) : dy;
    };
    if constexpr (Spreads) {
      const auto dbias = channels.total(sums, 0), dweight = hn::Mul(norm.scale, channels.total(sums, 1));
      if (block.first_part == 0) {
        channels.put(dbias, a.dbias);
        channels.put(dweight, a.dweight);
      }
      const auto count = channels.count(layout.batch), mean_dy = hn::Div(dbias, count);
      const auto slope = hn::Div(hn::Mul(dweight, norm.scale), count);
      channels.each(block, [&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
        const auto x = piece.load(a.x);
        piece.store(
            hn::Mul(hn::NegMulAdd(norm.centered(x), slope, hn::Sub(gradient(piece, x), mean_dy)), norm.gain),
            a.dx);
      });
    } else {
      for (int64_t part = block.first_part; part < block.end_part; ++part) {
        auto plain = repeated<T>(0), weighted = plain;
        channels.each_line(part, [&](const auto& line) SPOOL_INLINE_LAMBDA {
          auto plain_of_line = repeated<T>(0), weighted_of_line = plain_of_line;
          line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
            const auto x = piece.load(a.x), dy = gradient(piece, x);
            plain_of_line = hn::Add(plain_of_line, dy);
            weighted_of_line = hn::MulAdd(dy, norm.centered(x), weighted_of_line);
          });
          plain = hn::Add(plain, plain_of_line);
          weighted = hn::Add(weighted, weighted_of_line);
        });
        channels.put(channels.across(plain), channels.sums_of(sums, part, 0));
        channels.put(channels.across(weighted), channels.sums_of(sums, part, 1));
      }
    }
  });
}

template <class T>
constexpr NormKernels<T> table{normalize_rows<T>,           rows_backward<T>,
                               measure_channels<T>,         normalize_channels<T>,
                               channels_backward<T, false>, channels_backward<T, true>};

}  // namespace

const NormKernels<float>* norm_f32() { return &table<float>; }
#if HWY_TARGET == HWY_STATIC_TARGET  // f64 for every target would double the time to build this file
const NormKernels<double>* norm_f64() { return &table<double>; }
#endif

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(norm_f32);
const NormKernels<float>& norm_kernels(float) { return *HWY_DYNAMIC_DISPATCH(norm_f32)(); }
const NormKernels<double>& norm_kernels(double) { return *HWY_STATIC_DISPATCH(norm_f64)(); }
}  // namespace spool::kernels
#endif
