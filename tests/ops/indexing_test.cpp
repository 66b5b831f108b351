#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <memory>
#include <numeric>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

template <class Dim>
constexpr bool gathers_in_pytorch_order = requires(Tensor x, Dim dim) {
  gather(x, dim, x);
};
static_assert(!gathers_in_pytorch_order<int> && !gathers_in_pytorch_order<int64_t>);

int64_t below(int64_t limit) { return randint(0, limit, {}).item<int64_t>(); }
/// Small whole numbers, so that every sum below is exact.
Tensor whole_numbers(const Shape& shape) { return randint(-9, 10, shape).to(DType::f64); }
double inner_product_of(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  const std::vector<double> first = a.to_vector<double>();
  return std::inner_product(first.begin(), first.end(), b.to_vector<double>().begin(), 0.0);
}

TEST_CASE("each spread is the adjoint of its forward, at any rank and dim") {
  manual_seed(3);
  for (int trial = 0; trial < 200; ++trial) {
    CAPTURE(trial);
    const ForcedWorkers workers(1 + trial % 3);
    Shape shape;
    for (int rank = 0; rank <= trial % 4; ++rank) shape.push_back(1 + below(6));
    const int64_t dim = below(shape.rank());
    const Tensor x = whole_numbers(shape);

    const Tensor index = randint(0, shape[dim], trial % 5 == 0 ? Shape{2, below(4)} : Shape{below(9)});
    const Tensor gathered = gather(x, index, dim);
    const Tensor y = whole_numbers(gathered.shape());
    CHECK(inner_product_of(gathered, y) ==
          inner_product_of(x, spread_for_gather(zeros_like(x), y, index, dim)));

    // copy_indexed has that adjoint when no write hides another, so these runs lie side by side, last first.
    const int64_t run = 1 + below(shape[dim]);
    const int64_t count = below(5);
    const Tensor src = randint(0, shape[dim] - run + 1, {count});
    const Tensor dst = (count - 1 - arange(count)) * run;
    const Tensor copied = copy_indexed(x, dim, src, dst, run);
    const Tensor z = whole_numbers(copied.shape());
    CHECK(inner_product_of(copied, z) ==
          inner_product_of(x, spread_for_copy_indexed(zeros_like(x), z, dim, src, dst, run)));

    const Tensor distinct = arange(0, shape[dim], 2);
    const Tensor picks = randint(0, 3, distinct.shape());
    const Tensor collection = whole_numbers(shape.replaced(dim, 3));
    CHECK(inner_product_of(spread(zeros_like(x), collection, dim, distinct, picks), x) ==
          inner_product_of(collection,
                           spread_for_copy_indexed(zeros_like(collection), x, dim, picks, distinct)));

    const Tensor along = randint(0, shape[dim], shape.replaced(dim, below(5)));
    const Tensor w = whole_numbers(along.shape());
    CHECK(inner_product_of(take_along_dim(x, along, dim), w) ==
          inner_product_of(x, scatter_add(zeros_like(x), dim, along, w)));
  }
}

TEST_CASE("a repeated index of gather adds up in the gradient") {
  const Tensor x = floats({1, 2, 3}).requires_grad_();
  gather(x, longs({1, 1})).backward(floats({2, 5}));
  CHECK(has_values(x.grad(), {0, 7, 0}));
}

TEST_CASE("a source that copy_indexed overwrites gets no gradient") {
  const Tensor x = floats({4, 9}).requires_grad_();
  const Tensor y = copy_indexed(x, 0, longs({0, 1}), longs({0, 0}));
  y.backward(ones({2}));
  CHECK(has_values(y, {9, 0}));
  CHECK(has_values(x.grad(), {0, 1}));
}

TEST_CASE("spread_for_gather adds in the order of the indices, on any number of threads") {
  const Tensor terms = expand(floats({1e8F, 1, -1e8F, 1}, {4, 1}), {4, 257});
  for (int count = 1; count <= 7; ++count) {
    const ForcedWorkers workers(count);
    const Tensor sums = spread_for_gather(zeros({5, 257}), terms, longs({3, 3, 3, 3}));
    CHECK(same_bits(select(sums, 0, 3), ones({257})));
  }
}

TEST_CASE("gather and spread move every dtype at every width") {
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16, DType::i8, DType::u8, DType::i32,
                            DType::i64, DType::boolean}) {
    for (const int64_t width : {1, 2, 7, 8, 17, 33, 70, 300, 531}) {
      const ForcedWorkers workers(3);
      const Tensor x = randint(0, 50, {3, width}).to(dtype);
      const Tensor reversed = stack({select(x, 0, 2), select(x, 0, 1), select(x, 0, 0)});
      const Tensor index = longs({2, 1, 0});
      CHECK(same_bits(gather(x, index), reversed));
      CHECK(same_bits(spread(x, x, 0, arange(3), index), reversed));
      CHECK(
          same_bits(spread_for_gather(x, x, index), (x.to(DType::f64) + reversed.to(DType::f64)).to(dtype)));
    }
  }
}

