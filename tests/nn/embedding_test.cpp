#include <spool/core/settings.hpp>
#include <spool/nn/embedding.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

TEST_CASE("embedding reads the padding row but gives it no gradient") {
  for (const bool sparse_grad : {false, true}) {
    const Tensor table = floats({1, 2, 3}, {3, 1}).requires_grad_();
    const Tensor rows =
        embedding(table, longs({2, 0, 2, 0}), {.padding_idx = -1, .sparse_grad = sparse_grad});
    sum(rows).backward();
    CHECK(has_values(rows, {3, 1, 3, 1}));
    CHECK(table.grad().is_sparse() == sparse_grad);
    CHECK(has_values(table.grad().to_dense(), {2, 0, 0}));
  }
  CHECK(refuses(
      [] {
        embedding(ones({3, 1}), longs({0}), {.padding_idx = 3});
      },
      {"padding_idx 3", "3 rows"}));
}

TEST_CASE("embedding_bag equals a reduction of embedding at every width") {
  manual_seed(7);
  for (int64_t width = 1; width < 150; width += 1 + width / 20) {
    CAPTURE(width);
    const ForcedWorkers workers(static_cast<int>(1 + width % 4));
    const Tensor table = randn({11, width}, width % 3 == 0 ? DType::f64 : DType::f32);
    const Tensor ids = randint(0, 11, {5, 6});
    const Tensor rows = embedding(table, ids);
    CHECK(is_close(embedding_bag(table, ids, {.mode = BagMode::sum}), sum(rows, 1)));
    CHECK(is_close(embedding_bag(table, ids), mean(rows, 1)));
    CHECK(same_bits(embedding_bag(table, ids, {.mode = BagMode::max}), amax(rows, 1)));
    const Tensor weights = randn({5, 6}, table.dtype());
    CHECK(is_close(embedding_bag(table, ids, {.mode = BagMode::sum, .per_sample_weights = weights}),
                   sum(rows * unsqueeze(weights, 2), 1)));
  }
}

TEST_CASE("embedding_bag's maximum keeps NaN, and gives a tie's gradient to the first id") {
  const Tensor table = floats({5, 1, 5, NAN, 2, 9}, {3, 2}).requires_grad_();
  const Tensor best = embedding_bag(table, longs({0, 1, 2}, {1, 3}), {.mode = BagMode::max});
  best.backward(ones({1, 2}));
  CHECK(has_values(best, {5, NAN}));
  CHECK(has_values(table.grad(), {1, 0, 0, 1, 0, 0}));
}

TEST_CASE("embedding_bag's mean of f16 rows does not overflow") {
  CHECK(has_values(embedding_bag(full({1, 1}, 60000, DType::f16), longs({0, 0}, {1, 2})), {60000}));
}

TEST_CASE("embedding_bag refuses options that do not go together") {
  const Tensor table = ones({3, 2});
  const Tensor ids = longs({0, 1}, {1, 2});
  CHECK(refuses([&] { embedding_bag(table, ids, {.per_sample_weights = ones({1, 2})}); }, {"BagMode::sum"}));
  CHECK(refuses([&] { embedding_bag(table, ids, {.mode = BagMode::max, .sparse_grad = true}); },
                {"sparse_grad"}));
  CHECK(refuses([&] { embedding_bag(table, longs({0}), longs({}), {.include_last_offset = true}); },
                {"at least one offset"}));
}

TEST_CASE("nn::Embedding starts with a zero padding row") {
  const nn::Embedding layer(4, 3, {.padding_idx = 1});
  CHECK(has_values(layer(longs({1})), {0, 0, 0}));
  CHECK(same_bits(layer(longs({3})), slice(layer.weight, 0, 3, 4)));
  CHECK(layer.state_dict().at("weight").shape() == Shape{4, 3});
  CHECK(layer.settings() == "4, 3, padding_idx=1");
}

TEST_CASE("nn::EmbeddingBag takes offsets and weights, and keeps its gradient sparse") {
  const nn::EmbeddingBag layer(4, 1, {.mode = BagMode::sum, .sparse_grad = true});
  layer.load_state_dict({{"weight", floats({1, 2, 3, 4}, {4, 1})}});
  CHECK(has_values(layer(longs({0, 3, 1, 1}, {2, 2})), {5, 4}));
  const Tensor sums = layer(longs({3, 0, 3}), longs({0, 1, 1}), floats({10, 20, 30}));
  sum(sums).backward();
  CHECK(has_values(sums, {40, 0, 140}));
  CHECK(layer.weight.grad().is_sparse());
  CHECK(has_values(layer.weight.grad().to_dense(), {20, 0, 0, 40}));
}

}  // namespace
}  // namespace spool::test
