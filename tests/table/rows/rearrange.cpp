// Elements in another order, brackets, and scatter_reduce.
#include <spool/spool.hpp>

#include <algorithm>

#include "tests/support/references/lines.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

/// The op takes [3, 5] to `shape`, and `source` says where each element comes from.
Row moving_row(const char* name, Tensor (*call)(const Tensor&), const Shape& shape,
               Index (*source)(const Index&)) {
  return {
      name,
      {{reals({3, 5}, -3, 3)}},
      [=](const Tensors& x) { return call(x[0]); },
      [=](const Arrays& x) { return generate(shape, [&](const Index& at) { return x[0].at(source(at)); }); }};
}

/// Along dim 1, with an index for each element, or with one that is expanded from a vector.
Row scatter_reduce_row(const std::string& name, Reduce reduce, bool include_self,
                       double (*formula)(const Line&)) {
  const Input x = reals({2, 3, 2}, -1.3, 1.4), source = reals({2, 5, 2}, -1.5, 1.5);
  return {.name = "scatter_reduce by " + name,
          .cases = {{x, integers({2, 5, 2}, 0, 3), source},
                    {x, integers({1, 5, 1}, 0, 2, DType::i32), source},
                    {x, integers({2, 0, 2}, 0, 3), reals({2, 0, 2})}},
          .call =
              [=](const Tensors& in) {
                return scatter_reduce(in[0], 1, expand(in[1], in[2].shape()), in[2], reduce, {include_self});
              },
          .reference =
              [=](const Arrays& in) {
                return generate(in[0].shape, [&](const Index& at) {
                  Line line;
                  for (int64_t i = 0; i < in[2].shape[1]; ++i) {
                    if (in[1].at(at.replaced(1, i)) == static_cast<double>(at[1]))
                      line.push_back(in[2].at(at.replaced(1, i)));
                  }
                  if (include_self || line.empty()) line.push_back(in[0].at(at));
                  return formula(line);
                });
              },
          .refusals = {{{x, given({1, 1, 1}, {3}), source}, "index 3 is out of range"}}};
}

double product_of_line(const Line& line) {
  double product = 1;
  for (const double factor : line) product *= factor;
  return product;
}

std::vector<Row> rearrange_rows() {
  using In = const Tensor&;
  using At = const Index&;
  Row by_product = scatter_reduce_row("prod", Reduce::prod, true, product_of_line);
  by_product.cases.push_back({given({1, 3, 1}, {2, 0, 3}, DType::f32), given({1, 5, 1}, {0, 0, 1, 1, 2}),
                              given({1, 5, 1}, {0, 1.5, 0, 2, 0.5}, DType::f32)});
  return {
      moving_row(
          "flip", [](In x) { return flip(x, 1); }, {3, 5},
          [](At i) {
            return Index{i[0], 4 - i[1]};
          }),
      moving_row(
          "roll", [](In x) { return roll(x, 2, 1); }, {3, 5},
          [](At i) {
            return Index{i[0], (i[1] + 3) % 5};
          }),
      moving_row(
          "repeat",
          [](In x) {
            return repeat(x, {2, 2});
          },
          {6, 10},
          [](At i) {
            return Index{i[0] % 3, i[1] % 5};
          }),
      moving_row(
          "repeat_interleave", [](In x) { return repeat_interleave(x, 2, 0); }, {6, 5},
          [](At i) {
            return Index{i[0] / 2, i[1]};
          }),
      moving_row(
          "diagonal", [](In x) { return diagonal(x, 1); }, {3},
          [](At i) {
            return Index{i[0], i[0] + 1};
          }),
      {.name = "index by two tensors",
       .cases = {{reals({3, 5}), integers({4, 1}, -3, 3), integers({2}, -5, 5, DType::i32)}},
       .call =
           [](const Tensors& x) {
             return x[0].index({x[1], x[2]});
           },
       .reference =
           [](const Arrays& x) {
             return generate({4, 2}, [&](At i) {
               return x[0].at(
                   {static_cast<int64_t>(x[1].at(i) + 3) % 3, static_cast<int64_t>(x[2].at(i) + 5) % 5});
             });
           },
       .refusals = {{{reals({3, 5}), given({1}, {-4}), given({1}, {0})}, "index -4 is out of range"}}},
      {.name = "index_put_",
       .cases = {{reals({3, 5}), integers({4}, -5, 5), reals({3, 4})}},
       .call =
           [](const Tensors& x) {
             return x[0].clone().index_put_({indexing::Ellipsis, x[1]}, x[2]);
           },
       .reference =
           [](const Arrays& x) {
             Array y = x[0];
             for_each_index({3, 4}, [&](At i) {
               y.at({i[0], static_cast<int64_t>(x[1].at(i) + 5) % 5}) = x[2].at(i);
             });
             return y;
           }},
      by_product,
      scatter_reduce_row("mean", Reduce::mean, false, mean_of),
      scatter_reduce_row("amax", Reduce::amax, false,
                         [](const Line& line) { return std::ranges::max(line); }),
      scatter_reduce_row("amin", Reduce::amin, true, [](const Line& line) { return std::ranges::min(line); }),
  };
}

const Rows rearrange_family(rearrange_rows);

}  // namespace
}  // namespace spool::test
