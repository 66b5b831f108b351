#include <spool/ops/embedding.hpp>

#include <algorithm>

#include "tests/table/table.hpp"

namespace spool::test {
namespace {

Row embedding_row(const std::string& name, const EmbeddingOptions& options) {
  return {.name = name,
          .cases = {{reals({5, 3}), integers({7}, 0, 5)},
                    {reals({4, 19}), integers({2, 3}, 0, 4, DType::i32)},
                    {reals({5, 3}), integers({}, 0, 5)},
                    {reals({5, 3}), integers({0}, 0, 5)}},
          .call = [=](const Tensors& t) { return embedding(t[0], t[1], options); },
          .reference =
              [](const Arrays& a) {
                const int64_t last = a[1].shape.rank();
                return generate(a[1].shape.inserted(last, a[0].shape[1]), [&](const Index& at) {
                  return a[0].at({static_cast<int64_t>(a[1].at(at.erased(last))), at[last]});
                });
              },
          .refusals = {{{reals({5, 3}), given({2}, {1, 5})}, "5"},
                       {{reals({5, 3}), given({1}, {-1})}, "-1"},
                       {{reals({5}), given({1}, {0})}, "[count, width]"}}};
}

/// The arrays are the table, ids, offsets and perhaps weights.
Array plain_bags(const Arrays& a, const EmbeddingBagOptions& options) {
  std::vector<double> bounds = a[2].values;
  if (!options.include_last_offset) bounds.push_back(static_cast<double>(a[1].values.size()));
  return generate({std::ssize(bounds) - 1, a[0].shape[1]}, [&](const Index& at) {
    std::vector<double> terms;
    const auto bag = static_cast<size_t>(at[0]);
    for (auto i = static_cast<int64_t>(bounds[bag]); i < static_cast<int64_t>(bounds[bag + 1]); ++i) {
      const auto id = static_cast<int64_t>(a[1][i]);
      if (id != options.padding_idx) terms.push_back(a[0].at({id, at[1]}) * (a.size() > 3 ? a[3][i] : 1));
    }
    if (terms.empty()) return 0.0;
    if (options.mode == BagMode::max) return *std::max_element(terms.begin(), terms.end());
    double sum = 0;
    for (const double term : terms) sum += term;
    return options.mode == BagMode::mean ? sum / static_cast<double>(terms.size()) : sum;
  });
}

Row bag_row(const std::string& setting, const EmbeddingBagOptions& options, bool weighted = false) {
  Row row{.name = "embedding_bag " + setting,
          .cases = {{reals({5, 3}), given({9}, {1, 4, 4, 2, 2, 0, 3, 2, 1}), given({5}, {0, 3, 3, 5, 8})},
                    {reals({4, 19}), integers({7}, 0, 4, DType::i32), given({3}, {0, 2, 7}, DType::i32)},
                    {reals({3, 3}), integers({0}, 0, 3), given({2}, {0, 0})}},
          .call =
              [=](const Tensors& t) {
                EmbeddingBagOptions with_weights = options;
                if (t.size() > 3) with_weights.per_sample_weights = t[3];
                return embedding_bag(t[0], t[1], t[2], with_weights);
              },
          .reference = [=](const Arrays& a) { return plain_bags(a, options); },
          .refusals =
              {{{reals({5, 3}), given({2}, {1, 5}), given({2}, {0, 1})}, "5"},
               {{reals({5, 3}), integers({4}, 0, 5), given({2}, {1, 2})}, "first offset must be 0, got 1"},
               {{reals({5, 3}), integers({4}, 0, 5), given({3}, {0, 3, 2})}, "got 2 after 3"},
               {{reals({5, 3}), integers({4}, 0, 5), given({2}, {0, 5})}, "offset 5 is beyond the 4 ids"},
               {{reals({5, 3}), integers({4}, 0, 5), reals({2})}, "offsets must be i32 or i64"},
               {{reals({5, 3}), integers({2, 2}, 0, 5), given({2}, {0, 1})}, "one dim"},
               {{reals({5, 3}), integers({4}, 0, 5), given({2}, {0, 1}), reals({3})}, "per_sample_weights"}}};
  if (weighted) {
    for (std::vector<Input>& inputs : row.cases) inputs.push_back(reals(inputs[1].shape));
  }
  return row;
}

std::vector<Row> embedding_rows() {
  return {embedding_row("embedding", {}),
          embedding_row("embedding with sparse_grad", {.sparse_grad = true}),
          bag_row("sum", {.mode = BagMode::sum}),
          bag_row("mean with padding", {.padding_idx = 2}),
          bag_row("mean with sparse_grad", {.sparse_grad = true}),
          bag_row("max with padding", {.mode = BagMode::max, .padding_idx = 2}),
          bag_row("weighted, with padding and a last offset",
                  {.mode = BagMode::sum, .include_last_offset = true, .padding_idx = 2}, true),
          bag_row("weighted, with padding and sparse_grad",
                  {.mode = BagMode::sum, .padding_idx = 2, .sparse_grad = true}, true),
          {.name = "embedding_bag of 2-D ids",
           .cases = {{reals({5, 3}), integers({3, 4}, 0, 5), reals({3, 4})},
                     {reals({5, 3}), integers({3, 0}, 0, 5), reals({3, 0})},
                     {reals({5, 3}), integers({0, 4}, 0, 5), reals({0, 4})}},
           .call =
               [](const Tensors& t) {
                 return embedding_bag(t[0], t[1], {.mode = BagMode::sum, .per_sample_weights = t[2]});
               },
           .reference =
               [](const Arrays& a) {
                 const Array offsets = generate({a[1].shape[0]}, [&](const Index& at) {
                   return static_cast<double>(at[0] * a[1].shape[1]);
                 });
                 return plain_bags({a[0], a[1], offsets, a[2]}, {.mode = BagMode::sum});
               },
           .refusals = {{{reals({5, 3}), integers({4}, 0, 5), reals({4})}, "[bags, length]"},
                        {{reals({5, 3}), integers({2, 3}, 0, 5), reals({3, 2})}, "do not match"}}}};
}

const Rows embedding_family(embedding_rows);

}  // namespace
}  // namespace spool::test
