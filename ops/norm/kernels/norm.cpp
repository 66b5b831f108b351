#include "ops/norm/kernels/norm.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/kernels/norm.cpp"
#include <hwy/foreach_target.h>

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

/// One channel of [batch, channels, plane]. Its sums and settings fill all lanes.
template <class T>
struct Planes {
  HWY_INLINE Run<T> plane(int64_t sample) const {
    return {(sample * layout.channels + channel) * layout.plane, layout.plane};
  }
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (int64_t sample = 0; sample < layout.batch; ++sample) plane(sample).each(visit);
  }
  template <class Term>
  HWY_INLINE Vector<T> sum(const Term& term) const {
    double total = 0;
    for (int64_t sample = 0; sample < layout.batch; ++sample) total += add_lanes<T>(plane(sample).sum(term));
    return repeated(static_cast<T>(total));
  }
  HWY_INLINE Vector<T> get(const T* per_channel, T absent = 0) const {
    return repeated(per_channel != nullptr ? per_channel[channel] : absent);
  }
  HWY_INLINE void put(Vector<T> v, T* per_channel) const { per_channel[channel] = hn::GetLane(v); }

  ChannelLayout layout;
  int64_t channel;
};

/// Adjacent channels of [batch, channels], one in each lane.
template <class T>
struct Features : Columns<T> {
  HWY_INLINE Vector<T> get(const T* per_channel, T absent = 0) const {
    return Piece<T>{this->first, this->count}.load_or(per_channel, absent);
  }
  HWY_INLINE void put(Vector<T> v, T* per_channel) const {
    Piece<T>{this->first, this->count}.store(v, per_channel);
  }
};

template <class T>
HWY_INLINE Vector<T> scale_of(Vector<T> variance, T eps) {
  return hn::Div(repeated<T>(1), hn::Sqrt(hn::Add(variance, repeated(eps))));
}

template <class T, class Line>
HWY_INLINE void normalize_line(const NormForward<T> a, bool measure, const Line line, Vector<T> count) {
  if (measure) {
    const auto mean =
        hn::Div(line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA { return piece.load(a.x); }), count);
    line.put(mean, a.mean);
    line.put(hn::Div(sum_of_squares(a.x, line, mean), count), a.spread);
  }
  const auto mean = line.get(a.mean);
  const auto gain = hn::Mul(scale_of(line.get(a.spread), a.eps), line.get(a.weight, 1));
  const auto bias = line.get(a.bias);
  line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
    piece.store(hn::MulAdd(hn::Sub(piece.load(a.x), mean), gain, bias), a.y);
  });
}

/// With n the normalized channel: dx = weight * scale * (dy - mean(dy) - n * mean(dy * n)).
template <class T, class Line>
HWY_INLINE void line_backward(const NormBackward<T> a, const Line line, Vector<T> count) {
  const auto mean = line.get(a.mean);
  const auto scale = scale_of(line.get(a.spread), a.eps);
  const auto dbias = line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA { return piece.load(a.dy); });
  const auto dweight = hn::Mul(scale, line.sum([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
    return hn::Mul(piece.load(a.dy), hn::Sub(piece.load(a.x), mean));
  }));
  line.put(dbias, a.dbias);
  line.put(dweight, a.dweight);
  const auto mean_dy = hn::Div(dbias, count);
  const auto slope = hn::Div(hn::Mul(dweight, scale), count);
  const auto gain = hn::Mul(scale, line.get(a.weight, 1));
  line.each([&](Piece<T> piece) SPOOL_INLINE_LAMBDA {
    const auto rest =
        hn::NegMulAdd(hn::Sub(piece.load(a.x), mean), slope, hn::Sub(piece.load(a.dy), mean_dy));
    piece.store(hn::Mul(rest, gain), a.dx);
  });
}

template <class T, class Visit>
HWY_INLINE void each_channel(const ChannelLayout& layout, int64_t begin, int64_t end, const Visit& visit) {
  // An empty batch gets statistics of 0, and so gradients of 0, not NaN.
  const auto count = repeated(static_cast<T>(std::max<int64_t>(layout.batch * layout.plane, 1)));
  if (layout.plane == 1) {
    for (int64_t first = begin; first < end; first += width<T>) {
      visit(Features<T>{{first, std::min(width<T>, end - first), layout.batch, layout.channels}}, count);
    }
  } else {
    for (int64_t channel = begin; channel < end; ++channel) visit(Planes<T>{layout, channel}, count);
  }
}

template <class T>
void normalize_channels(const NormForward<T>& arrays, bool measure, const ChannelLayout& layout,
                        int64_t begin, int64_t end) {
  each_channel<T>(layout, begin, end, [&](const auto& line, Vector<T> count) SPOOL_INLINE_LAMBDA {
    normalize_line(arrays, measure, line, count);
  });
}

template <class T>
void channels_backward(const NormBackward<T>& arrays, const ChannelLayout& layout, int64_t begin,
                       int64_t end) {
  each_channel<T>(layout, begin, end, [&](const auto& line, Vector<T> count) SPOOL_INLINE_LAMBDA {
    line_backward(arrays, line, count);
  });
}

template <class T>
constexpr NormKernels<T> table{normalize_rows<T>, rows_backward<T>, normalize_channels<T>,
                               channels_backward<T>};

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
