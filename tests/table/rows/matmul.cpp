#include <spool/ops/matmul.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

Array plain_matmul(Array a, Array b) {
  const bool a_is_vector = a.shape.rank() == 1, b_is_vector = b.shape.rank() == 1;
  if (a_is_vector) a.shape = a.shape.inserted(0, 1);
  if (b_is_vector) b.shape.push_back(1);
  const int64_t rank = std::max(a.shape.rank(), b.shape.rank());
  while (a.shape.rank() < rank) a.shape = a.shape.inserted(0, 1);
  while (b.shape.rank() < rank) b.shape = b.shape.inserted(0, 1);
  Shape shape = a.shape.replaced(rank - 1, b.shape.back());
  for (int64_t dim = 0; dim < rank - 2; ++dim) shape[dim] = a.shape[dim] == 1 ? b.shape[dim] : a.shape[dim];
  Array result = generate(shape, [&](const Index& index) {
    double sum = 0;
    for (int64_t p = 0; p < a.shape.back(); ++p)
      sum += a.at(index.replaced(rank - 1, p)) * b.at(index.replaced(rank - 2, p));
    return sum;
  });
  if (b_is_vector) result.shape = result.shape.erased(rank - 1);
  if (a_is_vector) result.shape = result.shape.erased(rank - 2);
  return result;
}

Array swapped(const Array& x, int64_t first, int64_t second) {
  const auto swap = [&](const Shape& dims) {
    return dims.replaced(first, dims[second]).replaced(second, dims[first]);
  };
  return generate(swap(x.shape), [&](const Index& index) { return x.at(swap(index)); });
}
Array turned(const Array& x) { return swapped(x, x.shape.rank() - 2, x.shape.rank() - 1); }

std::vector<Input> shaped(const std::vector<Shape>& shapes) {
  std::vector<Input> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) inputs.push_back(reals(shape, -1, 1));
  return inputs;
}
std::vector<std::vector<Input>> cases(const std::vector<std::vector<Shape>>& sets) {
  std::vector<std::vector<Input>> all;
  all.reserve(sets.size());
  for (const auto& shapes : sets) all.push_back(shaped(shapes));
  return all;
}

std::vector<Row> matmul_rows() {
  return {
      {"matmul",
       cases({{{7, 5}, {5, 9}},
              {{5}, {5, 3}},
              {{3, 9}, {9}},
              {{11}, {11}},
              {{2, 3, 4}, {4, 5}},
              {{3, 4}, {2, 4, 5}},
              {{2, 1, 3, 4}, {3, 4, 2}},
              {{4}, {2, 4, 3}},
              {{2, 3, 4}, {4}},
              {{3, 1, 4}, {1, 4, 2}},
              {{0, 3}, {3, 2}},
              {{2, 0}, {0, 3}},
              {{0, 2, 3}, {3, 2}},
              {{2, 2, 0}, {0, 3}}}),
       [](const Tensors& in) { return matmul(in[0], in[1]); },
       [](const Arrays& in) { return plain_matmul(in[0], in[1]); },
       {{shaped({{2, 3}, {4, 5}}), "inner sizes differ: [2, 3] x [4, 5]"},
        {shaped({{3}, {4}}), "inner sizes differ: [3] x [4]"},
        {shaped({{}, {3}}), "at least one dim"},
        {shaped({{2, 1, 3}, {3, 3, 1}}), "do not broadcast: [2, 1, 3] x [3, 3, 1]"},
        {{reals({2, 2}), integers({2, 2}, 0, 3)}, "dtypes differ"},
        {{integers({2, 2}, 0, 3), integers({2, 2}, 0, 3)}, "needs a floating dtype"}}},
      {"matmul of transposes", cases({{{5, 7}, {3, 5}}, {{2, 4, 3}, {5, 4}}, {{4, 3}, {2, 5, 4}}}),
       [](const Tensors& in) { return matmul(transpose(in[0], -2, -1), transpose(in[1], -2, -1)); },
       [](const Arrays& in) { return plain_matmul(turned(in[0]), turned(in[1])); }},
      {"matmul of split heads", cases({{{2, 3, 2, 4}, {2, 5, 2, 4}}}),
       [](const Tensors& in) {
         return matmul(transpose(in[0], 1, 2), permute(in[1], {0, 2, 3, 1}));
       },
       [](const Arrays& in) { return plain_matmul(swapped(in[0], 1, 2), turned(swapped(in[1], 1, 2))); }},
      {"linear",
       cases({{{7, 5}, {9, 5}, {9}},
              {{9}, {3, 9}, {3}},
              {{2, 3, 4}, {1, 4}, {1}},
              {{0, 3}, {2, 3}, {2}},
              {{2, 0}, {3, 0}, {3}}}),
       [](const Tensors& in) { return linear(in[0], in[1], in[2]); },
       [](const Arrays& in) {
         return map_elements({plain_matmul(in[0], turned(in[1])), in[2]},
                             [](const std::vector<double>& v) { return v[0] + v[1]; });
       },
       {{shaped({{2, 3}, {5, 4}, {5}}), "input [2, 3], weight [5, 4]"},
        {shaped({{2, 3}, {3}, {1}}), "the weight must be [out, in], got [3]"},
        {shaped({{2, 3}, {5, 3}, {4}}), "the bias must be [5]"},
        {{reals({2, 3}), reals({5, 3}), integers({5}, 0, 3)}, "dtypes differ"}}},
      {"linear without a bias", cases({{{3, 5}, {2, 5}}}),
       [](const Tensors& in) { return linear(in[0], in[1]); },
       [](const Arrays& in) { return plain_matmul(in[0], turned(in[1])); }},
      {"dot",
       cases({{{19}, {19}}, {{0}, {0}}}),
       [](const Tensors& in) { return dot(in[0], in[1]); },
       [](const Arrays& in) { return plain_matmul(in[0], in[1]); },
       {{shaped({{3}, {4}}), "sizes differ: [3] and [4]"}, {shaped({{2, 2}, {2}}), "needs two vectors"}}},
      {"outer",
       cases({{{3}, {9}}, {{0}, {2}}}),
       [](const Tensors& in) { return outer(in[0], in[1]); },
       [](const Arrays& in) {
         return generate({in[0].shape[0], in[1].shape[0]},
                         [&](const Index& at) { return in[0][at[0]] * in[1][at[1]]; });
       },
       {{shaped({{2, 2}, {2}}), "needs two vectors"}}},
  };
}
const Rows matmul_family(matmul_rows);

}  // namespace
}  // namespace spool::test
