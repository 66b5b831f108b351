#include <spool/ops/nonzero.hpp>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

Array plain_nonzero(const Array& x, const NonzeroOptions& options) {
  std::vector<Index> found;
  for_each_index(x.shape, [&](const Index& at) {
    if (x.at(at) != 0) found.push_back(at);
  });
  return generate({options.size.value_or(std::ssize(found)), x.shape.rank()}, [&](const Index& at) {
    return static_cast<double>(at[0] < std::ssize(found) ? found[static_cast<size_t>(at[0])][at[1]]
                                                         : options.fill);
  });
}

std::vector<std::vector<Input>> with_zeros() {
  return {{given({2, 3}, {0, 1.5, 0, -2, 0.25, 0}, DType::f32)},
          {booleans({7, 19})},
          {integers({3, 5, 9}, -1, 2, DType::i32)},
          {integers({3, 0}, 0, 2)}};
}

Row nonzero_row(const std::string& name, Tensor (*function)(const Tensor&, const NonzeroOptions&),
                const NonzeroOptions& options) {
  return {.name = name,
          .cases = with_zeros(),
          .call = [=](const Tensors& t) { return function(t[0], options); },
          .reference = [=](const Arrays& a) { return plain_nonzero(a[0], options); },
          .differentiable = false,
          .recordable = options.size.has_value()};
}

Array plain_masked_select(const Arrays& a) {
  const Array values = map_elements(a, [](const std::vector<double>& v) { return v[0]; });
  const Array mask = map_elements(a, [](const std::vector<double>& v) { return v[1]; });
  Array out(Shape{0});
  for (int64_t i = 0; i < mask.shape.numel(); ++i) {
    if (mask[i] != 0) out.values.push_back(values[i]);
  }
  out.shape = {std::ssize(out.values)};
  return out;
}

std::vector<Row> nonzero_rows() {
  return {nonzero_row("nonzero", nonzero, {}),
          nonzero_row("nonzero with a size", nonzero, {.size = 5}),
          nonzero_row("where with a size and a fill", where, {.size = 80, .fill = 7}),
          {.name = "count_nonzero",
           .cases = with_zeros(),
           .call = [](const Tensors& t) { return count_nonzero(t[0]); },
           .reference =
               [](const Arrays& a) {
                 return Array(Shape{}, static_cast<double>(plain_nonzero(a[0], {}).shape[0]));
               },
           .differentiable = false},
          {.name = "count_nonzero along dim 0",
           .cases = with_zeros(),
           .call = [](const Tensors& t) { return count_nonzero(t[0], 0); },
           .reference =
               [](const Arrays& a) {
                 Array counts(a[0].shape.erased(0));
                 for_each_index(a[0].shape,
                                [&](const Index& at) { counts.at(at) += a[0].at(at) != 0 ? 1 : 0; });
                 return counts;
               },
           .differentiable = false},
          {.name = "masked_select",
           .cases = {{reals({7, 11}), booleans({7, 11})},
                     {reals({3, 1, 5}), booleans({4, 5})},
                     {reals({}), given({}, {1}, DType::boolean)},
                     {reals({0, 3}), booleans({3})}},
           .call = [](const Tensors& t) { return masked_select(t[0], t[1]); },
           .reference = plain_masked_select,
           .refusals = {{{reals({3}), integers({3}, 0, 2)}, "must be boolean"},
                        {{reals({3}), booleans({4})}, "[4]"}},
           .recordable = false}};
}

const Rows nonzero_family(nonzero_rows);

}  // namespace
}  // namespace spool::test
