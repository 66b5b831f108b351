#include <spool/spool.hpp>

#include <algorithm>
#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/paths.hpp"

using namespace spool;
using namespace spool::test;

namespace {

using TensorVector = std::vector<Tensor>;

/// a * sin(b), three ways.
Tensor wave_by_ops(const TensorVector& in) { return in[0] * sin(in[1]); }
TensorVector wave_gradients_by_ops(const TensorVector& in, const Tensor& /*out*/, const Tensor& grad) {
  return {grad * sin(in[1]), grad * in[0] * cos(in[1])};
}
Tensor wave_by_loop(const TensorVector& in) {
  const Tensor out = zeros_like(in[0]);
  for (int64_t i = 0; i < out.numel(); ++i)
    out.data<double>()[i] = in[0].data<double>()[i] * std::sin(in[1].data<double>()[i]);
  return out;
}
TensorVector wave_gradients_by_loop(const TensorVector& in, const Tensor& /*out*/, const Tensor& grad) {
  const Tensor of_b = grad * in[0];
  for (int64_t i = 0; i < of_b.numel(); ++i) of_b.data<double>()[i] *= std::cos(in[1].data<double>()[i]);
  return {wave_by_loop({grad, in[1]}), of_b};
}

TensorVector passes_gradient(const TensorVector& /*in*/, const Tensor& /*out*/, const Tensor& grad) {
  return {grad};
}

Tensor f64_leaf(const Shape& shape) { return randn(shape, DType::f64).requires_grad_(); }

bool has_host_call(const CompiledStep& step) {
  return to_string(step.report()).find("(host call)") != std::string::npos;
}

}  // namespace

TEST_CASE("a custom op's gradient is that of its backward function, not of its forward one") {
  const Tensor x = floats({0.4F, 1.6F}).requires_grad_();
  const Tensor y = CustomOp(
      "round", [](const auto& in) { return round(in[0]); }, passes_gradient)(x);
  sum(3 * y).backward();
  CHECK(has_values(y, {0, 2}));
  CHECK(has_values(x.grad(), {3, 3}));

  const CustomOp reverse(
      "reverse", [](const auto& in) { return in[0]; },
      [](const auto& /*in*/, const Tensor& /*out*/, const Tensor& grad) {
        return TensorVector{-grad, {}, {}};
      });
  CHECK(has_values(grad(sum(reverse(x, longs({1}), Tensor())), {x})[0], {-1, -1}));
  CHECK(x.is_leaf());
}

TEST_CASE("a custom op made of ops broadcasts, and has higher derivatives") {
  manual_seed(1);
  const CustomOp wave("wave", wave_by_ops, wave_gradients_by_ops);
  CHECK(gradcheck(wave, {f64_leaf({2, 3}), f64_leaf({3})}));
  CHECK(gradgradcheck(wave, {f64_leaf({2, 1}), f64_leaf({3})}));
  const CustomOp growth(
      "growth", [](const auto& in) { return exp(in[0]); },
      [](const auto& /*in*/, const Tensor& out, const Tensor& grad) { return std::vector{out * grad}; });
  CHECK(gradgradcheck(growth, {f64_leaf({3})}));
}

TEST_CASE("a custom op trains alike eagerly and compiled, whichever function reads values") {
  for (const int loops : {0, 1, 2, 3}) {
    CAPTURE(loops);
    const auto make_step = [&](const CustomOp& wave) {
      manual_seed(2);
      const Tensor weight = f64_leaf({3, 2});
      const auto sgd = std::make_shared<optim::SGD>(std::vector{weight}, optim::SGDOptions{.lr = 0.1});
      return [=](const Tensor& x) {
        sgd->zero_grad();
        const Tensor loss = sum(wave(transpose(weight, 0, 1), wave(x, x * sum(weight))));
        loss.backward();
        sgd->step();
        return loss;
      };
    };
    const auto plain = make_step(CustomOp("wave", wave_by_ops, wave_gradients_by_ops));
    const CustomOp wave("wave", (loops & 1) != 0 ? wave_by_loop : wave_by_ops,
                        (loops & 2) != 0 ? wave_gradients_by_loop : wave_gradients_by_ops);
    const auto eager = make_step(wave);
    const auto compiled = compile(make_step(wave));
    for (int step = 0; step < 4; ++step) {
      const Tensor x = randn({2, 3}, DType::f64);
      const Tensor expected = plain(x);
      CHECK(is_close(eager(x), expected, 1e-12));
      CHECK(is_close(compiled(x), expected, 1e-12));
    }
    CHECK(compiled.report().recordings == 1);
    CHECK(has_host_call(compiled) == (loops != 0));
  }
}

