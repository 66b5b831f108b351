// The writers of products, windows, norms, recurrences and losses.
#include <spool/core/from_memory.hpp>
#include <spool/ops/loss.hpp>

#include <cmath>
#include <numeric>

#include "core/internal/tensor_impl.hpp"
#include "onnx/export/draft.hpp"
#include "ops/internal/conv.hpp"
#include "ops/internal/loss.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/pool.hpp"
#include "ops/internal/recurrent.hpp"
#include "ops/internal/resample.hpp"

namespace spool::detail::onnx {
namespace {

Written write_product(const Usage& u) {
  const auto [turns_a, turns_b] = u.attrs.as<ProductAttrs>();
  const std::string b = u.draft.cast(u.in[1], u.types[1].dtype, u.out.dtype), bias = u.has(2) ? u.in[2] : "";
  if (u.out.rank() == 2) return u("Gemm", {u.in[0], b, bias}, {{"transA", turns_a}, {"transB", turns_b}});
  const auto turned = [&](const std::string& x, int64_t rank, int64_t turns) {
    return u.draft.swapped(x, rank, rank - 1 - turns, rank - 1);
  };
  const std::string y =
      u("MatMul", {turned(u.in[0], u.types[0].rank(), turns_a), turned(b, u.types[1].rank(), turns_b)});
  return u.has(2) ? u("Add", {y, bias}) : y;
}

Ints both_sides(Size2d size) { return {size.height, size.width}; }

Attributes window_attributes(const Windows& windows) {
  const auto [height, width] = windows.padding;
  return {{"kernel_shape", both_sides(windows.size)},
          {"strides", both_sides(windows.stride)},
          {"dilations", both_sides(windows.dilation)},
          {"pads", Ints{height, width, height, width}}};
}

/// How much of the padded image lies behind the last window. Negative if that hangs over.
Ints left_over(const Windows& windows, Size2d image, Size2d result) {
  const auto along = [&](int64_t Size2d::*side) {
    return image.*side + 2 * windows.padding.*side - (result.*side - 1) * windows.stride.*side -
           (windows.size.*side - 1) * windows.dilation.*side - 1;
  };
  return {along(&Size2d::height), along(&Size2d::width)};
}

Written write_conv(const Usage& u, bool transposed) {
  if (!u.attrs.is<ConvAttrs>()) return {};
  const auto& attrs = u.attrs.as<ConvAttrs>();
  const Windows windows{attrs.window, attrs.stride, attrs.padding, attrs.dilation};
  Attributes attributes = window_attributes(windows);
  attributes["group"] = attrs.groups;
  // The result's size tells the padding at the far end, which need not be that at the start.
  Ints& pads = std::get<Ints>(attributes["pads"]);
  Ints rest = left_over(windows, attrs.image, attrs.result);
  for (size_t side = 0; side < 2; ++side) {
    if (rest[side] >= 0 && rest[side] < both_sides(attrs.stride)[side]) continue;
    const int64_t taken = std::min(rest[side], pads[side + 2]);
    pads[side + 2] -= taken;
    rest[side] -= taken;
    if (rest[side] >= both_sides(attrs.stride)[side]) return {};
  }
  if (transposed) attributes["output_padding"] = rest;
  return u(transposed ? "ConvTranspose" : "Conv", u.in, attributes);
}

/// The matrix [from, to] whose columns average the windows of adaptive pooling.
std::string averaging_matrix(const Usage& u, int64_t from, int64_t to) {
  std::vector<double> shares(static_cast<size_t>(from * to));
  for (int64_t column = 0; column < to; ++column) {
    const int64_t first = column * from / to, end = ((column + 1) * from + to - 1) / to;
    for (int64_t row = first; row < end; ++row)
      shares[static_cast<size_t>(row * to + column)] = 1 / static_cast<double>(end - first);
  }
  return u.draft.store(tensor(shares, {from, to}).to(u.out.dtype));
}

Written write_pool(const Usage& u, bool averages) {
  const auto& [windows, image, result, averaging] = u.attrs.as<PoolAttrs>();
  if (averaging == Averaging::adaptive) {
    const std::string rows = u.draft.swapped(averaging_matrix(u, image.height, result.height), 2, 0, 1);
    return u("MatMul", {rows, u("MatMul", {u.in[0], averaging_matrix(u, image.width, result.width)})});
  }
  Attributes attributes = window_attributes(windows);
  const Ints rest = left_over(windows, image, result);
  if (averages) attributes["count_include_pad"] = int64_t{averaging == Averaging::with_padding};
  if (std::min(rest[0], rest[1]) >= 0) return u(averages ? "AveragePool" : "MaxPool", u.in, attributes);
  // Under ceil_mode, ONNX's tools disagree on a last window that would start in the padding. Less padding at
  // that end leaves none.
  attributes["ceil_mode"] = int64_t{1};
  for (size_t side = 0; side < 2; ++side) {
    int64_t& after = std::get<Ints>(attributes["pads"])[side + 2];
    if (rest[side] > after) return {};
    after -= std::max<int64_t>(rest[side], 0);
  }
  return u(averages ? "AveragePool" : "MaxPool", u.in, attributes);
}

/// The parts give the same values as Resize, and serve wherever its rules or its runtime's differ.
Written write_resample(const Usage& u) {
  const auto [dim, from, to, taps, step, origin, adjoint] = u.attrs.as<ResampleAttrs>();
  const bool by_sizes = step == static_cast<double>(from) / static_cast<double>(to);
  const bool by_corners = taps > 1 && origin == 0 && step != 1 && to > 1;
  const bool fits = taps == 1 ? by_sizes && to % from == 0 && to / from <= 8 : by_sizes || by_corners;
  if (!fits || adjoint != 0 || u.out.rank() != 4 || u.out.dtype != DType::f32) return {};
  const char* coordinates = taps == 1 ? "asymmetric" : by_corners ? "align_corners" : "half_pixel";
  return u("Resize", {u.in[0], "", "", u.draft.ints(u.out.shape)},
           {{"mode", std::string(taps == 1   ? "nearest"
                                 : taps == 2 ? "linear"
                                             : "cubic")},
            {"nearest_mode", std::string("floor")},
            {"coordinate_transformation_mode", std::string(coordinates)}});
}

/// A norm in plain operators: its result, mean and variance, the last two with the reduced dims kept.
Names normalized_over(const Usage& u, const Ints& axes, bool centered, double eps) {
  const std::string mean = centered ? u("ReduceMean", {u.in[0], u.draft.ints(axes)}) : "";
  const std::string x = centered ? u("Sub", {u.in[0], mean}) : u.in[0];
  const std::string variance = u("ReduceMean", {u("Mul", {x, x}), u.draft.ints(axes)});
  return {u("Div", {x, u("Sqrt", {u("Add", {variance, u.number(eps)})})}), mean, variance};
}

std::string input_or_filled(const Usage& u, size_t i, const Shape& shape, int64_t value) {
  return u.has(i) ? u.in[i] : u.draft.filled(shape, constant(value, u.out.dtype));
}

Written write_layer_norm(const Usage& u) {
  const auto [dims, centered, eps] = u.attrs.as<LayerNormAttrs>();
  if (centered != 0 && u.out.dtype == DType::f32) {
    const Ints row(u.out.shape.end() - dims, u.out.shape.end());
    return u("LayerNormalization", {u.in[0], input_or_filled(u, 1, row, 1), u.in[2]},
             {{"axis", -dims}, {"epsilon", eps}});
  }
  Ints axes(static_cast<size_t>(dims));
  std::iota(axes.begin(), axes.end(), -dims);
  std::string y = normalized_over(u, axes, centered != 0, eps)[0];
  if (u.has(1)) y = u("Mul", {y, u.in[1]});
  return u.has(2) ? u("Add", {y, u.in[2]}) : y;
}

Written write_batch_norm(const Usage& u) {
  const double eps = u.attrs.as<BatchNormAttrs>().eps;
  Shape channels{u.out.shape[1]};
  const std::string weight = input_or_filled(u, 1, channels, 1), bias = input_or_filled(u, 2, channels, 0);
  if (u.has(3)) return u("BatchNormalization", {u.in[0], weight, bias, u.in[3], u.in[4]}, {{"epsilon", eps}});
  Ints axes{0};
  for (int64_t dim = 2; dim < u.out.rank(); ++dim) axes.push_back(dim), channels.push_back(1);
  const Names parts = normalized_over(u, axes, true, eps);
  const std::string scaled = u("Mul", {parts[0], u.draft.reshaped(weight, channels)});
  return Names{u("Add", {scaled, u.draft.reshaped(bias, channels)}),
               u.draft.reshaped(parts[1], {channels[0]}), u.draft.reshaped(parts[2], {channels[0]})};
}

/// The weights keep Spool's layout and names; nodes put their gates in ONNX's order.
Written write_recurrence(const Usage& u) {
  const auto& attrs = u.attrs.as<RecurrentAttrs>();
  if (u.has(7) || u.out.dtype != DType::f32 || u.types[0].numel == 0) return {};
  const bool is_lstm = attrs.cell == Cell::lstm, is_gru = attrs.cell == Cell::gru;
  const int64_t hidden = u.types[2].shape[1], gates = gates_of(attrs.cell);
  const Ints order = is_lstm ? Ints{0, 3, 1, 2} : is_gru ? Ints{1, 0, 2} : Ints{0};
  const auto reordered = [&](const std::string& x, const Shape& shape) {
    return u.draft.reshaped(u("Gather", {u.draft.reshaped(x, {gates, -1}), u.draft.ints(order)}), shape);
  };
  const auto bias = [&](size_t i) { return reordered(input_or_filled(u, i, {gates * hidden}, 0), {1, -1}); };
  const auto state = [&](size_t i) { return u.has(i) ? u("Unsqueeze", {u.in[i], u.draft.ints({0})}) : ""; };
  Attributes attributes{{"hidden_size", hidden}};
  if (attrs.reverse != 0) attributes["direction"] = std::string("reverse");
  if (is_gru) attributes["linear_before_reset"] = int64_t{1};
  if (attrs.cell == Cell::relu) attributes["activations"] = Names{"Relu"};
  const Names inputs{u.draft.swapped(u.in[0], 3, 0, attrs.time_dim),
                     reordered(u.in[1], u.types[1].shape.inserted(0, 1)),
                     reordered(u.in[2], u.types[2].shape.inserted(0, 1)),
                     u("Concat", {bias(3), bias(4)}, {{"axis", int64_t{1}}}),
                     "",
                     state(5),
                     state(6)};
  Names results = u.draft.add_with(is_lstm ? 3 : 2,
                                   is_lstm  ? "LSTM"
                                   : is_gru ? "GRU"
                                            : "RNN",
                                   inputs, attributes);
  for (size_t i = 0; i < results.size(); ++i) results[i] = u("Squeeze", {results[i], u.draft.ints({i == 0})});
  results[0] = u.draft.swapped(results[0], 3, 0, attrs.time_dim);
  results.insert(results.begin() + 1, "");  // What the steps keep for a backward pass.
  return results;
}

Written write_label_loss(const Usage& u, const char* op) {
  const auto& attrs = u.attrs.as<LabelLossAttrs>();
  if (attrs.smoothing != 0) return {};
  const auto reduction = static_cast<Reduction>(attrs.reduction);
  const int64_t rows = u.types[1].numel;
  if (rows == 0)
    return u.draft.filled(u.out.shape, constant(reduction == Reduction::mean ? NAN : 0, u.out.dtype));
  const Names inputs{u.draft.reshaped(u.in[0], {rows, u.types[0].shape.back()}),
                     u.draft.reshaped(u.draft.cast(u.in[1], u.types[1].dtype, DType::i64), {rows}),
                     u.has(2) ? u.in[2] : ""};
  const std::string name = reduction == Reduction::mean  ? "mean"
                           : reduction == Reduction::sum ? "sum"
                                                         : "none";
  return u.draft.reshaped(u(op, inputs, {{"ignore_index", attrs.ignore_index}, {"reduction", name}}),
                          u.out.shape);
}

}  // namespace

Writers layer_writers() {
  using U = const Usage&;
  return {{"matmul", write_product},
          {half_product_op.name, write_product},
          {"conv2d", [](U u) { return write_conv(u, false); }},
          {"conv_transpose2d", [](U u) { return write_conv(u, true); }},
          {"max_pool2d", [](U u) { return write_pool(u, false); }},
          {"avg_pool2d", [](U u) { return write_pool(u, true); }},
          {"interpolate", write_resample},
          {"layer_norm", write_layer_norm},
          {"batch_norm", write_batch_norm},
          {"lstm", write_recurrence},
          {"gru", write_recurrence},
          {"rnn", write_recurrence},
          {"cross_entropy", [](U u) { return write_label_loss(u, "SoftmaxCrossEntropyLoss"); }},
          {"nll_loss", [](U u) { return write_label_loss(u, "NegativeLogLikelihoodLoss"); }}};
}

}  // namespace spool::detail::onnx
