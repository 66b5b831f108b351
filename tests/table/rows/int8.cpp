// The int8 products and pooling. Scales are powers of two, so the references are exact.
#include <spool/ops/create.hpp>
#include <spool/ops/int8.hpp>

#include <algorithm>
#include <cmath>

#include "core/internal/apply.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/quantize.hpp"
#include "tests/support/references/conv_reference.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

constexpr Quantization codes_in{.scale = 0.0625, .zero_point = -5};
constexpr Quantization codes_out{.scale = 0.25, .zero_point = 7, .min = -120, .max = 100};

Input any_codes(const Shape& shape) { return integers(shape, -128, 128, DType::i8); }

/// Codes, weight codes, then for each channel a scale, a bias and a slope.
std::vector<Input> int8_case(const Shape& x, const Shape& weight) {
  const auto cycle = [&](const std::vector<double>& values) {
    std::vector<double> all;
    for (size_t i = 0; i < static_cast<size_t>(weight[0]); ++i) all.push_back(values[i % values.size()]);
    return given({weight[0]}, all, DType::f32);
  };
  return {any_codes(x), any_codes(weight), cycle({1.0 / 256, 1.0 / 512, 1.0 / 128}),
          cycle({0.5, -1.25, 3, 0}), cycle({0.25, -0.5})};
}

/// `inner` results in a row belong to one channel.
Array int8_results(Array sums, const Arrays& in, int64_t inner, bool as_codes) {
  for (int64_t i = 0; i < sums.shape.numel(); ++i) {
    const int64_t channel = i / inner % in[1].shape[0];
    double y = sums[i] * codes_in.scale * in[2][channel] + in[3][channel];
    if (as_codes) {
      y = std::min(y > 0 ? y : y * in[4][channel], 20.0);
      y = std::clamp(std::nearbyint(y / codes_out.scale) + 7, -120.0, 100.0);
    }
    sums[i] = y;
  }
  return sums;
}

Row int8_row(const std::string& name, const std::vector<std::vector<Input>>& cases) {
  Row row{name, cases, {}, {}};
  row.differentiable = row.all_floats = false;
  return row;
}

Row int8_linear_row(bool as_codes) {
  Row row = int8_row(as_codes ? "linear of int8, to codes" : "linear of int8",
                     {int8_case({3, 7}, {5, 7}), int8_case({67}, {3, 67}), int8_case({2, 3, 5}, {19, 5}),
                      int8_case({0, 4}, {3, 4})});
  row.call = [=](const Tensors& t) {
    const QTensor x(t[0], codes_in);
    return as_codes ? linear(x, {t[1], t[2]}, t[3], {.high = 20, .slopes = t[4]}, codes_out).codes()
                    : linear(x, {t[1], t[2]}, t[3]);
  };
  row.reference = [=](const Arrays& in) {
    const int64_t outputs = in[1].shape[0];
    const int64_t depth = in[1].shape[1];
    Shape shape = in[0].shape;
    shape[shape.rank() - 1] = outputs;
    Array sums(shape);
    for (int64_t i = 0; i < shape.numel(); ++i) {
      for (int64_t k = 0; k < depth; ++k)
        sums[i] += (in[0][i / outputs * depth + k] + 5) * in[1][i % outputs * depth + k];
    }
    return int8_results(sums, in, 1, as_codes);
  };
  row.refusals = {{int8_case({3, 6}, {5, 7}), "needs 7 input features, got [3, 6]"},
                  {int8_case({3, 7}, {5, 7, 1}), "a weight with 2 dims"}};
  return row;
}

Row int8_conv_row(const std::string& name, const Conv2dOptions& options, bool as_codes,
                  const std::vector<std::vector<Input>>& cases) {
  Row row = int8_row(name, cases);
  row.call = [=](const Tensors& t) {
    const QTensor x(t[0], codes_in);
    const FusedActivation activation{.high = 20, .slopes = t[4]};
    if (t[1].dim() == 3) {
      const Conv1dOptions line{options.stride.width, options.padding.width};
      return conv1d(x, {t[1], t[2]}, t[3], line, activation, codes_out).codes();
    }
    return as_codes ? conv2d(x, {t[1], t[2]}, t[3], options, activation, codes_out).codes()
                    : conv2d(x, {t[1], t[2]}, t[3], options);
  };
  row.reference = [=](const Arrays& in) {
    const auto planar = [](const Shape& s) { return s.rank() == 3 ? Shape{s[0], s[1], 1, s[2]} : s; };
    const Shape image = planar(in[0].shape);
    const Shape weight = planar(in[1].shape);
    const Shape result = conv_result_shape(image, weight, options);
    Array sums(in[0].shape.rank() == 3 ? result.erased(2) : result);
    for_each_conv_product(image, weight, result, options,
                          [&](int64_t x, int64_t w, int64_t r) { sums[r] += (in[0][x] + 5) * in[1][w]; });
    return int8_results(sums, in, result[2] * result[3], as_codes);
  };
  row.refusals = {{int8_case({1, 7, 5, 5}, {2, 3, 3, 3}), "input channels, got 7"}};
  return row;
}