TEST_CASE("gather takes views of any strides") {
  const Tensor x = reshape(arange(120), {2, 3, 4, 5});
  const Tensor index = slice(longs({1, 9, 0, 9, 1}), 0, 0, 5, 2);
  for (const Tensor& view : {permute(x, {3, 1, 0, 2}), slice(x, 3, 1, 5, 2), slice(x, 1, 1, 3),
                             expand(select(x, 0, 1), {2, 3, 4, 5})}) {
    for (int64_t dim = 0; dim < 4; ++dim) {
      CHECK(same_bits(gather(view, index, dim), gather(view.contiguous(), longs({1, 0, 1}), dim)));
    }
  }
}

TEST_CASE("gather reaches past 2^31 elements") {
  const int64_t size = (int64_t{1} << 31) + 8;
  // Only the pages that are written take memory.
  const std::unique_ptr<uint8_t[]> memory(new uint8_t[static_cast<size_t>(size)]);
  const Tensor x = borrow(memory.get(), {size});
  spread_(x, tensor<uint8_t>({7}), 0, longs({size - 1}), longs({0}));
  CHECK(memory[static_cast<size_t>(size - 1)] == 7);
  CHECK(has_values(gather(x, longs({size - 1})), {7}));
}

TEST_CASE("a spread in place reads a source that shares its memory first") {
  const Tensor x = floats({1, 2, 3});
  CHECK(has_values(spread_(x, x, 0, longs({1, 2}), longs({0, 1})), {1, 1, 2}));
  CHECK(has_values(spread_for_gather_(x, slice(x, 0, 0, 2), longs({1, 2})), {1, 2, 3}));

  float values[] = {1, 2, 3};
  CHECK(has_values(copy_indexed_(borrow(values, {3}), borrow(values, {2}), 0, arange(2), longs({1, 2})),
                   {1, 1, 2}));

  const Tensor index = longs({1, 0});
  CHECK(has_values(spread_for_gather_(index, longs({100, 10}), index), {11, 100}));
}

TEST_CASE("a spread in place writes through a view") {
  const Tensor x = zeros({2, 3});
  spread_for_gather_(select(x, 1, 1), floats({5, 2}), longs({1, 1}));
  CHECK(has_values(x, {0, 0, 0, 0, 7, 0}));
}

TEST_CASE("a spread in place that is refused changes nothing") {
  const Tensor x = ones({5});
  const Tensor two = floats({8, 9});
  CHECK(refuses([&] { spread_for_gather_(x, two, longs({0, 5})); }, {"spread_for_gather_", "5"}));
  CHECK(refuses([&] { spread_(x, two, 0, longs({0, -1}), longs({0, 1})); }, {"spread_", "-1", "5"}));
  CHECK(refuses([&] { spread_for_copy_indexed_(x, two, 0, longs({0, 4}), longs({0, 0}), 2); }, {"4", "5"}));
  CHECK(refuses([&] { copy_indexed_(x, two, 0, longs({0}), longs({0}), 0); }, {"copy_num", "0"}));
  CHECK(refuses([&] { spread_for_gather_(x, Tensor(), longs({0})); }, {"undefined"}));
  x.requires_grad_();
  CHECK(refuses([&] { spread_for_gather_(x, two, longs({0, 1})); }, {"spread_for_gather_", "leaf"}));
  CHECK(has_values(x, {1, 1, 1, 1, 1}));
}

TEST_CASE("a spread in place enters the history, and is noticed by a rule that saved its target") {
  const Tensor source = floats({2, 3}).requires_grad_();
  const Tensor target = zeros({3});
  spread_for_gather_(target, source, longs({2, 0}));
  target.backward(floats({10, 20, 30}));
  CHECK(has_values(source.grad(), {30, 10}));

  const Tensor factor = floats({4, 5});
  const Tensor product = source * factor;
  spread_for_gather_(factor, floats({1}), longs({0}));
  CHECK(refuses([&] { product.backward(ones({2})); }, {"mul"}));
}

TEST_CASE("index_select and take_along_dim take a scalar") {
  const Tensor x = full({}, 4);
  CHECK(same_bits(index_select(x, 0, longs({0})), x));
  CHECK(same_bits(take_along_dim(x, longs({0}, {}), 0), x));
}

TEST_CASE("brackets with a tensor refuse a write, which would reach only a copy") {
  const Tensor x = floats({1, -2, 3}), mask = tensor({true, false, true});
  CHECK(refuses([&] { x[mask] += 1; }, {"read-only"}));
  CHECK(refuses([&] { x[longs({0, 2})].zero_(); }, {"read-only"}));
  x[1] += 1;
  CHECK(has_values(x, {1, -1, 3}));
}

}  // namespace
}  // namespace spool::test
