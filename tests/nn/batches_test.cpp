#include <spool/core/settings.hpp>
#include <spool/nn/batches.hpp>
#include <spool/nn/progress.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/random.hpp>

#include <algorithm>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

using namespace spool;
using namespace spool::test;

namespace {

using Rows = std::vector<int64_t>;

Rows visited(int64_t count, const BatchOptions& options) {
  Rows rows;
  for (auto [batch] : batches({arange(count)}, options)) {
    for (const int64_t row : batch.to_vector<int64_t>()) rows.push_back(row);
  }
  return rows;
}

}  // namespace

TEST_CASE("batches cover the rows in order") {
  CHECK(visited(5, {.size = 2}) == Rows{0, 1, 2, 3, 4});
  CHECK(visited(5, {.size = 2, .drop_last = true}) == Rows{0, 1, 2, 3});
  CHECK(visited(5, {.size = 2, .start = 1}) == Rows{2, 3, 4});
  CHECK(visited(5, {.size = 2, .rows = longs({4, 1, 4})}) == Rows{4, 1, 4});
  CHECK(visited(2, {.size = INT64_MAX}) == Rows{0, 1});
  CHECK(visited(0, {.size = 2, .shuffle = true}).empty());
  CHECK(batches({arange(5)}, {.size = 2}).size() == 3);
}

TEST_CASE("shuffled batches follow the seed, and can be resumed") {
  manual_seed(1);
  const Rows first = visited(50, {.size = 8, .shuffle = true});
  CHECK(first != visited(50, {.size = 8, .shuffle = true}));
  CHECK(std::is_permutation(first.begin(), first.end(), visited(50, {}).begin()));
  manual_seed(1);
  const Rows whole = visited(50, {.size = 8, .shuffle = true, .seed = 9});
  CHECK(visited(50, {.size = 8, .shuffle = true}) == first);
  CHECK(whole != first);
  CHECK(visited(50, {.size = 8, .shuffle = true, .start = 2, .seed = 9}) ==
        Rows(whole.begin() + 16, whole.end()));
}

TEST_CASE("batches keep the rows of dense and CSR tensors together, in copies") {
  const Tensor data = randn({7, 3});
  const Tensor before = data.clone();
  for (const bool shuffle : {false, true}) {
    for (auto [dense, sparse] : batches({data, data.to_sparse()}, {.size = 3, .shuffle = shuffle})) {
      CHECK(sparse.is_sparse());
      CHECK(same_bits(sparse.to_dense(), dense));
      dense *= 2;
    }
  }
  CHECK(same_bits(data, before));
}

TEST_CASE("batches refuse what does not fit") {
  CHECK(refuses([] { batches({zeros({3, 2}), zeros({4})}, {}); }, {"batches", "[3, 2]", "[4]"}));
  CHECK(refuses([] { batches({zeros({})}, {}); }, {"scalar"}));
  CHECK(refuses([] { visited(5, {.size = 0}); }, {"size", "got 0"}));
  CHECK(refuses([] { visited(5, {.size = 2, .start = 4}); }, {"start 4", "3 batches"}));
  CHECK(refuses([] { visited(5, {.seed = 1}); }, {"shuffle"}));
  CHECK(refuses([] { visited(5, {.rows = longs({7})}); }, {"batches", "7", "5"}));
}

TEST_CASE("a progress bar writes plain lines to a file") {
  const ScratchFile text("");
  std::FILE* file = std::fopen(text.path.c_str(), "wb");
  ProgressBar bar("epoch 1", 10, {.unit = "rows", .out = file});
  bar.advance(10);
  bar.finish("loss 0.5");
  std::fclose(file);
  const std::string line = read_bytes(text.path);
  CHECK(line.starts_with("epoch 1  loss 0.5  "));
  CHECK(line.ends_with(" rows/s\n"));
  CHECK(line.find_first_of("\r\x1b") == std::string::npos);
}
