// A compiled step acts as eager code does when it meets one tensor, or one memory, by two ways.
#include "tests/support/parity.hpp"

namespace spool::test {
namespace {

TEST_CASE("compile: grad() counts every use of a tensor that comes twice") {
  check_parity([](auto wrap) {
    const Tensor p = randn({3}).requires_grad_();
    const Tensor q = randn({3}).requires_grad_();
    const auto of_first = wrap([](const Tensor& a, const Tensor& b) { return grad(sum(a * b), {a})[0]; });
    const auto of_argument = wrap([&](const Tensor& a) { return grad(sum(a * p), {a})[0]; });
    const auto of_held = wrap([&](const Tensor& a) { return grad(sum(a * p), {p})[0]; });
    return std::vector{of_first(p, q), of_first(p, p), of_argument(q),
                       of_argument(p), of_held(q),     of_held(p)};
  });
}

TEST_CASE("compile: grad() refuses a history outside the step that may lead to its target") {
  const Tensor p = floats({1, 2}).requires_grad_();
  const Tensor doubled = p * 2;
  const auto of_first = compile([](const Tensor& a, const Tensor& b) { return grad(sum(a * b), {a})[0]; });
  CHECK(refuses([&] { of_first(p, doubled); }, {"grad()", "outside", "detach"}));
  CHECK(has_values(of_first(doubled, p), {1, 2}));

  const auto of_argument = compile([&](const Tensor& a) { return grad(sum(a * doubled), {a})[0]; });
  CHECK(has_values(of_argument(ones({2}).requires_grad_()), {2, 4}));
  CHECK(refuses([&] { of_argument(p); }, {"grad", "outside"}));
}

TEST_CASE("compile: slices of one tensor get their gradients from one plan") {
  const auto step = compile([](const Tensor& a, const Tensor& b) { sum(a * b).backward(); });
  const Tensor rows = floats({1, 2, 3}, {3, 1});
  for (const int64_t row : {0, 1}) {
    const Tensor a = select(rows, 0, row).requires_grad_();
    step(a, select(rows, 0, row + 1));
    CHECK(has_values(a.grad(), {double(row) + 2}));
  }
  CHECK(step.report().recordings == 1);
}

TEST_CASE("compile: a write is seen through every borrow of its memory") {
  check_parity([](auto wrap) {
    const Tensor held = randn({400});
    const Tensor other = randn({400});
    const auto part = [&](int64_t start) { return borrow(held.data<float>() + start, {300}); };
    const auto add = wrap([](const Tensor& a, const Tensor& b) {
      const Tensor before = b.clone();
      a += b;
      return before + b * 3;
    });
    const Tensor seen_twice = part(0);
    const auto in_closure = wrap([&] {
      const Tensor before = seen_twice.clone();
      held += 1;
      return before + seen_twice * 3;
    });
    const Tensor owned = slice(held, 0, 20, 320);
    const auto beside_closure = wrap([&](const Tensor& a) { return add(owned, a); });
    return std::vector{add(part(0), slice(other, 0, 0, 300)),
                       add(part(50), part(0)),
                       add(part(0), part(0)),
                       add(owned, part(0)),
                       in_closure(),
                       beside_closure(slice(other, 0, 0, 300)),
                       beside_closure(part(1)),
                       held};
  });
}

TEST_CASE("compile: a gradient that the step puts in a tensor of the closure stays there") {
  check_parity([](auto wrap) {
    const Tensor w = randn({3}).requires_grad_();
    const Tensor flat = zeros({5});
    wrap([&] {
      w.set_grad(slice(flat, 0, 1, 4));
      sum(w * w).backward();
    })();
    sum(w).backward();
    return std::vector{flat, w.grad()};
  });
}

TEST_CASE("compile: try_run never overwrites the gradient of an earlier argument") {
  const auto step = compile([](const Tensor& a) { sum(a * a).backward(); });
  const Tensor p = floats({1}).requires_grad_();
  const Tensor q = floats({3}).requires_grad_();
  step.prepare(p);
  CHECK(step.try_run({p}, {}) == RunStatus::ok);
  CHECK(step.try_run({q}, {}) == RunStatus::no_plan);
  CHECK(has_values(p.grad(), {2}));
  p.set_grad({});
  CHECK(step.try_run({q}, {}) == RunStatus::ok);
  CHECK(has_values(q.grad(), {6}));
}

}  // namespace
}  // namespace spool::test