std::vector<Row> int8_product_rows() {
  Row pool = int8_row("max_pool2d of int8", {{any_codes({2, 3, 7, 9})}, {any_codes({0, 1, 3, 3})}});
  pool.call = [](const Tensors& t) {
    return max_pool2d(QTensor(t[0], codes_in), 3, {.stride = 2, .padding = 1}).codes();
  };
  pool.reference = [](const Arrays& in) {
    const Shape& s = in[0].shape;
    return generate({s[0], s[1], (s[2] + 1) / 2, (s[3] + 1) / 2}, [&](const Index& at) {
      double largest = -128;
      for (int64_t y = std::max<int64_t>(2 * at[2] - 1, 0); y < std::min(2 * at[2] + 2, s[2]); ++y) {
        for (int64_t x = std::max<int64_t>(2 * at[3] - 1, 0); x < std::min(2 * at[3] + 2, s[3]); ++x) {
          largest = std::max(largest, in[0].at({at[0], at[1], y, x}));
        }
      }
      return largest;
    });
  };

  Row by_tensor = int8_row("quantize by a tensor", {{reals({5, 13}, -40, 40)}, {reals({0})}});
  by_tensor.call = [](const Tensors& t) {
    return detail::apply_op(detail::quantize_by_op,
                            {t[0], detail::quantization_operand("quantize", codes_out).to(t[0].device())});
  };
  by_tensor.reference = [](const Arrays& in) {
    return map_elements(in, [](const std::vector<double>& x) {
      return std::clamp(std::nearbyint(x[0] * 4) + 7, -120.0, 100.0);
    });
  };

  return {int8_linear_row(false),
          int8_linear_row(true),
          int8_conv_row("conv2d of int8", {.padding = 1}, false,
                        {int8_case({2, 3, 5, 7}, {5, 3, 3, 3}), int8_case({0, 1, 3, 3}, {2, 1, 2, 2})}),
          int8_conv_row("conv2d of int8, strided groups to codes",
                        {.stride = {2, 3}, .padding = {2, 1}, .dilation = {1, 2}, .groups = 2}, true,
                        {int8_case({2, 10, 5, 7}, {6, 5, 3, 2})}),
          int8_conv_row("conv1d of int8, to codes", {.stride = {1, 2}, .padding = {0, 3}}, true,
                        {int8_case({2, 3, 37}, {4, 3, 5})}),
          pool,
          by_tensor};
}

const Rows int8_products(int8_product_rows);

// The ops that use integers alone. As in a model, only the codes are inputs.

/// A constant that repeats `values`.
Tensor cycled(const Tensor& like, const Shape& shape, const std::vector<int32_t>& values,
              DType dtype = DType::i32) {
  std::vector<int32_t> all(static_cast<size_t>(shape.numel()));
  for (size_t i = 0; i < all.size(); ++i) all[i] = values[i % values.size()];
  return tensor(all, shape).to(dtype).to(like.device());
}

double rescaled_exactly(double sum, double multiplier) { return std::floor(sum * multiplier / 0x1p32 + 0.5); }

/// A weight with two dims makes a linear layer. `more` rows and columns of zeros follow the image.
Row fixed_product_row(const std::string& name, const Shape& image, const Shape& weight, bool leaks,
                      const Conv2dOptions& options = {}, int64_t more = 0) {
  const std::vector<int32_t> codes{3, -127, 90, 0, 127, -45, -8, 61, 17, -99, 28};
  const std::vector<int32_t> multipliers{1 << 24, 9'876'543, 23'456'789}, bias{700, -4321, 0, 12345},
      negative{1 << 22, -3'000'001};
  const bool is_conv = weight.rank() == 4;
  const auto planar = [&](const Shape& s) {
    return is_conv ? s : Shape{s.numel() / s.back(), s.back(), 1, 1};
  };
  const Shape x = planar(image), w = planar(weight);
  const Shape y = conv_result_shape({x[0], x[1], x[2] + more, x[3] + more}, w, options);
  Row row = int8_row(name, {{any_codes(image)}});
  row.call = [=](const Tensors& t) {
    const Tensors operands{t[0],
                           cycled(t[0], {4}, {-5, 7, -120, 100}),
                           cycled(t[0], weight, codes, DType::i8),
                           cycled(t[0], {w[0]}, multipliers),
                           cycled(t[0], {w[0]}, bias),
                           leaks ? cycled(t[0], {w[0]}, negative) : Tensor()};
    if (!is_conv) return detail::apply_op(detail::fixed_linear_op, operands);
    return detail::apply_op(detail::fixed_conv_op, operands,
                            detail::ConvAttrs{options.stride,
                                              options.padding,
                                              options.dilation,
                                              options.groups,
                                              {x[2], x[3]},
                                              {w[2], w[3]},
                                              {y[2], y[3]}});
  };
  row.reference = [=](const Arrays& in) {
    const auto at = [](const std::vector<int32_t>& values, int64_t i) {
      return values[static_cast<size_t>(i) % values.size()];
    };
    Array sums(is_conv ? y : image.replaced(image.rank() - 1, w[0]));
    for_each_conv_product(x, w, y, options,
                          [&](int64_t i, int64_t k, int64_t r) { sums[r] += (in[0][i] + 5) * at(codes, k); });
    for (int64_t i = 0; i < y.numel(); ++i) {
      const int64_t channel = i / (y[2] * y[3]) % y[1];
      const double sum = sums[i] + at(bias, channel);
      sums[i] = std::clamp(7 + rescaled_exactly(sum, at(leaks && sum < 0 ? negative : multipliers, channel)),
                           -120.0, 100.0);
    }
    return sums;
  };
  return row;
}

