#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

int64_t whole(double value) { return static_cast<int64_t>(value); }
int64_t from_start(int64_t dim, const Array& x) { return dim < 0 ? dim + x.shape.rank() : dim; }

/// Writes or adds slot `from` of `source` to slot `to` of `out`.
void write_slot(Array& out, int64_t to, const Array& source, int64_t from, int64_t dim, bool add) {
  for_each_index(out.shape.replaced(dim, 1), [&](const Index& at) {
    double& target = out.at(at.replaced(dim, to));
    target = (add ? target : 0) + source.at(at.replaced(dim, from));
  });
}

Array write_runs(Array out, const Array& source, int64_t dim, const Array& to, const Array& from, int64_t run,
                 bool add) {
  for (int64_t i = 0; i < to.shape.numel(); ++i) {
    for (int64_t c = 0; c < run; ++c) {
      write_slot(out, whole(to[i]) + c, source, whole(from[i]) + c, from_start(dim, out), add);
    }
  }
  return out;
}

Array plain_gather(const Array& x, const Array& index, int64_t dim) {
  Array out(x.shape.replaced(dim, index.shape.numel()));
  for (int64_t i = 0; i < index.shape.numel(); ++i) write_slot(out, i, x, whole(index[i]), dim, false);
  out.shape = x.shape.erased(dim);
  for (const int64_t size : index.shape) out.shape = out.shape.inserted(dim++, size);
  return out;
}

Array plain_spread_for_gather(Array x, Array collection, const Array& index, int64_t dim) {
  collection.shape = x.shape.replaced(dim, index.shape.numel());
  for (int64_t i = 0; i < index.shape.numel(); ++i) write_slot(x, whole(index[i]), collection, i, dim, true);
  return x;
}

Row gather_row(int64_t dim) {
  return {.name = "gather along dim " + std::to_string(dim),
          .cases = {{reals({5, 5}), integers({7}, 0, 5)},
                    {reals({3, 3, 37}), integers({2, 2}, 0, 3, DType::i32)},
                    {reals({3, 3, 2, 3}), integers({}, 0, 3)},
                    {integers({4, 4}, -9, 9, DType::i8), integers({9}, 0, 4)},
                    {reals({5, 5}), integers({0}, 0, 5)}},
          .call = [=](const Tensors& t) { return gather(t[0], t[1], dim); },
          .reference = [=](const Arrays& a) { return plain_gather(a[0], a[1], from_start(dim, a[0])); },
          .refusals = {{{reals({5, 5}), given({2}, {0, 5})}, "5"},
                       {{reals({5, 5}), given({1}, {-1})}, "-1"},
                       {{reals({5, 5}), reals({2})}, "i64"},
                       {{reals({}), given({1}, {0})}, "scalar"},
                       {{reals({1, 1}), integers({1, 1, 1, 1, 1, 1, 1, 1}, 0, 1)}, "more than 8 dims"}}};
}

/// Adds `row`, and the same for the form that writes into its first input.
void add_with_in_place(std::vector<Row>& rows, Row row,
                       const std::function<Tensor(const Tensors&)>& in_place) {
  rows.push_back(row);
  row.name.insert(std::min(row.name.find(' '), row.name.size()), "_");
  row.call = [=](Tensors t) {
    t[0] = t[0].clone();
    in_place(t);
    return t[0];
  };
  rows.push_back(row);
}

void add_spread_for_gather(std::vector<Row>& rows, int64_t dim,
                           const std::vector<std::vector<Input>>& cases) {
  add_with_in_place(
      rows,
      {.name = "spread_for_gather along dim " + std::to_string(dim),
       .cases = cases,
       .call = [=](const Tensors& t) { return spread_for_gather(t[0], t[1], t[2], dim); },
       .reference = [=](const Arrays& a) { return plain_spread_for_gather(a[0], a[1], a[2], dim); },
       .refusals = {{{reals({3, 3}), reals({3, 3}), given({3}, {0, 1, 3})}, "3"},
                    {{reals({3, 3}), reals({3, 3}), given({2}, {0, 1})}, "needs a collection of"},
                    {{reals({3, 3}), integers({3, 3}, 0, 3), given({3}, {0, 1, 2})}, "dtypes differ"}}},
      [=](const Tensors& t) { return spread_for_gather_(t[0], t[1], t[2], dim); });
}

