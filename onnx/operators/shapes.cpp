#include <spool/ops/compare.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/tensor_impl.hpp"
#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

Tensor known_sizes(const int64_t* first, int64_t count) {
  return known_vector(first, static_cast<size_t>(std::max<int64_t>(count, 0)), DType::i64, DType::i64);
}

Compute shape_node(Setup& n) {
  return [start = n.integer("start", 0), end = n.integer("end", INT64_MAX)](const Args& a) {
    const Shape shape = a[0].shape();
    const auto within = [&](int64_t dim) {
      return std::clamp<int64_t>(dim < 0 ? dim + shape.rank() : dim, 0, shape.rank());
    };
    return known_sizes(shape.begin() + within(start), within(end) - within(start));
  };
}

Tensor element_count(const Args& a) { return constant(a[0].shape().numel(), DType::i64); }

Compute reshape_node(Setup& n) {
  return [allows_zero = n.flag("allowzero")](const Args& a) {
    const Tensor x = a[0];
    Shape shape = a.ints(1);
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      if (shape[dim] == 0 && !allows_zero) shape[dim] = x.size(axis_of(dim, x.dim()));
    }
    Ints given = shape;
    std::erase(given, -1);
    a.require_size(given);
    return reshape(x, shape);
  };
}

Compute flatten_node(Setup& n) {
  return [axis = n.integer("axis", 1)](const Args& a) {
    const Tensor x = a[0];
    const int64_t dim = axis == x.dim() ? axis : axis_of(axis, x.dim());
    return reshape(x, {size_between(x.shape(), 0, dim), size_between(x.shape(), dim, x.dim())});
  };
}

Compute squeeze_node(Setup& n) {
  n.require_one_of("axes", 1);
  return [fixed = n.ints("axes")](const Args& a) {
    Tensor x = a[0];
    Ints axes = axes_of(a.ints(1, fixed), x.dim());
    if (axes.empty()) return squeeze(x);
    std::ranges::sort(axes, std::greater());
    for (const int64_t dim : axes) {
      if (x.size(dim) != 1) refuse("axis {} of {} does not have size 1", dim, a[0].shape());
      x = squeeze(x, dim);
    }
    return x;
  };
}

Compute unsqueeze_node(Setup& n) {
  return [fixed = n.has_input(1) ? Ints() : n.get<Ints>("axes")](const Args& a) {
    Tensor x = a[0];
    const Shape given = a.ints(1, fixed);
    Ints axes = axes_of(given, x.dim() + given.rank());
    std::ranges::sort(axes);
    for (const int64_t dim : axes) x = unsqueeze(x, dim);
    return x;
  };
}

Compute transpose_node(Setup& n) {
  return [order = Shape(n.ints("perm"))](const Args& a) {
    const Tensor x = a[0];
    if (!order.empty()) return permute(x, order);
    const Ints dims = counting(0, x.dim());
    return permute(x, Ints(dims.rbegin(), dims.rend()));
  };
}

/// Both sides broadcast.
Tensor expanded(const Args& a) {
  const Tensor x = a[0];
  Shape shape = a.ints(1);
  while (shape.rank() < x.dim()) shape = shape.inserted(0, 1);
  for (int64_t back = 1; back <= x.dim(); ++back) {
    if (shape[shape.rank() - back] == 1) shape[shape.rank() - back] = x.size(-back);
  }
  a.require_size(shape);
  return expand(x, shape);
}

Tensor tiled(const Args& a) {
  const Tensor x = a[0];
  const Shape times = a.ints(1);
  if (times.rank() != x.dim()) refuse("needs {} repeats, got {}", x.dim(), times);
  a.require_size(times);
  a.require_size({times.numel(), x.numel()});
  return repeat(x, times);
}

