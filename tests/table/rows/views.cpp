// Views, joins, copies and casts.
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

Array reshaped(const Array& x, const Shape& shape) {
  Array y(shape);
  y.values = x.values;
  return y;
}

Array sliced(const Array& x, int64_t dim, int64_t start, int64_t count, int64_t step = 1) {
  return generate(x.shape.replaced(dim, count),
                  [&](const Index& i) { return x.at(i.replaced(dim, start + step * i[dim])); });
}

std::vector<Row> view_rows() {
  return {
      {.name = "reshape",
       .cases = {{reals({3, 4, 5})}, {reals({6})}, {reals({0, 3})}, {integers({2, 3}, -5, 5, DType::i8)}},
       .call =
           [](const Tensors& x) {
             return reshape(x[0], {3, -1, 2});
           },
       .reference =
           [](const Arrays& x) {
             return reshaped(x[0], {3, x[0].shape.numel() / 6, 2});
           },
       .refusals = {{{reals({5, 7})},
                     "reshape: cannot give the 35 elements of [5, 7] the shape [3, -1, 2]"}}},
      {.name = "flatten",
       .cases = {{reals({3, 4, 5})}, {reals({2, 0, 3})}},
       .call = [](const Tensors& x) { return flatten(x[0], 1); },
       .reference =
           [](const Arrays& x) {
             return reshaped(x[0], {x[0].shape[0], x[0].shape.erased(0).numel()});
           },
       .refusals = {{{reals({5})}, "flatten: dim 1 is out of range for rank 1"}}},
      {.name = "squeeze",
       .cases = {{reals({1, 3, 1, 2})}},
       .call = [](const Tensors& x) { return squeeze(squeeze(x[0], 1)); },
       .reference =
           [](const Arrays& x) {
             return reshaped(x[0], {3, 2});
           }},
      {.name = "unsqueeze",
       .cases = {{reals({3, 2})}, {reals({})}},
       .call = [](const Tensors& x) { return unsqueeze(x[0], -1); },
       .reference = [](const Arrays& x) { return reshaped(x[0], x[0].shape.inserted(x[0].shape.rank(), 1)); },
       .refusals = {{{reals({1, 1, 1, 1, 1, 1, 1, 1})}, "rank 9 is over the limit of 8"}}},
      {.name = "transpose",
       .cases = {{reals({3, 4, 5})}, {reals({0, 2, 3})}},
       .call = [](const Tensors& x) { return transpose(x[0], 0, 2); },
       .reference =
           [](const Arrays& x) {
             const Shape& s = x[0].shape;
             return generate({s[2], s[1], s[0]}, [&](const Index& i) { return x[0].at({i[2], i[1], i[0]}); });
           },
       .refusals = {{{reals({3, 4})}, "transpose: dim 2 is out of range for rank 2"}}},
      {.name = "permute",
       .cases = {{reals({3, 4, 5})}, {booleans({2, 3, 2})}},
       .call =
           [](const Tensors& x) {
             return permute(x[0], {1, -1, 0});
           },
       .reference =
           [](const Arrays& x) {
             const Shape& s = x[0].shape;
             return generate({s[1], s[2], s[0]}, [&](const Index& i) { return x[0].at({i[2], i[0], i[1]}); });
           },
       .refusals = {{{reals({3, 4})}, "permute: [1, -1, 0] does not name each dim of shape [3, 4] once"}}},
      {.name = "expand",
       .cases = {{reals({3, 1})}, {reals({3, 5})}},
       .call =
           [](const Tensors& x) {
             return expand(x[0], {2, -1, 5});
           },
       .reference =
           [](const Arrays& x) {
             return generate({2, 3, 5}, [&](const Index& i) { return x[0].at(i); });
           },
       .refusals = {{{reals({3, 4})}, "expand: shape [3, 4] does not broadcast to [2, -1, 5]"}}},
      {.name = "slice",
       .cases = {{reals({3, 9, 2})}, {reals({0, 9})}},
       .call = [](const Tensors& x) { return slice(x[0], 1, -8, 100, 3); },
       .reference = [](const Arrays& x) { return sliced(x[0], 1, 1, 3, 3); },
       .refusals = {{{reals({})}, "slice: needs at least one dim"}}},
      {.name = "select",
       .cases = {{reals({3, 4})}},
       .call = [](const Tensors& x) { return select(x[0], 1, -2); },
       .reference = [](const Arrays& x) { return reshaped(sliced(x[0], 1, 2, 1), {3}); },
       .refusals = {{{reals({3, 1})}, "select: index -2 is out of range for size 1"}}},
      {.name = "select and other parts of one tensor",
       .cases = {{reals({5, 3}), integers({2}, 0, 5)}},
       .call =
           [](const Tensors& x) {
             return cat({gather(x[0], x[1], 0), slice(x[0], 0, 1, 5, 2), unsqueeze(select(x[0], 0, 3), 0),
                         slice(x[0], 0, 0, 4), slice(x[0], 0, 2, 3)});
           },
       .reference =
           [](const Arrays& x) {
             const std::vector<double> rows{x[1].values[0], x[1].values[1], 1, 3, 3, 0, 1, 2, 3, 2};
             return generate({10, 3}, [&](const Index& at) {
               return x[0].at({static_cast<int64_t>(rows[static_cast<size_t>(at[0])]), at[1]});
             });
           }},
      {.name = "split",
       .cases = {{reals({2, 7})}, {reals({0, 7})}},
       .call =
           [](const Tensors& x) {
             return split(x[0], {2, 4, 1}, 1).at(1);
           },
       .reference = [](const Arrays& x) { return sliced(x[0], 1, 2, 4); },
       .refusals = {{{reals({2, 8})}, "split: the sizes add up to 7, but dim 1 of shape [2, 8] has 8"}}},
      {.name = "chunk",
       .cases = {{reals({7, 2})}},
       .call = [](const Tensors& x) { return chunk(x[0], 3).back(); },
       .reference = [](const Arrays& x) { return sliced(x[0], 0, 6, 1); }},
      {.name = "unbind",
       .cases = {{reals({3, 4})}},
       .call = [](const Tensors& x) { return stack(unbind(x[0], 1)); },
       .reference =
           [](const Arrays& x) {
             return generate({4, 3}, [&](const Index& i) { return x[0].at({i[1], i[0]}); });
           }},
      {.name = "cat",
       .cases = {{reals({3, 2, 5}), reals({3, 4, 5})},
                 {reals({2, 0}), reals({2, 3})},
                 {reals({2, 1}), integers({2, 3}, 0, 9)}},
       .call = [](const Tensors& x) { return cat(x, 1); },
       .reference =
           [](const Arrays& x) {
             const int64_t first = x[0].shape[1];
             return generate(x[0].shape.replaced(1, first + x[1].shape[1]), [&](const Index& i) {
               return i[1] < first ? x[0].at(i) : x[1].at(i.replaced(1, i[1] - first));
             });
           },
       .refusals = {{{reals({3, 2}), reals({4, 2})},
                     "cat: shapes may differ only in dim 1, but tensor 0 is [3, 2] and tensor 1 is [4, 2]"}}},
      {.name = "stack",
       .cases = {{reals({3, 2}), reals({3, 2})}},
       .call = [](const Tensors& x) { return stack(x, -1); },
       .reference =
           [](const Arrays& x) {
             return generate({3, 2, 2},
                             [&](const Index& i) { return x[static_cast<size_t>(i[2])].at(i.erased(2)); });
           },
       .refusals = {{{reals({3}), reals({4})}, "stack: shapes must be equal"}}},
      {.name = "clone",
       .cases = {{reals({3, 67})}, {reals({})}, {reals({0})}, {integers({5}, 0, 200, DType::u8)}},
       .call = [](const Tensors& x) { return x[0].clone(); },
       .reference = [](const Arrays& x) { return x[0]; }},
      {.name = "to f64",
       .cases = {{reals({3, 7})}},
       .call = [](const Tensors& x) { return x[0].to(DType::f64); },
       .reference = [](const Arrays& x) { return x[0]; }},
      {.name = "to i32",
       .cases = {{reals({3, 7}, -9, 9)}, {booleans({5})}},
       .call = [](const Tensors& x) { return x[0].to(DType::i32); },
       .reference =
           [](const Arrays& x) {
             return map_elements(x, [](const auto& v) { return static_cast<int>(v[0]); });
           },
       .differentiable = false},
      {.name = "copy_",
       .cases = {{reals({3, 5}), reals({5})}, {reals({3, 5}), reals({1, 3, 1})}},
       .call = [](const Tensors& x) { return x[0].clone().copy_(x[1]); },
       .reference =
           [](const Arrays& x) {
             return generate(x[0].shape, [&](const Index& i) { return x[1].at(i.inserted(0, 0)); });
           },
       .refusals = {{{reals({3}), reals({2, 3})},
                     "copy_: shape [2, 3] does not broadcast to the target's [3]"}}},
      {.name = "full_like",
       .cases = {{reals({3, 23})}, {integers({9}, 0, 2, DType::i8)}, {reals({0})}},
       .call = [](const Tensors& x) { return full_like(x[0], 3); },
       .reference = [](const Arrays& x) { return Array(x[0].shape, 3); },
       .differentiable = false},
  };
}

const Rows views(view_rows);

}  // namespace
}  // namespace spool::test
