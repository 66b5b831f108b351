#include "onnx/operators/windows.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/conv.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

namespace spool::detail::onnx {
namespace {

constexpr int64_t Size2d::*both_sides[] = {&Size2d::height, &Size2d::width};

Ints window_numbers(Setup& n, const char* name, int64_t least, size_t for_each_dim = 1) {
  Ints numbers = n.ints(name);
  if (numbers.size() > 2 * for_each_dim) refuse("windows of more than two dims");
  for (const int64_t number : numbers) {
    if (number < least || number > 1 << 20) refuse("{} holds {}", name, number);
  }
  return numbers;
}

/// `numbers` has one for each spatial dim of `x`, or none.
Size2d as_size(const char* what, std::span<const int64_t> numbers, const Tensor& x, int64_t absent) {
  if (numbers.empty()) return absent;
  if (std::ssize(numbers) != x.dim() - 2) refuse("its {} do not fit an input of shape {}", what, x.shape());
  return {numbers.size() == 2 ? numbers[0] : absent, numbers.back()};
}

Size2d plane_of(const Tensor& x) { return {x.dim() == 4 ? x.size(2) : 1, x.size(-1)}; }
Tensor as_image(const Tensor& x) { return x.dim() == 3 ? unsqueeze(x, 2) : x; }
Tensor with_rank_of(const Tensor& x, const Tensor& image) { return x.dim() == 3 ? squeeze(image, 2) : image; }
int64_t reach_of(const Sliding& w, int64_t Size2d::*side) {
  return (w.size.*side - 1) * w.dilation.*side + 1;
}

Tensor framed(const Args& a, const Tensor& image, Size2d before, Size2d after, double value = 0) {
  if (before == 0 && after == 0) return image;
  a.require_size({image.size(0), image.size(1), image.size(2) + before.height + after.height,
                  image.size(3) + before.width + after.width});
  return pad(image, {before.width, after.width, before.height, after.height}, {.value = value});
}

Compute conv_node(Setup& n) {
  return [convolve = convolution(n)](const Args& a) { return convolve(a, a[0], a[1], a[2]); };
}

Compute conv_transpose_node(Setup& n) {
  return [settings = WindowSettings(n), groups = n.integer("group", 1),
          extras = window_numbers(n, "output_padding", 0), sizes = n.ints("output_shape")](const Args& a) {
    const Tensor x = a[0], weight = a[1], bias = a[2];
    Sliding w = settings.resolve(x, weight);
    a.require_size(sizes);
    const Size2d extra = as_size("output paddings", extras, x, 0), plane = plane_of(x);
    const Size2d asked =
        as_size("output sizes", std::span(sizes).subspan(std::ssize(sizes) == x.dim() ? 2 : 0), x, 1);
    Size2d whole = 0;
    bool is_plain = true;
    for (const auto side : both_sides) {
      whole.*side = (plane.*side - 1) * w.stride.*side + reach_of(w, side) + extra.*side;
      if (!sizes.empty() || settings.pads_to_same()) {
        const int64_t total = whole.*side - (sizes.empty() ? plane.*side * w.stride.*side : asked.*side);
        w.before.*side = settings.before_of(std::max<int64_t>(total, 0));
        w.after.*side = total - w.before.*side;
      }
      is_plain &= w.before.*side == w.after.*side && extra.*side < w.stride.*side;
    }
    a.require_size({x.size(0), weight.size(1), groups, whole.height, whole.width});
    if (is_plain)
      return with_rank_of(x, conv_transpose2d(as_image(x), as_image(weight), bias,
                                              {w.stride, w.before, extra, groups, w.dilation}));
    const Tensor all =
        conv_transpose2d(as_image(x), as_image(weight), {}, {w.stride, 0, 0, groups, w.dilation});
    const Tensor y = framed(a, framed(a, all, 0, extra), {-w.before.height, -w.before.width},
                            {-w.after.height, -w.after.width});
    require_shape("the bias", bias, {y.size(1)});
    return with_rank_of(x, bias.defined() ? y + along(bias, 1, 4) : y);
  };
}

/// A pooling of one input.
struct Pooling : Sliding {
  Pooling(const WindowSettings& settings, const Tensor& x, bool rounds_up)
      : Sliding(settings.resolve(x)), is_ceiled(rounds_up) {
    for (const auto side : both_sides) {
      const int64_t start = plane_of(x).*side + before.*side,
                    room = start + after.*side - reach_of(*this, side);
      const int64_t step = stride.*side, spare = room + (is_ceiled ? step - 1 : 0);
      if (spare < 0)
        refuse("a window of {} does not fit an input of shape {}", reach_of(*this, side), x.shape());
      // No window is added that would start in the padding.
      count.*side = spare / step + (is_ceiled && spare / step * step >= start ? 0 : 1);
      covered.*side = (count.*side - 1) * step + reach_of(*this, side) - start;
      is_plain &= before.*side == after.*side && 2 * before.*side <= size.*side;
    }
  }

