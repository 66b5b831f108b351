// Every mode of Resize is separable: along one dim, each place of the result is a weighted sum of a few taps.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/interpolate.hpp>

#include <algorithm>
#include <cmath>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

/// What happens to one dim.
struct Stretching {
  int64_t from;
  int64_t to = from;
  double scale = 1;
  double start = 0, end = 1;  ///< The region that is cropped.
};

class Resizer {
 public:
  /// The defaults are what Upsample does, and Resize in opset 10.
  Resizer(Setup& n, bool is_old)
      : mode_(static_cast<Mode>(n.choice("mode", {"nearest", "linear", "cubic"}))), is_old_(is_old) {
    if (is_old) return;
    mapping_ = static_cast<Mapping>(
        n.choice("coordinate_transformation_mode",
                 {"half_pixel", "pytorch_half_pixel", "align_corners", "half_pixel_symmetric", "asymmetric",
                  "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    rounding_ = static_cast<Rounding>(
        n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    policy_ =
        static_cast<Policy>(n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
    axes_ = n.ints("axes");
    cubic_a_ = n.real("cubic_coeff_a", -0.75);
    outside_value_ = n.real("extrapolation_value", 0);
    excludes_outside_ = n.flag("exclude_outside");
    antialiases_ = n.flag("antialias");
    has_whole_size_ = n.flag("whole_size");
    if (antialiases_ && mode_ == Mode::nearest) refuse("antialias with mode nearest");
  }

  Tensor resized(const Args& a, const Reals& scales, const Ints& sizes, const Reals& region) const {
    Tensor x = a[0];
    if (mode_ != Mode::nearest && !is_floating(x.dtype()))
      refuse("interpolates only floating values, got {}", x.dtype());
    const std::vector<Stretching> dims = stretchings(x.shape(), scales, sizes, region);
    Ints shape;
    shape.reserve(dims.size());
    for (const Stretching& s : dims) shape.push_back(s.to);
    a.require_size(shape);
    if (is_bilinear(dims)) {
      return interpolate(x, {.size = {shape[2], shape[3]},
                             .mode = InterpolateMode::bilinear,
                             .align_corners = mapping_ == Mapping::corners});
    }
    Tensor outside;
    for (int64_t dim = x.dim() - 1; dim >= 0; --dim) {
      const Stretching& s = dims[static_cast<size_t>(dim)];
      if (s.to == s.from && s.scale == 1 && s.start == 0 && s.end == 1) continue;
      if (s.from == 0) refuse("cannot resize an empty dim of {}", x.shape());
      x = mode_ == Mode::nearest ? nearest(a, x, dim, s) : weighted(a, x, dim, s);
      if (mapping_ != Mapping::crop) continue;
      Ints flags = counting(0, s.to);
      for (int64_t& flag : flags)
        flag = source_of<double>(flag, s) < 0 || source_of<double>(flag, s) > static_cast<double>(s.from - 1)
                   ? 1
                   : 0;
      const Tensor own = along(a.table(flags), dim, x.dim());
      outside = outside.defined() ? outside + own : own;
    }
    return outside.defined() ? masked_fill(x, outside > 0, outside_value_) : x;
  }

 private:
  enum class Mode { nearest, linear, cubic };
  enum class Mapping { half_pixel, pytorch, corners, symmetric, asymmetric, tensorflow, crop };
  enum class Rounding { half_down, half_up, down, up };
  enum class Policy { stretch, not_larger, not_smaller };

  std::vector<Stretching> stretchings(const Shape& shape, Reals scales, const Ints& sizes,
                                      const Reals& region) const {
    const Ints axes = axes_.empty() ? counting(0, shape.rank()) : axes_of(axes_, shape.rank());
    if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size())
      refuse("needs either scales or sizes, one for each of {} dims", axes.size());
    if (mapping_ == Mapping::crop && region.size() != 2 * axes.size())
      refuse("needs a roi of {} numbers", 2 * axes.size());
    for (size_t i = 0; i < sizes.size(); ++i)
      scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(shape[axes[i]]));
    const bool keeps_aspect = !sizes.empty() && policy_ != Policy::stretch;
    if (keeps_aspect)
      scales.assign(axes.size(),
                    policy_ == Policy::not_larger ? std::ranges::min(scales) : std::ranges::max(scales));
    std::vector<Stretching> dims;
    for (const int64_t size : shape) dims.push_back({size});
    for (size_t i = 0; i < axes.size(); ++i) {
      Stretching& s = dims[static_cast<size_t>(axes[i])];
      if (s.from == 0 && (sizes.empty() || sizes[i] == 0)) continue;
      s.scale = scales[i];
      if (!(s.scale > 0 && s.scale < 1 << 20)) refuse("a scale of {} is out of range", s.scale);
      // In f32, where 10 times 0.7 is 7.
      const float product = static_cast<float>(s.from) * static_cast<float>(s.scale);
      s.to = keeps_aspect    ? std::llround(static_cast<double>(s.from) * s.scale)
             : sizes.empty() ? static_cast<int64_t>(product)
                             : sizes[i];
      if (mapping_ == Mapping::crop) std::tie(s.start, s.end) = std::pair(region[i], region[axes.size() + i]);
      if (!(std::abs(s.start) + std::abs(s.end) < 1 << 20))
        refuse("a roi from {} to {} is out of range", s.start, s.end);
    }
    return dims;
  }

  /// Whether Spool's own kernel gives the same.
  bool is_bilinear(const std::vector<Stretching>& dims) const {
    const auto is_whole = [](const Stretching& s) {
      return s.to > 1 && static_cast<double>(s.to) / static_cast<double>(s.from) == s.scale;
    };
    return mode_ == Mode::linear && mapping_ <= Mapping::corners && !antialiases_ && dims.size() == 4 &&
           dims[0].scale == 1 && dims[1].scale == 1 && is_whole(dims[2]) && is_whole(dims[3]);
  }

  /// Where a place of the result lies in the input.
  template <class T>
  T source_of(int64_t place, const Stretching& s) const {
    const T at = static_cast<T>(place), from = static_cast<T>(s.from), to = static_cast<T>(s.to),
            scale = static_cast<T>(s.scale);
    const T half = 0.5, centred = (at + half) / scale - half;
    // ONNX's tests take the length before it is rounded down. PyTorch, whose files have whole_size, means it
    // after.
    const T length = has_whole_size_ ? to : from * scale;
    switch (mapping_) {
      case Mapping::half_pixel: return centred;
      case Mapping::pytorch: return s.to > 1 ? centred : 0;
      case Mapping::corners: return s.to > 1 ? at * (from - 1) / (length - 1) : 0;
      case Mapping::symmetric: return from / 2 * (1 - to / (from * scale)) + centred;
      case Mapping::asymmetric: return at / scale;
      case Mapping::tensorflow: return (at + half) / scale;
      default:
        return (static_cast<T>(s.start) +
                static_cast<T>(s.end - s.start) * (s.to > 1 ? at / (to - 1) : half)) *
               (from - 1);
    }
  }

  Tensor nearest(const Args& a, const Tensor& x, int64_t dim, const Stretching& s) const {
    const Rounding rounding = is_old_ && s.scale < 1 ? Rounding::up : rounding_;
    Ints places = counting(0, s.to);
    for (int64_t& place : places) {
      // In f32, as in other runtimes: the rounding decides which of two pixels is taken.
      const auto at = static_cast<double>(source_of<float>(place, s));
      const double rounded = rounding == Rounding::half_down ? std::ceil(at - 0.5)
                             : rounding == Rounding::half_up ? std::floor(at + 0.5)
                             : rounding == Rounding::down    ? std::floor(at)
                                                             : std::ceil(at);
      place = std::clamp<int64_t>(static_cast<int64_t>(rounded), 0, s.from - 1);
    }
    return gather(x, a.table(places), dim);
  }

  double weight_at(double d) const {
    if (mode_ == Mode::linear) return std::max(1 - d, 0.0);
    return d <= 1  ? ((cubic_a_ + 2) * d - (cubic_a_ + 3)) * d * d + 1
           : d < 2 ? (((d - 5) * d + 8) * d - 4) * cubic_a_
                   : 0;
  }

  Tensor weighted(const Args& a, const Tensor& x, int64_t dim, const Stretching& s) const {
    const double shrink = antialiases_ && s.to > 0 ? std::min(s.scale, 1.0) : 1;
    const auto radius = static_cast<int64_t>(std::ceil((mode_ == Mode::linear ? 1 : 2) / shrink));
    const auto count = static_cast<size_t>(s.to);
    Reals totals(count);
    Tensor y;
    for (int64_t tap = 1 - radius; tap <= radius; ++tap) {
      Ints places(count);
      Reals weights(count);
      for (size_t i = 0; i < count; ++i) {
        const auto at = source_of<double>(static_cast<int64_t>(i), s);
        const int64_t place = static_cast<int64_t>(std::floor(at)) + tap;
        places[i] = std::clamp<int64_t>(place, 0, s.from - 1);
        weights[i] = excludes_outside_ && places[i] != place
                         ? 0
                         : weight_at(std::abs(at - static_cast<double>(place)) * shrink);
        totals[i] += weights[i];
      }
      const Tensor term = gather(x, a.table(places), dim) * along(a.table(weights, x.dtype()), dim, x.dim());
      y = y.defined() ? y + term : term;
    }
    return antialiases_ || excludes_outside_ ? y / along(a.table(totals, x.dtype()), dim, x.dim()) : y;
  }

  Mode mode_;
  bool is_old_;
  Mapping mapping_ = Mapping::asymmetric;
  Rounding rounding_ = Rounding::down;
  Policy policy_ = Policy::stretch;
  Ints axes_;
  double cubic_a_ = -0.75;
  double outside_value_ = 0;
  bool excludes_outside_ = false;
  bool antialiases_ = false;
  bool has_whole_size_ = false;
};

Compute upsample_node(Setup& n) {
  return [resizer = Resizer(n, true), fixed = n.has_input(1) ? Reals() : n.get<Reals>("scales")](
             const Args& a) { return resizer.resized(a, a.has(1) ? a.reals(1) : fixed, {}, {}); };
}

Compute resize_node(Setup& n) {
  if (n.opset() < 11) return upsample_node(n);
  return [resizer = Resizer(n, false)](const Args& a) {
    return resizer.resized(a, a.reals(2), a.ints(3), a.reals(1));
  };
}

constexpr Operator resize_rows[] = {{"Resize", resize_node, {1, 4}}, {"Upsample", upsample_node, {1, 2}, 7}};

}  // namespace

Operators resize_operators() { return resize_rows; }

}  // namespace spool::detail::onnx
