#include <spool/spool.hpp>

#include <cmath>
#include <thread>

#include "tests/support/expect.hpp"
#include "tests/support/joined_thread.hpp"

namespace spool::test {
namespace {

Tensor leaf(const std::vector<float>& values) { return floats(values).requires_grad_(); }

TEST_CASE("tape: gradients add up over paths and over calls, and only in leaves") {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * x;
  sum(y + y * x).backward();
  CHECK(has_values(x.grad(), {5, 16}));
  CHECK(!y.grad().defined());
  (x * 1).backward(floats({10, 20}));
  CHECK(has_values(x.grad(), {15, 36}));
}

TEST_CASE("tape: two leaves never share a gradient's memory, nor a leaf the seed's") {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor seed = floats({1, 1});
  (a + b).backward(seed);
  a.grad() *= 5;
  CHECK(has_values(b.grad(), {1, 1}));
  CHECK(has_values(seed, {1, 1}));
}

TEST_CASE("tape: NoGrad and detach stop the history") {
  const Tensor x = leaf({3});
  sum(x * x.detach()).backward();
  CHECK(has_values(x.grad(), {3}));
  {
    const NoGrad guard;
    CHECK(refuses([&] { sum(x).backward(); }, {"backward", "NoGrad"}));
  }
  CHECK(sum(x).requires_grad());
  CHECK(refuses([] { arange(2).requires_grad_(); }, {"i64"}));
  CHECK(refuses([] { leaf({1, 2}).backward(); }, {"[2]", "seed"}));
  CHECK(refuses([] { leaf({1, 2}).backward(ones({3})); }, {"[2]", "[3]"}));
}

TEST_CASE("tape: a second pass needs retain_graph") {
  const Tensor x = leaf({0});
  const Tensor y = exp(x);
  y.backward({.retain_graph = true});
  y.backward();
  CHECK(refuses([&] { y.backward(); }, {"exp", "retain_graph"}));
  CHECK(has_values(x.grad(), {2}));
}

TEST_CASE("tape: a saved tensor that was overwritten is an error, and no gradient changes") {
  const Tensor x = leaf({1, 2});
  const Tensor other = leaf({1, 2});
  const Tensor y = exp(x);
  const Tensor loss = sum(y) + sum(other);
  slice(y.detach(), 0, 0, 1).zero_();
  CHECK(refuses([&] { loss.backward(); }, {"exp"}));
  CHECK(!other.grad().defined());
  const Tensor z = exp(x);
  z += 1;
  CHECK(refuses([&] { sum(z).backward(); }, {"exp"}));
}

TEST_CASE("tape: a write in place enters the history, or is refused") {
  const Tensor x = leaf({1, 2});
  const Tensor y = x + 1;
  y *= x;
  sum(y).backward();
  CHECK(has_values(x.grad(), {3, 5}));
  CHECK(refuses([&] { x += 1; }, {"leaf"}));
  const Tensor base = x * 2;
  const Tensor view = slice(base, 0, 0, 1);
  CHECK(refuses([&] { view.zero_(); }, {"view"}));
  base *= x;
  CHECK(refuses([&] { sum(view).backward(); }, {"view"}));
}

TEST_CASE("tape: a million chained adds are walked and freed without recursion") {
  for (const bool walk : {false, true}) {
    const Tensor x = zeros({}).requires_grad_();
    const Tensor one = ones({});
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + one;
    if (walk) y.backward();
    CHECK(has_values(walk ? x.grad() : y, {walk ? 1 : 1e6}));
  }
}

TEST_CASE("grad: of any tensors, to any order, leaving grad() alone") {
  const Tensor x = leaf({2});
  const Tensor h = x * x;
  Tensor derivative = h * h;
  CHECK(has_values(grad(derivative, {h}, {.retain_graph = true})[0], {8}));
  for (const double expected : {32, 48, 48, 24}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    CHECK(has_values(derivative, {expected}));
  }
  CHECK(!x.grad().defined());
  const Tensor unused = leaf({1});
  CHECK(refuses([&] { grad(x * 2, {x, unused}); }, {"input 1", "allow_unused"}));
  CHECK(!grad(x * 2, {unused}, {.allow_unused = true})[0].defined());
}

TEST_CASE("jacobian and hessian") {
  const Tensor x = floats({2, 3});
  CHECK(is_close(jacobian(
                     [](const Tensor& v) {
                       return cat({v * v, sum(v, {0}, true)});
                     },
                     x),
                 floats({4, 0, 0, 6, 1, 1}, {3, 2})));
  CHECK(is_close(hessian([](const Tensor& v) { return select(v, 0, 0) * pow(select(v, 0, 1), 3); }, x),
                 floats({0, 27, 27, 36}, {2, 2})));
}

TEST_CASE("gradcheck: passes a right gradient, and names the element of a wrong one") {
  const Tensor x = leaf({0.5, 2}).detach().to(DType::f64).requires_grad_();
  CHECK(gradcheck([](const std::vector<Tensor>& v) { return sin(v[0]); }, {x}));
  CHECK(gradgradcheck([](const std::vector<Tensor>& v) { return sin(v[0]); }, {x}));
  const auto wrong = [](const std::vector<Tensor>& v) { return v[0] * v[0].detach(); };
  CHECK(refuses([&] { gradcheck(wrong, {x}); }, {"gradcheck", "input 0"}));
  CHECK(!gradcheck(wrong, {x}, {.raise_exception = false}));
  CHECK(refuses([&] { gradcheck(wrong, {leaf({1})}); }, {"f64"}));
}

TEST_CASE("anomaly mode names the first op whose result or gradient is not finite") {
  const Tensor x = leaf({0, 1});
  const auto step = compile([&] { sum(exp(sqrt(x))).backward(); });
  {
    const DetectAnomaly detect;
    CHECK(refuses([&] { exp(log(x - 1)); }, {"log"}));
    CHECK(refuses([&] { sum(exp(sqrt(x))).backward(); }, {"sqrt", "gradient"}));
    CHECK(refuses([&] { step(); }, {"sqrt", "gradient"}));
  }
  CHECK(std::isinf(sum(log(x)).item<float>()));
}

TEST_CASE("to_dot draws a tape") {
  const std::string drawing = to_dot(sum(tanh(leaf({1, 2}))));
  for (const char* part : {"digraph", "tanh", "sum", "[2]", "->"}) CHECK(drawing.find(part) != drawing.npos);
}

TEST_CASE("tape: gradients from several threads add up in one leaf") {
  const Tensor p = ones({1}).requires_grad_();
  {
    std::vector<JoinedThread> threads(4);
    for (JoinedThread& thread : threads) {
      thread = JoinedThread([&] {
        for (int i = 0; i < 20000; ++i) sum(p * 1).backward();
      });
    }
  }
  CHECK(has_values(p.grad(), {80000}));
}

TEST_CASE("tape: the result of relu6 may be written to, as in PyTorch") {
  for (const bool in_place : {false, true}) {
    const Tensor x = floats({1, 7, -1, 5}).requires_grad_();
    const Tensor y = in_place ? relu6_(x * 1) : relu6(x);
    y += x;
    sum(y).backward();
    CHECK(has_values(x.grad(), {2, 1, 1, 2}));
  }
}

}  // namespace
}  // namespace spool::test
