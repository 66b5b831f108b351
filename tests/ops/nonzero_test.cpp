#include <spool/core/settings.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/nonzero.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

Tensor coordinates_by_division(const Tensor& mask) {
  const std::vector<uint8_t> flags = mask.to_vector<uint8_t>();
  std::vector<int64_t> positions;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != 0) positions.push_back(static_cast<int64_t>(i));
  }
  return stack(unravel_index(longs(positions), mask.shape()), 1);
}

TEST_CASE("nonzero counts NaN and denormals, but not -0.0") {
  CHECK(same_bits(nonzero(floats({0, -0.0F, NAN, 1e-45F})), longs({2, 3}, {2, 1})));
  CHECK(has_values(count_nonzero(floats({0, -0.0F, NAN, 1e-45F}), 0), {2}));
  for (const DType dtype : {DType::f64, DType::f16, DType::bf16}) {
    CHECK(has_values(nonzero(floats({0, -0.0F, NAN, -2}).to(dtype)), {2, 3}));
  }
  CHECK(has_values(nonzero(tensor<int8_t>({0, -128})), {1}));
  CHECK(has_values(nonzero(tensor<int32_t>({0, INT32_MIN})), {1}));
  CHECK(has_values(nonzero(longs({0, INT64_MIN})), {1}));
}

TEST_CASE("nonzero of a scalar has no columns") {
  CHECK(nonzero(full({}, 7)).shape() == Shape{1, 0});
  CHECK(nonzero(zeros({})).shape() == Shape{0, 0});
}

TEST_CASE("nonzero is right at every rank, density and thread count") {
  manual_seed(5);
  int count = 0;
  for (const Shape& shape : {Shape{20001}, Shape{9001, 2}, Shape{2, 9001}, Shape{17000, 1}, Shape{31, 29, 23},
                             Shape{9, 1, 45, 43}, Shape{7, 5, 9, 11, 6}, Shape{3, 4, 3, 5, 1, 4, 9, 3}}) {
    for (const double density : {0.0, 0.002, 0.3, 1.0}) {
      const Tensor mask = rand(shape) < density;
      const Tensor expected = coordinates_by_division(mask);
      const ForcedWorkers workers(1 + ++count % 5);
      CHECK(same_bits(nonzero(mask), expected));
      const int64_t cut = expected.size(0) * 2 / 3;
      CHECK(same_bits(nonzero(mask, {.size = cut}), slice(expected, 0, 0, cut)));
    }
  }
}

TEST_CASE("nonzero finds each place of a word and of the tail, in every dtype") {
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16, DType::i8, DType::u8, DType::i32,
                            DType::i64, DType::boolean}) {
    for (int64_t place = 0; place < 71; ++place) {
      CHECK(same_bits(where(eq(arange(71), place).to(dtype)), longs({place}, {1, 1})));
    }
  }
}

TEST_CASE("nonzero refuses a negative size") {
  CHECK(refuses([] { nonzero(ones({2}), {.size = -1}); }, {"nonzero", "-1"}));
}

}  // namespace
}  // namespace spool::test
