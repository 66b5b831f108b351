// Splits, standardisation, scores and tables.
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("a stratified split takes each label's share, and every row once") {
  std::vector<int64_t> values(101, 0);
  for (size_t row = 0; row < 100; row += 5) values[row] = 1;
  values[100] = 2;
  const Tensor labels = longs(values);
  const Split split = stratified_split(labels, {.test_fraction = 0.25, .seed = 3});
  const Tensor held = gather(labels, split.test);
  CHECK(has_values(stack({sum(eq(held, 0)), sum(eq(held, 1)), sum(eq(held, 2))}), {20, 5, 0}));
  const Tensor all_rows = cat({split.train, split.test});
  CHECK(
      same_bits(spread_for_gather(zeros({101}), ones_like(all_rows).to(DType::f32), all_rows), ones({101})));
  CHECK(same_bits(stratified_split(labels, {.test_fraction = 0.25, .seed = 3}).test, split.test));
  CHECK(!same_bits(stratified_split(labels, {.test_fraction = 0.25, .seed = 4}).test, split.test));
  CHECK(shuffled_split(3, {.test_fraction = 0.01}).test.numel() == 1);
  CHECK(refuses([] { shuffled_split(1); }, {"empty"}));
  CHECK(refuses([] { stratified_split(arange(5)); }, {"5 distinct labels"}));
}

TEST_CASE("Standardize gives mean 0 and variance 1, and keeps CSR sparse") {
  const Tensor x = floats({49999, 0.1F, 50001, 0.1F}, {2, 2});
  const nn::Standardize dense(x);
  CHECK(has_values(dense(x), {-1, 0, 1, 0}));
  CHECK(same_bits(dense.inverse(dense(x)), x));
  CHECK(refuses([&] { dense(ones({2, 1})); }, {"2 features", "[2, 1]"}));

  const Tensor csr = floats({-4, 0, 0, 2, 0, 5}, {2, 3}).to_sparse();
  const Tensor scaled = nn::Standardize(csr)(csr);
  CHECK(scaled.is_sparse());
  CHECK(has_values(scaled.to_dense(), {-1, 0, 0, 0.5, 0, 1}));
}

TEST_CASE("accuracy and the confusion matrix take scores, logits or classes") {
  const Tensor labels = longs({0, 1, 1, -100});
  for (const Tensor& output :
       {floats({2, 1, 0, 3, 5, 4, 0, 1}, {4, 2}), floats({-1, 2, -3, 4}), longs({0, 1, 0, 1})}) {
    CHECK(has_values(accuracy(output, labels), {2.0 / 3}, 1e-7));
    CHECK(same_bits(confusion_matrix(output, labels), longs({1, 0, 1, 1}, {2, 2})));
  }
  CHECK(refuses([&] { accuracy(ones({3, 2}), labels); }, {"[3]", "[4]"}));
  CHECK(refuses([&] { confusion_matrix(ones({1, 2}), longs({2})); }, {"label 2", "2 classes"}));
  CHECK(confusion_table(longs({1, 0, 1, 1}, {2, 2}), {"gull", "s\u00e4ger"}) ==
        "actual \\ predicted  gull  s\u00e4ger  recall\n"
        "gull                   1      0   1.000\n"
        "s\u00e4ger                  1      1   0.500\n");
}

TEST_CASE("a model's summary has its layers, shapes and counts") {
  const nn::Sequential model{nn::Standardize(100), nn::Linear(100, 10), nn::ReLU()};
  CHECK(nn::summary(model, zeros({5, 100})) ==
        "layer  type              output    parameters\n"
        "model  Sequential        [5, 10]        1,010\n"
        "  0    Standardize(100)  [5, 100]           0\n"
        "  1    Linear(100, 10)   [5, 10]        1,010\n"
        "  2    ReLU              [5, 10]            0\n"
        "1,010 of 1,010 parameters are trained; 200 more values are in buffers\n");
}