Compute concat_node(Setup& n) {
  return [axis = n.get<int64_t>("axis")](const Args& a) {
    const std::vector<Tensor> parts = a.all();
    int64_t count = 0;
    for (const Tensor& part : parts) {
      if (part.dtype() != parts[0].dtype())
        refuse("dtypes differ: {} and {}", parts[0].dtype(), part.dtype());
      count += part.numel();
    }
    a.require_size({count});
    return parts.size() == 1 ? parts[0] : cat(parts, axis);
  };
}

Compute split_node(Setup& n) {
  n.require_one_of("split", 1);
  const auto count = static_cast<int64_t>(n.output_count());
  const bool may_be_uneven = n.has("num_outputs");
  if (n.integer("num_outputs", count) != count) refuse("num_outputs differs from its {} outputs", count);
  return [=, axis = n.integer("axis", 0), fixed = n.ints("split")](const Args& a) {
    const Tensor x = a[0];
    const int64_t dim = axis_of(axis, x.dim()), size = x.size(dim), each = (size + count - 1) / count;
    Ints sizes = a.ints(1, fixed);
    if (sizes.empty()) {
      sizes.assign(static_cast<size_t>(count), each);
      if (may_be_uneven) sizes.back() = size - each * (count - 1);
    }
    if (std::ssize(sizes) != count) refuse("has {} outputs, but {} sizes", count, sizes.size());
    for (const int64_t piece : sizes) a.require_size({piece});
    return split(x, sizes, dim);
  };
}

Tensor sliced_along(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  const int64_t size = x.size(dim);
  if (step == 0) refuse("a step is 0");
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  if (step > 0) return slice(x, dim, start, end, step);
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - 1);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, -1, size - 1);
  if (start <= end) return slice(x, dim, 0, 0);
  return flip(slice(x, dim, start - (start - end - 1) / step * step, start + 1, -step), dim);
}

Compute slice_node(Setup& n) {
  n.require_one_of("axes", 3);
  return [fixed_starts = n.has_input(1) ? Ints() : n.get<Ints>("starts"),
          fixed_ends = n.has_input(2) ? Ints() : n.get<Ints>("ends"),
          fixed_axes = n.ints("axes")](const Args& a) {
    Tensor x = a[0];
    const Ints starts = a.ints(1, fixed_starts), ends = a.ints(2, fixed_ends),
               steps = a.ints(4, Ints(starts.size(), 1));
    const Ints axes =
        axes_of(a.ints(3, fixed_axes.empty() ? counting(0, std::ssize(starts)) : fixed_axes), x.dim());
    if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
      refuse("starts, ends, axes and steps differ in length");
    for (size_t i = 0; i < axes.size(); ++i) x = sliced_along(x, axes[i], starts[i], ends[i], steps[i]);
    return x;
  };
}

/// `amounts` has the beginnings of all `axes`, and then their ends.
Tensor padded(const Args& a, const Tensor& x, const Ints& axes, const Ints& amounts,
              const PadOptions& options) {
  if (amounts.size() != 2 * axes.size()) refuse("needs {} pads, got {}", 2 * axes.size(), amounts.size());
  Shape shape = x.shape();
  Ints pairs;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = amounts[i], after = amounts[axes.size() + i];
    if (before == 0 && after == 0) continue;
    if (std::max(before, after) > INT32_MAX || std::min(before, after) < INT32_MIN)
      refuse("pads of {} and {} are past the limit of 2^31", before, after);
    const auto pair = static_cast<size_t>(2 * (x.dim() - 1 - axes[i]));
    pairs.resize(std::max(pairs.size(), pair + 2));
    pairs[pair] = before;
    pairs[pair + 1] = after;
    shape[axes[i]] += before + after;
  }
  a.require_size(shape);
  return pairs.empty() ? x : pad(x, pairs, options);
}

