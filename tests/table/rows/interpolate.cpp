#include <spool/ops/interpolate.hpp>

#include <algorithm>
#include <cmath>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

/// How much `pixel` of `from` counts for `place` of `to`.
double share_of_pixel(const InterpolateOptions& options, int64_t from, int64_t to, int64_t pixel,
                      int64_t place) {
  if (options.mode == InterpolateMode::nearest) return pixel == place * from / to ? 1 : 0;
  const auto last = static_cast<double>(from - 1);
  const double at = options.align_corners
                        ? static_cast<double>(place) * last / static_cast<double>(to - 1)
                        : (static_cast<double>(place) + 0.5) * (last + 1) / static_cast<double>(to) - 0.5;
  double share = 0;
  for (int64_t k = -2; k < from + 2; ++k) {
    const double d = std::abs(at - static_cast<double>(k));
    if (std::clamp<int64_t>(k, 0, from - 1) != pixel) continue;
    if (options.mode != InterpolateMode::bicubic) {
      share += std::max(1 - d, 0.0);
    } else if (d < 2) {
      share += d < 1 ? 1.25 * d * d * d - 2.25 * d * d + 1 : -0.75 * (d - 1) * (d - 2) * (d - 2);
    }
  }
  return share;
}

Row interpolation_row(const std::string& setting, const InterpolateOptions& options, const Shape& shape,
                      std::vector<Refusal> refusals = {}) {
  const auto reference = [=](const Arrays& in) {
    Array y = in[0];
    for (int64_t dim = 2; dim < shape.rank(); ++dim) {
      const int64_t from = y.shape[dim], to = options.size[dim - 2];
      y = generate(y.shape.replaced(dim, to), [&](const Index& i) {
        double total = 0;
        for (int64_t k = 0; k < from; ++k)
          total += share_of_pixel(options, from, to, k, i[dim]) * y.at(i.replaced(dim, k));
        return total;
      });
    }
    return y;
  };
  return {.name = "interpolate " + setting,
          .cases = {{reals(shape)}, {reals(shape.replaced(0, 0))}},
          .call = [=](const Tensors& x) { return interpolate(x[0], options); },
          .reference = reference,
          .refusals = std::move(refusals)};
}

const Rows interpolation_rows([] {
  using Mode = InterpolateMode;
  return std::vector<Row>{
      interpolation_row("nearest", {.size = {7, 3}}, {2, 2, 3, 5},
                        {{{reals({2, 3})}, "1 to 3 spatial dims"},
                         {{reals({2, 3, 0, 2})}, "none empty"},
                         {{reals({2, 3, 4})}, "one for each spatial dim"}}),
      interpolation_row("linear", {.size = 9, .mode = Mode::linear, .align_corners = true}, {2, 3, 4}),
      interpolation_row("bilinear", {.size = {2, 7}, .mode = Mode::bilinear}, {1, 3, 5, 3},
                        {{{reals({2, 3, 4})}, "needs an input with 4 dims"}}),
      interpolation_row("bicubic", {.size = {5, 3}, .mode = Mode::bicubic}, {2, 1, 3, 5}),
  };
});

}  // namespace
}  // namespace spool::test
