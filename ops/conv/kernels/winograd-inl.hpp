// The transforms of WinogradKernels. Compiled once per target, by lanes.cpp.
#if defined(SPOOL_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_WINOGRAD_INL
#undef SPOOL_WINOGRAD_INL
#else
#define SPOOL_WINOGRAD_INL
#endif

#include "ops/conv/kernels/lane_moves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE::lane_conv {

// Along each axis, a patch is a polynomial, and its points are at 0, +-a, +-b and infinity. These two have a
// third of the error of the usual 1 and 2, and their powers are exact in f32.
constexpr float point_a = 0.625F, point_b = 1.5F;
constexpr float a2 = point_a * point_a, b2 = point_b * point_b;
/// One over the product of a point's distances from the others.
constexpr float norm_0 = 1 / (a2 * b2), norm_a = 1 / (2 * a2 * (a2 - b2)), norm_b = 1 / (2 * b2 * (b2 - a2));

HWY_INLINE V times(float factor, V v) { return hn::Mul(hn::Set(D(), factor), v); }
HWY_INLINE V plus(V sum, float factor, V v) { return hn::MulAdd(hn::Set(D(), factor), v, sum); }
/// out[0] and out[1] = even +- factor * odd
HWY_INLINE void both_signs(V even, float factor, V odd, V* out) {
  out[0] = plus(even, factor, odd);
  out[1] = hn::NegMulAdd(hn::Set(D(), factor), odd, even);
}

struct ImageAxis {
  static constexpr int64_t side = 6;
  static HWY_INLINE void to_points(const V* in, V* out) {
    out[0] = plus(plus(in[4], -(a2 + b2), in[2]), a2 * b2, in[0]);
    both_signs(plus(in[4], -b2, in[2]), point_a, plus(in[3], -b2, in[1]), out + 1);
    both_signs(plus(in[4], -a2, in[2]), point_b, plus(in[3], -a2, in[1]), out + 3);
    out[5] = plus(plus(in[5], -(a2 + b2), in[3]), a2 * b2, in[1]);
  }
};

// In these two, each direction is the transpose of the other.
struct ResultAxis {
  static constexpr int64_t side = 4;
  static HWY_INLINE void to_points(const V* in, V* out) {
    out[0] = in[0];
    both_signs(plus(in[0], a2, in[2]), point_a, plus(in[1], a2, in[3]), out + 1);
    both_signs(plus(in[0], b2, in[2]), point_b, plus(in[1], b2, in[3]), out + 3);
    out[5] = in[3];
  }
  static HWY_INLINE void from_points(const V* in, V* out) {
    const V even_a = hn::Add(in[1], in[2]), odd_a = hn::Sub(in[1], in[2]);
    const V even_b = hn::Add(in[3], in[4]), odd_b = hn::Sub(in[3], in[4]);
    out[0] = hn::Add(hn::Add(in[0], even_a), even_b);
    out[1] = plus(times(point_a, odd_a), point_b, odd_b);
    out[2] = plus(times(a2, even_a), b2, even_b);
    out[3] = plus(plus(in[5], a2 * point_a, odd_a), b2 * point_b, odd_b);
  }
};

struct WeightAxis {
  static constexpr int64_t side = 3;
  static HWY_INLINE void to_points(const V* in, V* out) {
    out[0] = times(norm_0, in[0]);
    both_signs(times(norm_a, plus(in[0], a2, in[2])), norm_a * point_a, in[1], out + 1);
    both_signs(times(norm_b, plus(in[0], b2, in[2])), norm_b * point_b, in[1], out + 3);
    out[5] = in[2];
  }
  static HWY_INLINE void from_points(const V* in, V* out) {
    const V even_a = hn::Add(in[1], in[2]), even_b = hn::Add(in[3], in[4]);
    out[0] = plus(plus(times(norm_0, in[0]), norm_a, even_a), norm_b, even_b);
    out[1] = plus(times(norm_a * point_a, hn::Sub(in[1], in[2])), norm_b * point_b, hn::Sub(in[3], in[4]));
    out[2] = plus(plus(in[5], norm_a * a2, even_a), norm_b * b2, even_b);
  }
};

template <class Axis>
HWY_FLATTEN void to_points(const Patches& patches, const float* from, float* points, Pacer& pacer) {
  const auto [corners, pitch, point_stride] = patches;
  for (const int32_t corner : corners) {
    pacer.advance(32 * Axis::side);
    V rows[Axis::side][6];
    const float* row = from + corner;
    SPOOL_EACH(y, Axis::side) {
      V pixels[Axis::side];
      SPOOL_EACH(x, Axis::side) pixels[x] = hn::Load(D(), row + x * lanes);
      Axis::to_points(pixels, rows[y]);
      row = opaque(row + pitch);
    }
    float* to = std::exchange(points, points + lanes);
    SPOOL_EACH(x, 6) {
      V column[Axis::side], done[6];
      SPOOL_EACH(y, Axis::side) column[y] = rows[y][x];
      Axis::to_points(column, done);
      SPOOL_EACH(y, 6) hn::Store(done[y], D(), std::exchange(to, opaque(to + point_stride)));
    }
  }
}

template <class Axis>
HWY_FLATTEN bool from_points(const Patches& patches, const float* points, float* to, Pacer& pacer) {
  const auto [corners, pitch, point_stride] = patches;
  V zeros[Axis::side];  // 0 times anything but a finite number is NaN.
  SPOOL_EACH(x, Axis::side) zeros[x] = hn::Zero(D());
  for (const int32_t corner : corners) {
    pacer.advance(32 * Axis::side);
    V columns[6][Axis::side];
    const float* from = std::exchange(points, points + lanes);
    SPOOL_EACH(x, 6) {
      V column[6];
      SPOOL_EACH(y, 6) column[y] = hn::Load(D(), std::exchange(from, opaque(from + point_stride)));
      Axis::from_points(column, columns[x]);
    }
    float* row = to + corner;
    SPOOL_EACH(y, Axis::side) {
      V line[6], pixels[Axis::side];
      SPOOL_EACH(x, 6) line[x] = columns[x][y];
      Axis::from_points(line, pixels);
      SPOOL_EACH(x, Axis::side) {
        hn::Store(pixels[x], D(), row + x * lanes);
        zeros[x] = plus(zeros[x], 0, pixels[x]);
      }
      row = opaque(row + pitch);
    }
  }
  SPOOL_EACH(x, Axis::side - 1) zeros[0] = hn::Add(zeros[0], zeros[x + 1]);
  return hn::AllTrue(D(), hn::Eq(zeros[0], hn::Zero(D())));
}

constexpr WinogradKernels winograd{to_points<ImageAxis>, to_points<ResultAxis>, to_points<WeightAxis>,
                                   from_points<ResultAxis>, from_points<WeightAxis>};

}  // namespace spool::kernels::HWY_NAMESPACE::lane_conv
HWY_AFTER_NAMESPACE();

#endif