Compute pad_node(Setup& n) {
  n.require_one_of("value", 2);
  const auto mode = static_cast<PadMode>(n.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  return [mode, fixed = n.has_input(1) ? Ints() : n.get<Ints>("pads"),
          value = n.real("value", 0)](const Args& a) {
    const Tensor x = a[0];
    a.skip(2);
    const Number filler = mode != PadMode::constant ? 0 : a.has(2) && a[2].numel() > 0 ? a.number(2) : value;
    return padded(a, x, axes_of(a.ints(3, counting(0, x.dim())), x.dim()), a.ints(1, fixed), {mode, filler});
  };
}

Compute center_crop_pad_node(Setup& n) {
  return [fixed = n.ints("axes")](const Args& a) {
    const Tensor x = a[0];
    const Ints axes = fixed.empty() ? counting(0, x.dim()) : axes_of(fixed, x.dim()), sizes = a.ints(1);
    if (sizes.size() != axes.size()) refuse("needs {} sizes, got {}", axes.size(), sizes.size());
    a.require_size(sizes);
    Ints amounts(2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      amounts[i] = (sizes[i] - x.size(axes[i])) / 2;
      amounts[axes.size() + i] = sizes[i] - x.size(axes[i]) - amounts[i];
    }
    return padded(a, x, axes, amounts, {});
  };
}

int64_t block_size_of(Setup& n) {
  const int64_t size = n.get<int64_t>("blocksize");
  if (size < 1 || size > 1 << 10) refuse("blocksize = {}", size);
  return size;
}

Compute depth_to_space_node(Setup& n) {
  return [b = block_size_of(n), is_by_channel = n.choice("mode", {"DCR", "CRD"}) == 1](const Args& a) {
    const Tensor x = a[0];
    require_rank("the input", x, 4);
    if (is_by_channel) return pixel_shuffle(x, b);
    const int64_t batch = x.size(0), channels = x.size(1) / (b * b), height = x.size(2), width = x.size(3);
    return reshape(permute(reshape(x, {batch, b, b, channels, height, width}), {0, 3, 4, 1, 5, 2}),
                   {batch, channels, height * b, width * b});
  };
}

Compute space_to_depth_node(Setup& n) {
  return [b = block_size_of(n)](const Args& a) {
    const Tensor x = a[0];
    require_rank("the input", x, 4);
    const int64_t batch = x.size(0), channels = x.size(1), height = x.size(2) / b, width = x.size(3) / b;
    return reshape(permute(reshape(x, {batch, channels, height, b, width, b}), {0, 3, 5, 1, 2, 4}),
                   {batch, channels * b * b, height, width});
  };
}

Compute trilu_node(Setup& n) {
  return [is_upper = n.flag("upper", true)](const Args& a) {
    const int64_t diagonal =
        a.has(1) ? std::clamp<int64_t>(a.integer(1), -(int64_t{1} << 48), int64_t{1} << 48) : 0;
    return is_upper ? triu(a[0], diagonal) : tril(a[0], diagonal);
  };
}

constexpr Operator shape_rows[] = {{"CenterCropPad", center_crop_pad_node, {2}},
                                   {"Concat", concat_node, {1, any_number}},
                                   {"DepthToSpace", depth_to_space_node},
                                   {"Expand", plain<expanded>, {2}},
                                   {"Flatten", flatten_node},
                                   {"Pad", pad_node, {1, 4}},
                                   {"Reshape", reshape_node, {2}},
                                   {"Shape", shape_node, {}, 1, Kind::shape},
                                   {"Size", plain<element_count>, {}, 1, Kind::shape},
                                   {"Slice", slice_node, {1, 5}},
                                   {"SpaceToDepth", space_to_depth_node},
                                   {"Split", split_node, {1, 2, any_number}, 2},
                                   {"Squeeze", squeeze_node, {1, 2}},
                                   {"Tile", plain<tiled>, {2}, 6},
                                   {"Transpose", transpose_node},
                                   {"Trilu", trilu_node, {1, 2}},
                                   {"Unsqueeze", unsqueeze_node, {1, 2}}};

}  // namespace

Operators shape_operators() { return shape_rows; }

}  // namespace spool::detail::onnx
