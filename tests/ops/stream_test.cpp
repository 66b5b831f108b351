#include "ops/elementwise/kernels/stream.hpp"

#include <spool/spool.hpp>

#include <algorithm>
#include <numeric>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("stream_bytes writes its own bytes alone, at any address and length") {
  std::vector<uint8_t> source(200);
  std::iota(source.begin(), source.end(), 1);
  for (int64_t start = 0; start < 64; start += 3) {
    for (const int64_t bytes : {0, 1, 63, 64, 65, 128, 199}) {
      std::vector<uint8_t> found(300);
      std::vector<uint8_t> expected(300);
      kernels::stream_bytes(found.data() + start, source.data() + 1, bytes);
      kernels::finish_streams();
      std::copy_n(source.begin() + 1, bytes, expected.begin() + start);
      CHECK(found == expected);
    }
  }
}

TEST_CASE("a result that is streamed equals its halves, which are not") {
  const int64_t width = 301;
  const int64_t half = kernels::least_streamed_bytes / (2 * width * 8) + 1;
  const Tensor row = linspace(-1, 1, width, DType::f64);
  const Tensor x = unsqueeze(linspace(-1, 1, 2 * half, DType::f64), 1) + row;
  const Tensor index = 2 * half - 1 - arange(2 * half);
  const ForcedWorkers forced(3);
  const auto same_in_halves = [&](const Tensor& input, const std::function<Tensor(const Tensor&)>& op) {
    const Tensor whole = op(input);
    return std::ranges::all_of(std::array<int64_t, 2>{0, half}, [&](int64_t first) {
      const Tensor expected = op(slice(input, 0, first, first + half));
      return count_nonzero(ne(slice(whole, 0, first, first + half), expected)).item<int64_t>() == 0;
    });
  };
  CHECK(same_in_halves(x, [](const Tensor& part) { return relu(part); }));
  CHECK(same_in_halves(x, [&](const Tensor& part) { return prelu(part, row); }));
  CHECK(same_in_halves(index, [&](const Tensor& part) { return gather(x, part); }));
  const Tensor every_other_row = slice(x, 0, 0, 2 * half, 2);
  CHECK(same_in_halves(cat({arange(half), arange(half)}),
                       [&](const Tensor& part) { return gather(every_other_row, part); }));
}