Row int8_average_row(const std::string& name, const detail::PoolAttrs& pool) {
  constexpr int32_t multiplier = 77'777'777;
  Row row = int8_row(name, {{any_codes({2, 5, pool.image.height, pool.image.width})}});
  row.call = [=](const Tensors& t) {
    return detail::apply_op(detail::int8_avg_pool_op, {t[0], cycled(t[0], {3}, {-5, 7, multiplier})}, pool);
  };
  row.reference = [=](const Arrays& in) {
    const auto window = [&](int64_t Size2d::*side, int64_t i) {
      const int64_t size = pool.image.*side, count = pool.result.*side, padding = pool.windows.padding.*side;
      if (pool.averaging == detail::Averaging::adaptive)
        return std::pair(i * size / count, ((i + 1) * size + count - 1) / count);
      const int64_t first = i * pool.windows.stride.*side - padding;
      return std::pair(first, std::min(first + pool.windows.size.*side, size + padding));
    };
    return generate({2, 5, pool.result.height, pool.result.width}, [&](const Index& at) {
      const auto [top, bottom] = window(&Size2d::height, at[2]);
      const auto [left, right] = window(&Size2d::width, at[3]);
      double sum = 0, count = 0;
      for (int64_t y = top; y < bottom; ++y) {
        for (int64_t x = left; x < right; ++x) {
          const bool inside = y >= 0 && y < pool.image.height && x >= 0 && x < pool.image.width;
          sum += inside ? in[0].at({at[0], at[1], y, x}) + 5 : 0;
          count += inside || pool.averaging == detail::Averaging::with_padding ? 1 : 0;
        }
      }
      return std::clamp(7 + rescaled_exactly(128 * sum, std::floor(multiplier / count)), -128.0, 127.0);
    });
  };
  return row;
}

std::vector<Row> integer_only_rows() {
  using detail::Averaging;
  Row add =
      int8_row("add of int8", {{any_codes({3, 23}), any_codes({3, 23})}, {any_codes({0}), any_codes({0})}});
  add.call = [](const Tensors& t) {
    return detail::apply_op(detail::int8_add_op,
                            {t[0], t[1], cycled(t[0], {5}, {40'001, -70'003, 500'000, -120, 100})});
  };
  add.reference = [](const Arrays& in) {
    return map_elements(in, [](const std::vector<double>& x) {
      return std::clamp(std::floor((x[0] * 40'001 - x[1] * 70'003 + 500'000) / 65536), -120.0, 100.0);
    });
  };
  add.refusals = {{{any_codes({3}), any_codes({1})}, "needs equal shapes"}};
  return {
      fixed_product_row("linear of int8, in integers", {2, 3, 37}, {19, 37}, false),
      fixed_product_row("linear of int8, in integers, leaky", {5}, {3, 5}, true),
      fixed_product_row("conv2d of int8, in integers", {2, 3, 5, 7}, {5, 3, 3, 3}, false, {.padding = 1}),
      fixed_product_row("conv2d of int8, in integers, depthwise and padded unevenly", {1, 5, 6, 8},
                        {5, 1, 3, 3}, false, {.stride = 2, .groups = 5}, 1),
      fixed_product_row("conv2d of int8, in integers, leaky strided groups", {2, 10, 5, 7}, {6, 5, 3, 2},
                        true, {.stride = {2, 3}, .padding = {4, 1}, .dilation = {1, 2}, .groups = 2}, -1),
      add,
      int8_average_row("avg_pool2d of int8, over the plane", {{{5, 7}, 1, 0, 1}, {5, 7}, 1}),
      int8_average_row("avg_pool2d of int8, padded", {{3, 2, 1, 1}, {6, 7}, 4}),
      int8_average_row("avg_pool2d of int8, without counting the padding",
                       {{3, 2, 1, 1}, {6, 7}, 4, Averaging::without_padding}),
      int8_average_row("adaptive_avg_pool2d of int8", {{1, 1, 0, 1}, {5, 7}, {2, 3}, Averaging::adaptive})};
}

const Rows integer_only(integer_only_rows);

}  // namespace
}  // namespace spool::test
