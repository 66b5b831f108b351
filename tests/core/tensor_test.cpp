#include <spool/format.hpp>
#include <spool/spool.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

TEST_CASE("tensor: ranks 0 to 8, empty tensors, and sizes that cannot be") {
  CHECK(zeros({}).numel() == 1);
  CHECK(ones({1, 2, 1, 2, 1, 2, 1, 2}).dim() == 8);
  CHECK(zeros({3, 0}).to_vector<float>().empty());
  CHECK(refuses([] { zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}); }, {"8"}));
  CHECK(refuses([] { zeros({2, -1}); }, {"[2, -1]"}));
  CHECK(refuses([] { zeros({1LL << 40, 1LL << 40}); }, {"1099511627776"}));
  CHECK(refuses([] { tensor(std::vector<float>{1, 2, 3}, {2, 2}); }, {"3", "[2, 2]"}));
  CHECK(refuses([] { ones({2}).size(1); }, {"dim 1", "[2]"}));
  CHECK(refuses([] { ones({2}).item<float>(); }, {"item", "2"}));
  CHECK(refuses([] { Tensor().numel(); }, {"undefined"}));
}

TEST_CASE("tensor: copies and views share data, and a clone does not") {
  const Tensor x = zeros({2, 3});
  const Tensor clone = x.clone();
  slice(transpose(x, 0, 1), 0, 1, 3).copy_(floats({1, 2}));
  CHECK(has_values(x, {0, 1, 1, 0, 2, 2}));
  CHECK(has_values(clone, {0, 0, 0, 0, 0, 0}));
  const Tensor ramp = arange(5);
  slice(ramp, 0, 1, 5).copy_(slice(ramp, 0, 0, 4));
  CHECK(has_values(ramp, {0, 0, 1, 2, 3}));
  CHECK(refuses([] { expand(ones({1}), {3}).zero_(); }, {"share memory"}));
}

TEST_CASE("tensor: borrowed memory is used in place, and const memory is never written") {
  std::vector<float> memory{1, 2, 3, 4};
  borrow(memory.data(), {2}, {2}) *= 10;
  CHECK(memory == std::vector<float>{10, 2, 30, 4});
  const Tensor fixed = borrow(std::as_const(memory).data(), {2, 2});
  CHECK(fixed.data<const float>() == memory.data());
  CHECK(refuses([&] { fixed.zero_(); }, {"read-only"}));
  CHECK(refuses([&] { fixed.data<float>(); }, {"read-only"}));
  CHECK(refuses([&] { fixed.data<const double>(); }, {"f32", "f64"}));
  CHECK(refuses([&] { transpose(fixed, 0, 1).data<const float>(); }, {"contiguous"}));
  std::array<double, 3> too_few{};
  CHECK(refuses([&] { fixed.copy_to(too_few); }, {"copy_to", "3", "4"}));
}

TEST_CASE("tensor: conversions round to nearest even, and keep inf and NaN") {
  const Tensor x = floats({1 + 0x1p-11F, 1 + 0x3p-11F, 65520, 0x1p-24F, NAN, -INFINITY});
  CHECK(has_values(x.to(DType::f16), {1, 1 + 0x1p-9, INFINITY, 0x1p-24, NAN, -INFINITY}));
  CHECK(has_values(floats({1 + 0x1p-8F, 1 + 0x3p-8F, NAN}).to(DType::bf16), {1, 1 + 0x1p-6, NAN}));
  CHECK(has_values(floats({-1.9F, 1.9F}).to(DType::i32), {-1, 1}));
  CHECK(has_values(floats({0, -0.0F, 0.1F, NAN}).to(DType::boolean), {0, 0, 1, 1}));
  CHECK(longs({(1LL << 60) + 1}).item<int64_t>() == (1LL << 60) + 1);
}

TEST_CASE("tensor: offsets past 2^31 reach the right element") {
  constexpr int64_t columns = (1LL << 30) + 8;
  // Pages that are never touched take no memory.
  const std::unique_ptr<uint8_t, void (*)(void*)> memory(static_cast<uint8_t*>(std::calloc(2, columns)),
                                                         std::free);
  const Tensor x = borrow(memory.get(), {2, columns});
  select(select(x, 0, 1), 0, -1).fill_(7);
  CHECK(memory.get()[2 * columns - 1] == 7);
  CHECK(has_values(slice(x, 1, -2, columns) + 1, {1, 1, 1, 8}));
  CHECK(has_values(gather(flatten(x), longs({2 * columns - 1})), {7}));
  CHECK(has_values(nonzero(x), {1, columns - 1}));
}

TEST_CASE("tensor: printing shows values, shape and dtype, and cuts long dims short") {
  const std::string small = to_string(floats({1, -2.5, 3, 4}, {2, 2}).requires_grad_());
  for (const char* part : {"-2.5", "[2, 2]", "f32"}) CHECK_MESSAGE(small.find(part) != small.npos, small);
  const std::string large = to_string(reshape(arange(1'000'000), {1000, 1000}));
  CHECK(large.size() < 1000);
  CHECK(large.find("999999") != large.npos);
  CHECK(fmt::format("{} {}", Shape{2, 3}, DType::bf16) == "[2, 3] bf16");
}

}  // namespace
}  // namespace spool::test
