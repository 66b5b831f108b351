#include <spool/ops/conv.hpp>

#include "tests/support/references/conv_reference.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

Array with_shape(Array array, const Shape& shape) {
  array.shape = shape;
  return array;
}

Tensor bias_of(const Tensors& in) { return in.size() > 2 ? in[2] : Tensor(); }

Array start_from_bias(const Shape& shape, const Arrays& in) {
  return generate(shape, [&](const Index& at) { return in.size() > 2 ? in[2][at[1]] : 0; });
}

/// `image` and `weight` are the inputs' shapes with four dims.
Array convolved(const Arrays& in, const Shape& image, const Shape& weight, const Conv2dOptions& options) {
  Array out = start_from_bias(conv_result_shape(image, weight, options), in);
  for_each_conv_product(image, weight, out.shape, options,
                        [&](int64_t x, int64_t w, int64_t r) { out[r] += in[0][x] * in[1][w]; });
  return out;
}

Row conv2d_row(const std::string& setting, const Conv2dOptions& options,
               std::vector<std::vector<Input>> cases, std::vector<Refusal> refusals = {}) {
  return {"conv2d" + setting, std::move(cases),
          [=](const Tensors& in) { return conv2d(in[0], in[1], bias_of(in), options); },
          [=](const Arrays& in) {
            if (in[0].shape.rank() == 4) return convolved(in, in[0].shape, in[1].shape, options);
            const Array out = convolved(in, in[0].shape.inserted(0, 1), in[1].shape, options);
            return with_shape(out, out.shape.erased(0));
          },
          std::move(refusals)};
}

Row transposed_row(const std::string& setting, const ConvTranspose2dOptions& options,
                   std::vector<std::vector<Input>> cases, std::vector<Refusal> refusals = {}) {
  const auto reference = [=](const Arrays& in) {
    const Shape& given = in[0].shape;
    const Shape& weight = in[1].shape;
    const auto size = [&](int64_t dim, int64_t Size2d::*side) {
      return (given[dim] - 1) * options.stride.*side - 2 * options.padding.*side +
             options.dilation.*side * (weight[dim] - 1) + options.output_padding.*side + 1;
    };
    Array out = start_from_bias(
        {given[0], weight[1] * options.groups, size(2, &Size2d::height), size(3, &Size2d::width)}, in);
    for_each_conv_product(out.shape, weight, given,
                          {options.stride, options.padding, options.dilation, options.groups},
                          [&](int64_t x, int64_t w, int64_t r) { out[x] += in[0][r] * in[1][w]; });
    return out;
  };
  return {"conv_transpose2d" + setting, std::move(cases),
          [=](const Tensors& in) { return conv_transpose2d(in[0], in[1], bias_of(in), options); }, reference,
          std::move(refusals)};
}

std::vector<Row> conv_rows() {
  const Conv2dOptions flattened{.stride = {1, 2}, .padding = 1, .groups = 2, .image_size = {4, 5}};
  return {
      conv2d_row("", {},
                 {{reals({2, 2, 5, 6}), reals({3, 2, 3, 2}), reals({3})},
                  {reals({3, 3, 3}), reals({5, 3, 1, 1})},
                  {reals({0, 1, 3, 3}), reals({2, 1, 2, 2}), reals({2})}},
                 {{{reals({1, 2, 5, 5}), reals({3, 4, 3, 3})}, "needs 4 input channels, got 2"},
                  {{reals({1, 1, 2, 5}), reals({1, 1, 3, 3})}, "spans 3 does not fit a size of 2"},
                  {{reals({5, 5}), reals({1, 1, 3, 3})}, "3 or 4 dims, got [5, 5]"},
                  {{reals({1, 1, 5, 5}), reals({1, 3, 3})}, "weight with 4 dims"},
                  {{reals({1, 1, 5, 5}), reals({2, 1, 3, 3}), reals({3})}, "bias of shape [2], got [3]"},
                  {{integers({1, 1, 3, 3}, 0, 2), integers({1, 1, 3, 3}, 0, 2)}, "floating"}}),
      conv2d_row(" with stride, padding, dilation and groups", {{2, 3}, {1, 2}, {1, 2}, 2},
                 {{reals({2, 4, 4, 7}), reals({6, 2, 3, 2}), reals({6})}},
                 {{{reals({1, 4, 5, 5}), reals({3, 2, 1, 1})}, "groups must be positive and divide"}}),
      conv2d_row(" depthwise", {.padding = 1, .groups = 3},
                 {{reals({1, 3, 5, 7}), reals({3, 1, 3, 3}), reals({3})},
                  {reals({3, 3, 3, 4}), reals({3, 1, 3, 2})}}),
      {"conv2d of a CSR batch",
       {{reals({3, 40}), reals({4, 1, 3, 2}), reals({4})}, {reals({0, 40}), reals({2, 1, 3, 3})}},
       [=](const Tensors& in) { return conv2d(in[0].to_sparse(), in[1], bias_of(in), flattened); },
       [=](const Arrays& in) {
         return convolved(in, {in[0].shape[0], 2, 4, 5}, in[1].shape, flattened);
       },
       {{{reals({3, 41}), reals({4, 1, 3, 2})}, "flattened images of 2 x 4 x 5"}}},
      {"conv1d",
       {{reals({2, 4, 19}), reals({6, 2, 3}), reals({6})}, {reals({0, 2, 5}), reals({2, 1, 2})}},
       [](const Tensors& in) {
         return conv1d(in[0], in[1], bias_of(in), {2, 3, 2, 2});
       },
       [](const Arrays& in) {
         const Array out = convolved(in, in[0].shape.inserted(2, 1), in[1].shape.inserted(2, 1),
                                     {{1, 2}, {0, 3}, {1, 2}, 2});
         return with_shape(out, out.shape.erased(2));
       },
       {{{reals({1, 2, 3, 3}), reals({2, 1, 2})}, "2 or 3 dims"}}},
      transposed_row("", {},
                     {{reals({2, 2, 3, 4}), reals({2, 3, 2, 3}), reals({3})},
                      {reals({0, 1, 2, 2}), reals({1, 2, 2, 2})}},
                     {{{reals({1, 3, 2, 2}), reals({2, 3, 2, 2})}, "needs 2 input channels, got 3"}}),
      transposed_row(" with stride, padding and groups", {{2, 3}, 1, {1, 2}, 2},
                     {{reals({2, 4, 3, 2}), reals({4, 3, 3, 2}), reals({6})}},
                     {{{reals({1, 2, 1, 1}), reals({2, 1, 1, 1})}, "leaves no result"}}),
      transposed_row(" depthwise", {.stride = {2, 3}, .padding = 1, .output_padding = 1, .groups = 5},
                     {{reals({2, 5, 2, 3}), reals({5, 1, 3, 2}), reals({5})}}),
      transposed_row(" with an output padding beyond the stride", {.output_padding = 2, .dilation = 3},
                     {{reals({1, 2, 2, 3}), reals({2, 1, 2, 2}), reals({1})}}),
  };
}

const Rows conv_family(conv_rows);

}  // namespace
}  // namespace spool::test