  Tensor sums(const Args& a, const Tensor& image, Size2d first, Size2d last) const {
    const Tensor x = framed(a, image, first, last);
    a.require_size({size.height, size.width});
    if (dilation == 1) return avg_pool2d(x, size, {.stride = stride}) * (size.height * size.width);
    const Tensor weight = ones({x.size(1), 1, size.height, size.width}, x.dtype(), x.device());
    return conv2d(x, weight, {}, {stride, 0, dilation, x.size(1)});
  }

  /// For each window and each of its taps, the place in the plane; the plane's size stands for padding.
  Ints taps(const Args& a, Size2d plane) const {
    a.require_size({count.height, count.width, size.height, size.width});
    Ints places;
    for (int64_t window = 0; window < count.height * count.width; ++window) {
      for (int64_t tap = 0; tap < size.height * size.width; ++tap) {
        const int64_t row =
            window / count.width * stride.height + tap / size.width * dilation.height - before.height;
        const int64_t column =
            window % count.width * stride.width + tap % size.width * dilation.width - before.width;
        const bool is_inside = row >= 0 && row < plane.height && column >= 0 && column < plane.width;
        places.push_back(is_inside ? row * plane.width + column : plane.height * plane.width);
      }
    }
    return places;
  }

  bool is_ceiled;
  bool is_plain = true;  ///< Spool's own poolings take this padding.
  Size2d count = 0;
  Size2d covered = 0;  ///< How far the windows reach past the input's end.
};

WindowSettings pool_settings(Setup& n) {
  if (n.get<Ints>("kernel_shape").empty()) refuse("an empty kernel_shape");
  return WindowSettings(n);
}

/// The places of the maxima in the flattened input.
Tensor maximum_places(const Args& a, const Tensor& image, const Pooling& w, bool is_by_column) {
  const Size2d plane = plane_of(image);
  const int64_t planes = image.size(0) * image.size(1), area = plane.height * plane.width;
  const Tensor taps = reshape(a.table(w.taps(a, plane)), {1, w.count.height * w.count.width, -1});
  const Tensor values =
      gather(pad(reshape(image.detach(), {planes, area}), {0, 1}, {.value = -HUGE_VAL}), taps[0], 1);
  Tensor places = take_along_dim(taps, max(values, 2, true).indices, 2);
  if (is_by_column)
    places = remainder(places, plane.width) * plane.height + floor_divide(places, plane.width);
  places = places + along(a.table(counting(0, planes)), 0, 3) * area;
  return reshape(places, {image.size(0), image.size(1), w.count.height, w.count.width});
}

Compute max_pool_node(Setup& n) {
  return [settings = pool_settings(n), rounds_up = n.flag("ceil_mode"),
          is_by_column = n.flag("storage_order"), gives_places = n.wants(1)](const Args& a) -> Outputs {
    const Tensor x = a[0];
    const Pooling w(settings, x, rounds_up);
    const Tensor image = as_image(size_of(x.dtype()) == 1 ? x.to(DType::f32) : x);
    const Tensor maxima = w.is_plain ? max_pool2d(image, w.size, {w.stride, w.before, w.dilation, rounds_up})
                                     : max_pool2d(framed(a, image, w.before, w.covered, -HUGE_VAL), w.size,
                                                  {w.stride, 0, w.dilation});
    const Tensor y = with_rank_of(x, maxima).to(x.dtype());
    if (!gives_places) return y;
    return {y, with_rank_of(x, maximum_places(a, image, w, is_by_column))};
  };
}

Compute average_pool_node(Setup& n) {
  return [settings = pool_settings(n), rounds_up = n.flag("ceil_mode"),
          counts_padding = n.flag("count_include_pad")](const Args& a) {
    const Tensor x = a[0];
    const Pooling w(settings, x, rounds_up);
    const Tensor image = as_image(x);
    if (w.is_plain && w.dilation == 1)
      return with_rank_of(x, avg_pool2d(image, w.size, {w.stride, w.before, rounds_up, counts_padding}));
    const Tensor inside = ones({1, 1, image.size(2), image.size(3)}, x.dtype(), x.device());
    const Tensor counts = counts_padding
                              ? w.sums(a, framed(a, inside, w.before, w.after, 1), 0,
                                       {w.covered.height - w.after.height, w.covered.width - w.after.width})
                              : w.sums(a, inside, w.before, w.covered);
    return with_rank_of(x, w.sums(a, image, w.before, w.covered) / counts);
  };
}

Compute lp_pool_node(Setup& n) {
  return [settings = pool_settings(n), rounds_up = n.flag("ceil_mode"),
          p = static_cast<double>(n.integer("p", 2))](const Args& a) {
    const Tensor x = a[0];
    const Pooling w(settings, x, rounds_up);
    return with_rank_of(x, pow(w.sums(a, pow(abs(as_image(x)), p), w.before, w.covered), 1 / p));
  };
}

Compute max_unpool_node(Setup& n) {
  return [settings = pool_settings(n)](const Args& a) {
    const Tensor x = a[0];
    const Sliding w = settings.resolve(x);
    const auto grown = [&](int64_t Size2d::*side) {
      return (plane_of(x).*side - 1) * w.stride.*side + reach_of(w, side) - w.before.*side - w.after.*side;
    };
    const Shape shape =
        x.shape().replaced(2, grown(&Size2d::height)).replaced(x.dim() - 1, grown(&Size2d::width));
    // Runtimes disagree on what the indices then mean.
    if (Shape(a.ints(2, shape)) != shape) refuse("an output_shape other than {} is not supported", shape);
    a.require_size(shape);
    require_shape("the indices", a[1], x.shape());
    return reshape(scatter(zeros({shape.numel()}, x.dtype(), x.device()), 0, flatten(a[1]), flatten(x)),
                   shape);
  };
}

Compute col2im_node(Setup& n) {
  return [given = WindowSettings(n)](const Args& a) {
    const Tensor columns = a[0];
    const Ints plane = a.ints(1), block = a.ints(2);
    require_rank("the input", columns, 3);
    if (plane.size() != 2 || block.size() != 2 || std::ranges::min(block) < 1)
      refuse("takes images and blocks of two dims, got {} and {}", Shape(plane), Shape(block));
    a.require_size(block);
    const int64_t batch = columns.size(0), channels = columns.size(1) / (block[0] * block[1]);
    a.require_size({batch, channels, plane[0], plane[1]});
    const Tensor image = zeros({batch, channels, plane[0], plane[1]}, columns.dtype(), columns.device());
    const Pooling w(given.with_sizes(block), image, false);
    const int64_t windows = w.count.height * w.count.width, taps = block[0] * block[1];
    require_shape("the input", columns, {batch, channels * taps, windows});
    const Tensor values = flatten(transpose(reshape(columns, {batch, channels, taps, windows}), 2, 3), 2);
    const Tensor places = expand(a.table(w.taps(a, plane_of(image))), values.shape());
    const Tensor sums = scatter_reduce(pad(flatten(image, 2), {0, 1}), 2, places, values, Reduce::sum);
    return reshape(slice(sums, 2, 0, -1), image.shape());
  };
}

constexpr Operator window_rows[] = {{"AveragePool", average_pool_node},
                                    {"Col2Im", col2im_node, {3}},
                                    {"Conv", conv_node, {2, 3}},
                                    {"ConvTranspose", conv_transpose_node, {2, 3}},
                                    {"LpPool", lp_pool_node},
                                    {"MaxPool", max_pool_node, {1, 1, 2}},
                                    {"MaxUnpool", max_unpool_node, {2, 3}}};

}  // namespace

WindowSettings::WindowSettings(Setup& n)
    : sizes_(window_numbers(n, "kernel_shape", 1)),
      strides_(window_numbers(n, "strides", 1)),
      dilations_(window_numbers(n, "dilations", 1)),
      pads_(window_numbers(n, "pads", 0, 2)),
      padding_(static_cast<Padding>(n.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))) {
  if (padding_ != Padding::given && std::ranges::any_of(pads_, [](int64_t amount) { return amount != 0; }))
    refuse("both pads and auto_pad");
}

