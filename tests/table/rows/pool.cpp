#include <spool/ops/pad.hpp>
#include <spool/ops/pool.hpp>

#include "tests/support/references/pool_reference.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using Reference = std::function<Array(const Arrays&)>;

Reference maxima(Size2d size, const MaxPool2dOptions& options) {
  return [=](const Arrays& in) {
    return over_windows(in[0].shape, size, options,
                        [&](const PoolWindow& w) { return in[0][winner_of(in[0], w)]; });
  };
}

Reference means(Size2d size, const AvgPool2dOptions& options) {
  return [=](const Arrays& in) {
    return over_windows(
        in[0].shape, size, {options.stride, options.padding, 1, options.ceil_mode},
        [&](const PoolWindow& w) { return window_mean(in[0], w, options.count_include_pad); });
  };
}

/// Of [batch, channels, height, width].
Reference adaptive_means(Size2d size) {
  return [=](const Arrays& in) {
    const Shape& image = in[0].shape;
    return generate({image[0], image[1], size.height, size.width}, [&](const Index& at) {
      double total = 0;
      double count = 0;
      for (int64_t y = at[2] * image[2] / size.height; y * size.height < (at[2] + 1) * image[2]; ++y) {
        for (int64_t x = at[3] * image[3] / size.width; x * size.width < (at[3] + 1) * image[3];
             ++x, ++count) {
          total += in[0].at({at[0], at[1], y, x});
        }
      }
      return total / count;
    });
  };
}

Row pad_row(const std::string& setting, const std::vector<int64_t>& amounts, const PadOptions& options,
            std::vector<Refusal> refusals) {
  // The place that `at` takes its value from along one dim, or -1 for the constant.
  const auto source = [=](int64_t at, int64_t size, size_t pair) -> int64_t {
    const int64_t i = at - amounts[pair];
    if (i >= 0 && i < size) return i;
    switch (options.mode) {
      case PadMode::reflect: return i < 0 ? -i : 2 * (size - 1) - i;
      case PadMode::replicate: return i < 0 ? 0 : size - 1;
      case PadMode::circular: return (i + size) % size;
      default: return -1;
    }
  };
  const auto reference = [=](const Arrays& in) {
    const Shape& shape = in[0].shape;
    return generate({shape[0], shape[1] + amounts[2] + amounts[3], shape[2] + amounts[0] + amounts[1]},
                    [&](const Index& at) {
                      const int64_t y = source(at[1], shape[1], 2);
                      const int64_t x = source(at[2], shape[2], 0);
                      return y < 0 || x < 0 ? options.value.real() : in[0].at({at[0], y, x});
                    });
  };
  return {"pad " + setting,
          {{reals({2, 4, 5})}, {reals({0, 4, 4})}},
          [=](const Tensors& in) { return pad(in[0], amounts, options); },
          reference,
          std::move(refusals)};
}

std::vector<Row> pool_rows() {
  const std::vector<std::vector<Input>> images = {
      {reals({1, 2, 5, 11})}, {reals({2, 4, 6})}, {reals({0, 2, 4, 6})}};
  const std::vector<std::vector<Input>> signals = {{reals({2, 3, 13})}, {reals({2, 4})}, {reals({0, 2, 4})}};
  const MaxPool2dOptions overlapping{{2, 1}, 1, {1, 2}, true};
  const AvgPool2dOptions padded{2, 1, true};
  const AvgPool2dOptions unpadded{{1, 2}, 1, false, false};
  return {
      {"max_pool2d",
       images,
       [](const Tensors& in) { return max_pool2d(in[0], 2); },
       maxima(2, {.stride = 2}),
       {{{reals({1, 1, 1, 4})}, "spans 2 does not fit a size of 1"},
        {{reals({4, 4})}, "3 or 4 dims"},
        {{reals({1, 1, 0, 4})}, "empty"},
        {{integers({1, 2, 2}, 0, 3)}, "floating"}}},
      {"max_pool2d with overlap, padding, dilation and ceil_mode", images,
       [=](const Tensors& in) { return max_pool2d(in[0], 3, overlapping); }, maxima(3, overlapping)},
      {"max_pool1d", signals,
       [](const Tensors& in) { return max_pool1d(in[0], 3, {.stride = 2, .padding = 1}); },
       maxima({1, 3}, {{1, 2}, {0, 1}})},
      {"avg_pool2d", images, [](const Tensors& in) { return avg_pool2d(in[0], 2); }, means(2, {.stride = 2})},
      {"avg_pool2d with padding and ceil_mode", images,
       [=](const Tensors& in) { return avg_pool2d(in[0], 3, padded); }, means(3, padded)},
      {"avg_pool2d without counting the padding", images,
       [=](const Tensors& in) {
         return avg_pool2d(in[0], {2, 3}, unpadded);
       },
       means({2, 3}, unpadded)},
      {"avg_pool1d", signals, [](const Tensors& in) { return avg_pool1d(in[0], 4); },
       means({1, 4}, {{1, 4}})},
      {"adaptive_avg_pool2d",
       {{reals({1, 2, 5, 7})}, {reals({2, 1, 4, 6})}, {reals({1, 2, 1, 2})}, {reals({0, 1, 3, 3})}},
       [](const Tensors& in) {
         return adaptive_avg_pool2d(in[0], {2, 3});
       },
       adaptive_means({2, 3})},
      {"adaptive_avg_pool2d to one value",
       {{reals({2, 3, 3, 5})}},
       [](const Tensors& in) { return adaptive_avg_pool2d(in[0], 1); },
       adaptive_means(1)},
      {"adaptive_avg_pool1d",
       {{reals({2, 3, 7})}},
       [](const Tensors& in) { return adaptive_avg_pool1d(in[0], 3); },
       [](Arrays in) {
         in[0].shape = in[0].shape.inserted(2, 1);
         Array out = adaptive_means({1, 3})(in);
         out.shape = out.shape.erased(2);
         return out;
       }},
      pad_row("with a constant", {2, -1, -2, 1}, {.value = 1.5},
              {{{reals({1, 1, 3})}, "cut more than the size of 1"}, {{reals({3})}, "a pair of amounts"}}),
      pad_row("by reflection", {3, -2, 1, 2}, {.mode = PadMode::reflect},
              {{{reals({1, 4, 3})}, "got 3 for 3"}}),
      pad_row("by replication", {-1, 6, 2, 0}, {.mode = PadMode::replicate}, {{{reals({1, 0, 3})}, "empty"}}),
      pad_row("in a circle", {1, 2, 4, 1}, {.mode = PadMode::circular},
              {{{reals({1, 3, 3})}, "at most once"}}),
  };
}

const Rows pool_family(pool_rows);

}  // namespace
}  // namespace spool::test
