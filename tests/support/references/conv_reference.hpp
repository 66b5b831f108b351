// A convolution by its definition, with four dims to every operand.
#pragma once
#include <spool/ops/conv.hpp>

#include "tests/support/references/array.hpp"

namespace spool::test {

/// Calls `visit(image index, weight index, result index)`, all flat, for each product.
template <class Visit>
void for_each_conv_product(const Shape& image, const Shape& weight, const Shape& result,
                           const Conv2dOptions& options, const Visit& visit) {
  int64_t r = 0;
  for_each_index(result, [&](const Index& at) {
    const int64_t first_channel = at[0] * image[1] + at[1] / (weight[0] / options.groups) * weight[1];
    int64_t w = at[1] * weight[1] * weight[2] * weight[3];
    for (int64_t channel = first_channel; channel < first_channel + weight[1]; ++channel) {
      for (int64_t i = 0; i < weight[2]; ++i) {
        const int64_t y =
            at[2] * options.stride.height + i * options.dilation.height - options.padding.height;
        for (int64_t j = 0; j < weight[3]; ++j, ++w) {
          const int64_t x = at[3] * options.stride.width + j * options.dilation.width - options.padding.width;
          if (y >= 0 && y < image[2] && x >= 0 && x < image[3])
            visit((channel * image[2] + y) * image[3] + x, w, r);
        }
      }
    }
    ++r;
  });
}

inline Shape conv_result_shape(const Shape& image, const Shape& weight, const Conv2dOptions& options) {
  const auto size = [&](int64_t dim, int64_t Size2d::*side) {
    const int64_t span = options.dilation.*side * (weight[dim] - 1) + 1;
    return (image[dim] + 2 * options.padding.*side - span) / options.stride.*side + 1;
  };
  return {image[0], weight[0], size(2, &Size2d::height), size(3, &Size2d::width)};
}

}  // namespace spool::test