Sliding WindowSettings::resolve(const Tensor& x, const Tensor& weight) const {
  if (x.dim() != 3 && x.dim() != 4) refuse("takes one or two spatial dims, got shape {}", x.shape());
  if (pads_.size() == 1 || pads_.size() == 3) refuse("needs pairs of pads, got {}", pads_.size());
  const std::span pads(pads_);
  Sliding w{as_size("kernel sizes", sizes_, x, 1), as_size("strides", strides_, x, 1),
            as_size("dilations", dilations_, x, 1), as_size("pads", pads.first(pads.size() / 2), x, 0),
            as_size("pads", pads.last(pads.size() / 2), x, 0)};
  if (weight.defined()) {
    require_rank("the weight", weight, x.dim());
    if (!sizes_.empty() && w.size != plane_of(weight))
      refuse("kernel_shape differs from the weight's {}", weight.shape());
    w.size = plane_of(weight);
  }
  for (const auto side : both_sides) {
    if (!pads_to_same()) break;
    const int64_t size = plane_of(x).*side, step = w.stride.*side;
    const int64_t total = std::max<int64_t>((size - 1) / step * step + reach_of(w, side) - size, 0);
    w.before.*side = before_of(total);
    w.after.*side = total - w.before.*side;
  }
  return w;
}

std::function<Tensor(const Args&, const Tensor&, const Tensor&, const Tensor&)> convolution(Setup& n) {
  return [settings = WindowSettings(n), groups = n.integer("group", 1)](
             const Args& a, const Tensor& x, const Tensor& weight, const Tensor& bias) {
    const Sliding w = settings.resolve(x, weight);
    const bool is_even = w.before == w.after;
    const auto windows = [&](int64_t Size2d::*side) {
      return (plane_of(x).*side + w.before.*side + w.after.*side) / w.stride.*side;
    };
    if (w.before != 0)
      a.require_size({x.size(0), weight.size(0), windows(&Size2d::height), windows(&Size2d::width)});
    const Tensor image = is_even ? as_image(x) : framed(a, as_image(x), w.before, w.after);
    return with_rank_of(
        x, conv2d(image, as_image(weight), bias, {w.stride, is_even ? w.before : 0, w.dilation, groups}));
  };
}

Operators window_operators() { return window_rows; }

}  // namespace spool::detail::onnx