/// The inputs are x, a collection, and indices into each.
void add_paired_indices(std::vector<Row>& rows) {
  const std::vector<std::vector<Input>> cases = {
      {reals({2, 6, 3}), reals({2, 4, 3}), given({4}, {1, 4, 1, 2}), given({4}, {0, 2, 1, 2}, DType::i32)},
      {reals({3, 5}), reals({3, 7}), integers({6}, 0, 4, DType::i32), integers({6}, 0, 6)},
      {reals({1, 4, 33}), reals({1, 3, 33}), integers({3}, 0, 3), integers({3}, 0, 2)},
      {reals({3, 5}), reals({3, 2}), integers({0}, 0, 4), integers({0}, 0, 1)}};
  const std::vector<Refusal> refusals = {
      {{reals({2, 5}), reals({2, 3}), given({1}, {7}), given({1}, {0})}, "7"},
      {{reals({2, 5}), reals({2, 3}), given({1}, {0}), given({1}, {3})}, "3"},
      {{reals({2, 5}), reals({2, 3}), given({2}, {0, 1}), given({1}, {0})}, "differ in shape"},
      {{reals({2, 5}), reals({2, 3, 1}), given({1}, {0}), given({1}, {0})}, "ranks differ"},
      {{reals({2, 5}), reals({3, 3}), given({1}, {0}), given({1}, {0})}, "only along dim 1"}};
  const auto plain = [](int64_t run, bool add) {
    return [=](const Arrays& a) { return write_runs(a[0], a[1], 1, a[2], a[3], run, add); };
  };
  add_with_in_place(rows,
                    {"spread", cases, [](const Tensors& t) { return spread(t[0], t[1], 1, t[2], t[3]); },
                     plain(1, false), refusals},
                    [](const Tensors& t) { return spread_(t[0], t[1], 1, t[2], t[3]); });
  add_with_in_place(rows,
                    {"spread_for_copy_indexed in runs of 2", cases,
                     [](const Tensors& t) { return spread_for_copy_indexed(t[0], t[1], 1, t[2], t[3], 2); },
                     plain(2, true), refusals},
                    [](const Tensors& t) { return spread_for_copy_indexed_(t[0], t[1], 1, t[2], t[3], 2); });
  rows.push_back({"copy_indexed_ in runs of 2", cases,
                  [](const Tensors& t) { return copy_indexed_(t[0].clone(), t[1], 1, t[3], t[2], 2); },
                  plain(2, false), refusals});
}

Row copy_indexed_row(int64_t dim, int64_t run) {
  return {.name = "copy_indexed along dim " + std::to_string(dim) + " in runs of " + std::to_string(run),
          .cases = {{reals({7}), integers({5}, 0, 5), integers({5}, 0, 4)},
                    {reals({5, 3, 5}), given({3}, {2, 0, 2}, DType::i32), given({3}, {2, 1, 2})},
                    {reals({5, 5}), integers({0}, 0, 1), integers({0}, 0, 1)}},
          .call = [=](const Tensors& t) { return copy_indexed(t[0], dim, t[1], t[2], run); },
          .reference =
              [=](const Arrays& a) {
                const Array zeros(a[0].shape.replaced(from_start(dim, a[0]), a[1].shape.numel() * run));
                return write_runs(zeros, a[0], dim, a[2], a[1], run, false);
              },
          .refusals = {{{reals({4}), given({1}, {5.0 - static_cast<double>(run)}), given({1}, {0})}, "4"},
                       {{reals({4}), given({1}, {0}), given({1}, {1})}, "1"}}};
}

Array plain_take(const Array& x, const Array& index, int64_t dim) {
  Shape shape = index.shape;
  for (int64_t other = 0; other < shape.rank(); ++other) {
    if (other != dim && shape[other] == 1) shape[other] = x.shape[other];
  }
  return generate(shape, [&](const Index& at) { return x.at(at.replaced(dim, whole(index.at(at)))); });
}

Array plain_scatter_add(const Arrays& a) {
  Array out = a[0];
  for_each_index(a[1].shape,
                 [&](const Index& at) { out.at(at.replaced(1, whole(a[1].at(at)))) += a[2].at(at); });
  return out;
}

