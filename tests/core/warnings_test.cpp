#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

TEST_CASE("warnings: a loss that broadcasts gives PyTorch's value, and says so once") {
  const Tensor column = floats({1, 2, 3}, {3, 1});
  const Tensor row = floats({1, 2, 3});
  CHECK(warns(
      [&] {
        CHECK(has_values(mse_loss(column, row), {4.0 / 3}, 1e-6));
        mse_loss(ones({2, 1}), ones({2}));
      },
      {"mse_loss", "[3, 1]", "[3]", "[3, 3]"}));
  const auto others = [&] { l1_loss(column, row), huber_loss(column, row), smooth_l1_loss(column, row); };
  CHECK(warnings_of(others).size() == 3);
  CHECK(warns([&] { kl_div(column, row); }, {"kl_div"}));
  CHECK(warnings_of([&] { mse_loss(row, zeros({})), mse_loss(reshape(row, {1, 3}), row); }).empty());
}

TEST_CASE("warnings: a handler that throws stops the op each time") {
  set_warning_handler([](std::string_view text) { throw Error(std::string(text)); });
  for (int i = 0; i < 2; ++i) CHECK(refuses([] { mse_loss(ones({2, 1}), ones({2})); }, {"broadcast"}));
  set_warning_handler({});
}

TEST_CASE("warnings: backward() with create_graph names grad()") {
  const Tensor w = ones({2}).requires_grad_();
  CHECK(warns([&] { sum(w * w).backward({.create_graph = true}); }, {"create_graph", "grad()"}));
  w.set_grad({});
}

template <class Second>
constexpr int calls_that_take = int {
  requires(Tensor x, Second second) { var(x, second); }  // namespace
}  // namespace spool::test
+ int {
  requires(Tensor x, Second second) { stddev(x, second); }
}
+ int {
  requires(Tensor x, Second second) { sum(x, second); }
}
+ int {
  requires(Tensor x, Second second) { max(x, second); }
}
+ int {
  requires(Tensor x, Second second) { argmin(x, second); }
}
+ int{requires(Tensor x, Second second){sort(x, second);
}  // namespace
};  // namespace spool::test
static_assert(calls_that_take<int> == 6 && calls_that_take<size_t> == 6);
static_assert(calls_that_take<bool> == 0 && calls_that_take<double> == 0, "a flag or a bound is no dim");

}  // namespace
}  // namespace spool::test