TEST_CASE("a backward function that reads values has no second derivative, unless it is an op itself") {
  manual_seed(3);
  const CustomOp wave("wave", wave_by_loop, wave_gradients_by_loop);
  const Tensor a = f64_leaf({3});
  const Tensor b = f64_leaf({3});
  const auto first = [&] { return grad(sum(wave(a, b)), {a}, {.create_graph = true})[0]; };
  const auto second = [&] { return grad(sum(first() + b), {b})[0]; };
  CHECK(is_close(first(), sin(b)));
  CHECK(refuses(second, {"wave", "no second derivative"}));
  CHECK(refuses([&] { compile(second)(); }, {"wave", "no second derivative"}));

  const CustomOp inner("inner", wave_by_loop, wave_gradients_by_ops);
  const CustomOp outer("outer", wave_by_loop, [&](const auto& in, const Tensor& /*out*/, const Tensor& grad) {
    return std::vector{inner(grad, in[1]), grad * in[0] * cos(in[1])};
  });
  CHECK(gradgradcheck(outer, {a, b}));
}

TEST_CASE("what a custom op throws in a compiled step arrives, and no weight changes") {
  const auto root = [](const TensorVector& in) {
    if (in[0].item<float>() <= 1) throw std::domain_error("{x} must be above 1");
    return sqrt(in[0]);
  };
  const Tensor weight = ones({}).requires_grad_();
  optim::SGD sgd({weight}, {.lr = 1});
  const auto step_with = [&](const CustomOp& op) {
    return compile([&, op](const Tensor& x) {
      sgd.zero_grad();
      (2 * weight).backward();
      sgd.step();
      return op(x);
    });
  };
  CHECK(refuses([&] { step_with({"root", root, passes_gradient})(4.0F); }, {"root", "result_like"}));
  const auto step =
      step_with({"root", root, passes_gradient, {.result_like = [](auto& in) { return in[0]; }}});
  CHECK(has_values(step(full({}, 4)), {2}));
  CHECK(refuses([&] { step(zeros({})); }, {"root: {x} must be above 1"}));
  CHECK(step.try_run({zeros({})}, {zeros({})}) == RunStatus::bad_value);
  CHECK(has_values(weight, {-1}));
}

TEST_CASE("a custom op that breaks a rule is named") {
  const Tensor x = ones({3}).requires_grad_();
  const auto total = [](const TensorVector& in) { return sum(in[0]); };
  const auto both_ways = [&](const CustomOp& op, const std::vector<std::string>& parts) {
    const auto step = [&] { sum(op(x)).backward(); };
    CHECK(refuses(step, parts));
    CHECK(refuses([&] { compile(step)(); }, parts));
    CHECK(!x.grad().defined());
  };
  const auto giving = [](const TensorVector& gradients, bool reads) {
    return [=](const TensorVector& /*in*/, const Tensor& /*out*/, const Tensor& grad) {
      if (reads) grad.item<float>();
      return gradients;
    };
  };
  for (const bool reads : {false, true}) {
    both_ways({"mine", total, giving({}, reads)}, {"mine: backward gave 0 gradients for 1 inputs"});
    both_ways({"mine", total, giving({ones({3, 3})}, reads)}, {"mine", "[3, 3]", "input 0", "[3]"});
    both_ways({"mine", total, giving({ones({})}, reads)}, {"mine", "shape []", "[3]"});
  }
  both_ways({"mine", [](auto& /*in*/) { return Tensor(); }, passes_gradient}, {"mine", "undefined"});
  both_ways({"mine", [](auto& in) { return in[0] *= 1; }, passes_gradient}, {"mine", "wrote into"});
  CHECK(refuses([&] { CustomOp("mine", total, {}); }, {"mine", "backward function"}));
  CHECK(refuses([&] { CustomOp("mine", total, passes_gradient)(eye(2).to_sparse()); }, {"mine", "to_dense"}));
}

TEST_CASE("a compiled step refuses a custom op that it could not repeat") {
  const auto replay = [](const CustomOp::Forward& forward, size_t count = 1) {
    compile([&](const Tensor& x) {
      return CustomOp("mine", forward, passes_gradient)(TensorVector(count, x));
    })(full({}, 3));
  };
  const auto sized = [](const TensorVector& in) { return ones({in[0].item<int64_t>()}); };
  CHECK(refuses([&] { replay(sized); }, {"mine", "f32 [3]", "f32 [1] was recorded"}));
  CHECK(refuses([&] { replay(sized, 7); }, {"mine", "at most 6 inputs"}));
  CHECK(refuses([&] { replay([&](const auto& in) { return rand_like(sized(in)); }); }, {"mine", "random"}));
}

TEST_CASE("a custom op exports to C unless it reads values, whatever its name") {
  const ScratchFolder folder;
  const auto export_with = [&](const CustomOp::Forward& forward) {
    const auto step =
        compile([&](const Tensor& x) { return CustomOp("mul", forward, wave_gradients_by_ops)(x, x); });
    step(ones({2}, DType::f64));
    export_c(step, {.name = "net", .directory = folder.path()});
  };
  CHECK_NOTHROW(export_with(wave_by_ops));
  CHECK(refuses([&] { export_with(wave_by_loop); }, {"mul (host call)"}));
}