std::vector<Row> indexing_rows() {
  std::vector<Row> rows = {
      gather_row(0),
      gather_row(1),
      gather_row(-1),
      copy_indexed_row(0, 1),
      copy_indexed_row(-1, 3),
      {.name = "index_select",
       .cases = {{reals({3, 5, 2}), integers({7}, 0, 5)}, {reals({3, 5}), integers({}, 0, 5)}},
       .call = [](const Tensors& t) { return index_select(t[0], 1, t[1]); },
       .reference =
           [](Arrays a) {
             a[1].shape = {a[1].shape.numel()};
             return plain_gather(a[0], a[1], 1);
           },
       .refusals = {{{reals({3, 5}), integers({2, 2}, 0, 5)}, "at most one dim"}}},
      {.name = "take_along_dim 1",
       .cases = {{reals({3, 5}), integers({3, 7}, 0, 5)},
                 {reals({2, 4, 3}), integers({2, 5, 3}, 0, 4, DType::i32)},
                 {reals({1, 4, 3}), integers({2, 5, 1}, 0, 4)},
                 {reals({3, 5}), integers({3, 0}, 0, 5)},
                 {reals({2, 5, 0}), integers({2, 3, 0}, 0, 5)}},
       .call = [](const Tensors& t) { return take_along_dim(t[0], t[1], 1); },
       .reference = [](const Arrays& a) { return plain_take(a[0], a[1], 1); },
       .refusals = {{{reals({3, 5}), integers({3}, 0, 5)}, "ranks differ"},
                    {{reals({3, 5}), integers({2, 5}, 0, 5)}, "do not broadcast"},
                    {{reals({2, 5}), given({2, 1}, {5, 0})}, "5"}}},
      {.name = "take_along_dim flattened",
       .cases = {{reals({3, 5}), integers({2, 4}, 0, 15)}, {reals({}), integers({}, 0, 1)}},
       .call = [](const Tensors& t) { return take_along_dim(t[0], t[1]); },
       .reference =
           [](const Arrays& a) {
             return generate({a[1].shape.numel()}, [&](const Index& at) { return a[0][whole(a[1][at[0]])]; });
           }},
      {.name = "scatter_add",
       .cases = {{reals({3, 5}), integers({3, 7}, 0, 5), reals({3, 7})},
                 {reals({3, 4, 3}), integers({2, 5, 1}, 0, 4, DType::i32), reals({3, 6, 2})},
                 {reals({3, 5}), integers({3, 0}, 0, 5), reals({3, 0})}},
       .call = [](const Tensors& t) { return scatter_add(t[0], 1, t[1], t[2]); },
       .reference = plain_scatter_add,
       .refusals = {{{reals({3, 5}), integers({4, 2}, 0, 5), reals({4, 2})}, "must fit"},
                    {{reals({2, 5}), given({2, 1}, {5, 0}), reals({2, 1})}, "5"}}},
      {.name = "unravel_index",
       .cases = {{integers({11}, 0, 30)}, {integers({2, 3}, 0, 30, DType::i32)}, {integers({0}, 0, 30)}},
       .call =
           [](const Tensors& t) {
             return stack(unravel_index(t[0], {2, 3, 5}));
           },
       .reference =
           [](const Arrays& a) {
             return generate(a[0].shape.inserted(0, 3), [&](const Index& at) {
               const int64_t position = whole(a[0].at(at));
               return static_cast<double>(Index{position / 15, position / 5 % 3, position % 5}[at[0]]);
             });
           },
       .refusals = {{{given({1}, {30})}, "30"}},
       .differentiable = false}};
  add_spread_for_gather(rows, 0,
                        {{reals({5}), reals({9}), integers({9}, 0, 5)},
                         {reals({3, 37}), reals({2, 2, 37}), integers({2, 2}, 0, 3, DType::i32)},
                         {reals({5, 2}), reals({0, 2}), integers({0}, 0, 5)}});
  add_spread_for_gather(
      rows, 1,
      {{reals({2, 3, 5}), reals({2, 4, 5}), integers({4}, 0, 3)},
       {reals({2, 3, 2, 3}), reals({2, 2, 3}), integers({}, 0, 3)},
       {integers({3, 4}, -9, 9, DType::i32), integers({3, 6}, -9, 9, DType::i32), integers({6}, 0, 4)}});
  add_paired_indices(rows);
  return rows;
}

const Rows indexing_family(indexing_rows);

}  // namespace
}  // namespace spool::test
