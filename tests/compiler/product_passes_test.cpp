// The passes that move work into a product, each alone on a recorded graph, and then against eager code.
#include <spool/spool.hpp>

#include <cmath>

#include "targets/cpu/passes.hpp"
#include "tests/support/plans.hpp"

namespace spool::test {
namespace {

using OnProduct = std::function<Tensor(const Tensor& x, const Tensor& w)>;

/// The ops that `pass` leaves of `function`, whose compiled result must equal the eager one.
std::string fused_by(void (*pass)(detail::Rewriter&), const OnProduct& function) {
  manual_seed(1);
  const Tensor x = randn({7, 5}), w = randn({5, 19});
  const auto step = compile(function);
  CHECK(is_close(step(x.clone(), w.clone()), function(x.clone(), w.clone())));
  detail::Graph graph = recorded_graph(step);
  detail::Rewriter rewriter(graph, detail::cpu_target());
  detail::simplify(rewriter);
  rewriter.run(pass);
  return op_names(graph);
}

TEST_CASE("pass: a bias and a residual go into the product") {
  const auto left = [](const OnProduct& function) { return fused_by(detail::fuse_product_adds, function); };
  const Tensor bias = randn({19}), whole = randn({7, 19}), column = randn({7, 1}), larger = randn({2, 7, 19});
  const Tensor turned = transpose(randn({19, 7}), 0, 1);
  CHECK(left([&](auto x, auto w) { return bias + matmul(x, w); }) == "matmul");
  CHECK(left([&](auto x, auto w) { return matmul(x, w) + bias + whole; }) == "matmul+add");
  CHECK(left([&](auto x, auto w) {
          const Tensor u = sin(x), v = sin(w);
          const Tensor two = matmul(x, w) + matmul(x, v);
          return two + matmul(u, w);
        }) == "sin sin matmul matmul+add matmul+add");
  CHECK(left([&](auto x, auto w) { return matmul(x, w) + column; }) == "matmul add");
  CHECK(left([&](auto x, auto w) { return matmul(x, w) + larger; }) == "matmul add");
  CHECK(left([&](auto x, auto w) { return matmul(x, w) + turned; }) == "matmul add");
  CHECK(left([&](auto x, auto w) {
          const Tensor y = matmul(x, w);
          return y + y;
        }) == "matmul add");
}

TEST_CASE("pass: a product stays apart from an add if neither can move") {
  const auto overwritten = [](const Tensor& x, const Tensor& w) {
    const Tensor y = matmul(x, w);
    w += 1;
    return y + select(w, 0, 0);
  };
  CHECK(fused_by(detail::fuse_product_adds, overwritten) == "matmul affine add");
}

TEST_CASE("pass: relu and its backward go into the product, unless the sums have another reader") {
  const auto left = [](const OnProduct& function) {
    return fused_by(detail::fuse_product_activations, function);
  };
  const Tensor gate = randn({7, 19}), row = randn({19});
  CHECK(left([&](auto x, auto w) { return relu(matmul(x, w)); }) == "matmul+relu");
  CHECK(left([&](auto x, auto w) { return relu_backward(gate, matmul(x, w)); }) == "matmul+relu_backward");
  CHECK(left([&](auto x, auto w) { return relu_backward(matmul(x, w), gate); }) == "matmul relu_backward");
  CHECK(left([&](auto x, auto w) { return relu_backward(row, matmul(x, w)); }) == "matmul relu_backward");
  CHECK(left([&](auto x, auto w) { return relu(transpose(matmul(x, w), 0, 1)); }) == "matmul relu");
  CHECK(left([&](auto x, auto w) {
          const Tensor y = matmul(x, w);
          return relu(y) * y;
        }) == "matmul relu mul");
}

TEST_CASE("pass: a fused relu keeps a NaN, and a fused gate stops one") {
  const Tensor x = floats({NAN, 1}, {2, 1}), w = ones({1, 17});
  const Tensor kept = compile([&] { return relu(matmul(x, w)); })();
  CHECK(is_close(kept, matmul(x, w)));
  CHECK(same_bits(compile([&] { return relu_backward(-ones({2, 17}), matmul(x, w)); })(), zeros({2, 17})));
}

TEST_CASE("pass: a product writes its result in the order of dims that a copy would give it") {
  const Shape orders[] = {{0, 2, 1, 3}, {1, 0, 2, 3}, {2, 1, 0, 3}, {2, 0, 1, 3}, {0, 1, 3, 2}};
  for (const Shape& order : orders) {
    for (const int64_t rows : {1, 7}) {
      for (const Shape& right : {Shape{5, 19}, Shape{3, 5, 19}, Shape{2, 3, 5, 16}, Shape{2, 1, 5, 1}}) {
        const Tensor a = randn({2, 3, rows, 5}), b = randn(right);
        const ForcedWorkers workers(rows == 1 ? 1 : 4);
        const std::string left = fused_by(detail::fuse_product_permutes, [&](auto, auto) {
          return permute(matmul(a, b), order).contiguous();
        });
        const bool keeps_columns = order[3] == 3 || rows == 1 || right.back() == 1;
        CHECK(left == (keeps_columns ? "matmul" : "matmul copy"));
      }
    }
  }
  CHECK(fused_by(detail::fuse_product_permutes, [](auto x, auto w) {
          return slice(matmul(x, w), 0, 0, 7, 2).contiguous();
        }) == "matmul copy");
}

using MakeOptimizer = std::function<optim::Optimizer(const std::vector<Tensor>&)>;
using LossOf = std::function<Tensor(const std::vector<Tensor>& weights, const Tensor& x)>;

/// Trains copies of the weights eagerly, compiled, and compiled for three workers, and compares them. Gives
/// the number of kernels named `fused`.
int64_t train_three_ways(const std::vector<Tensor>& start, const MakeOptimizer& make_optimizer,
                         const LossOf& loss_of, const std::vector<Tensor>& batches, const char* fused,
                         const CompileOptions& options = {}) {
  std::vector<Tensor> trained[3];
  int64_t count = 0;
  for (int way = 0; way < 3; ++way) {
    const ForcedWorkers workers(way == 2 ? 3 : 1);
    std::vector<Tensor>& weights = trained[way];
    for (const Tensor& weight : start) weights.push_back(weight.clone().requires_grad_());
    optim::Optimizer optimizer = make_optimizer(weights);
    const auto eager = [&](const Tensor& x) {
      optimizer.zero_grad();
      loss_of(weights, x).backward();
      optimizer.step();
    };
    const auto compiled = compile(eager, options);
    for (const Tensor& x : batches) {
      way == 0 ? eager(x) : compiled(x);
      optimizer.set_lr(optimizer.lr() / 2);
    }
    count = count_kernels(compiled, fused);
  }
  for (size_t i = 0; i < start.size(); ++i) {
    CHECK(!is_close(trained[1][i], start[i]));
    CHECK(is_close(trained[1][i], trained[0][i]));
    CHECK(same_bits(trained[2][i], trained[1][i]));
  }
  return count;
}

Tensor two_layer_loss(const std::vector<Tensor>& weights, const Tensor& x) {
  return mean(sin(matmul(tanh(linear(x, weights[0])), weights[1])));
}
optim::Optimizer plain_descent(const std::vector<Tensor>& weights) {
  return optim::SGD(weights, {.lr = 0.5});
}

TEST_CASE("pass: every optimizer takes its gradient straight from the product") {
  const MakeOptimizer optimizers[] = {
      plain_descent,
      [](const auto& w) { return optim::SGD(w, {.lr = 0.5, .maximize = true}); },
      [](const auto& w) { return optim::SGD(w, {.lr = 0.5, .weight_decay = 0.1}); },
      [](const auto& w) { return optim::SGD(w, {.lr = 0.5, .momentum = 0.9, .nesterov = true}); },
      [](const auto& w) { return optim::AdamW(w, {.lr = 0.01, .eps = 1e-4}); },
      [](const auto& w) { return optim::Adagrad(w, {.eps = 1e-4}); },
      [](const auto& w) { return optim::RMSprop(w, {.eps = 1e-3, .momentum = 0.5, .centered = true}); }};
  manual_seed(2);
  const int64_t sizes[][3] = {{1, 32, 48}, {9, 47, 45}, {20, 300, 190}};
  for (const auto& [batch, inputs, hidden] : sizes) {
    const std::vector<Tensor> start{randn({hidden, inputs}) / 8, randn({hidden, 32}) / 8};
    const std::vector<Tensor> batches{randn({batch, inputs}), randn({batch, inputs}), randn({batch, inputs})};
    for (const MakeOptimizer& make : optimizers)
      CHECK(train_three_ways(start, make, two_layer_loss, batches, "matmul+update") == 2);
  }
}

TEST_CASE("pass: an update takes a gradient that is several blocks wide, or high") {
  manual_seed(2);
  const MakeOptimizer momentum = [](const auto& w) { return optim::SGD(w, {.lr = 0.01, .momentum = 0.9}); };
  const LossOf one_layer = [](const auto& w, const Tensor& x) { return sum(sin(linear(x, w[0]))); };
  for (const Shape& shape : {Shape{21, 2500}, Shape{2500, 37}}) {
    const std::vector<Tensor> batches{randn({9, shape[1]}) / 8, randn({9, shape[1]}) / 8};
    CHECK(train_three_ways({randn(shape) / 8}, momentum, one_layer, batches, "matmul+update") == 1);
  }
}

TEST_CASE("pass: a gradient that is kept, checked or added to another is stored") {
  manual_seed(3);
  const std::vector<Tensor> start{randn({16, 16}) / 4, randn({16, 16}) / 4},
      batches{randn({5, 16}), randn({5, 16})};
  CHECK(train_three_ways(start, plain_descent, two_layer_loss, batches, "matmul+update",
                         {.keep_grads = true}) == 0);
  CHECK(train_three_ways(start, plain_descent, two_layer_loss, batches, "matmul+update",
                         {.skip_nonfinite = true}) == 0);
  const LossOf tied = [](const auto& w, const Tensor& x) { return two_layer_loss({w[0], w[0]}, x); };
  CHECK(train_three_ways({start[0]}, plain_descent, tied, batches, "matmul+update") == 0);
  // The weight is a factor of its own gradient, which must not see it half updated.
  const LossOf squared = [](const auto& w, const Tensor& x) {
    return sum(linear(w[0].detach(), w[0]) * mean(x));
  };
  CHECK(train_three_ways({start[0]}, plain_descent, squared, batches, "matmul+update") == 0);
}

TEST_CASE("pass: plain SGD goes straight to the rows of a table") {
  constexpr const char* fused = "sparse_spread_rows+sgd";
  manual_seed(4);
  const std::vector<Tensor> ids{longs({3, 0, 3, 10, 3, 1}), longs({1, 1, 9, 2, 0, 3, 7, 7})};
  const LossOf embedded = [](const auto& w, const Tensor& x) {
    return sum(sin(embedding(w[0], x, {.padding_idx = 0, .sparse_grad = true})));
  };
  const LossOf multiplied = [](const auto& w, const Tensor& x) { return sum(sin(matmul(x, w[0]))); };
  const LossOf by_columns = [](const auto& w, const Tensor& x) { return sum(sin(linear(x, w[0]))); };
  const MakeOptimizer ascent = [](const auto& w) { return optim::SGD(w, {.lr = 0.1, .maximize = true}); };
  const MakeOptimizer lazy_adam = [](const auto& w) { return optim::Adam(w, {.lazy = true}); };
  for (const DType dtype : {DType::f32, DType::f64}) {
    std::vector<Tensor> features;
    for (const double threshold : {1.0, 0.0, 99.0, 0.5})
      features.push_back(relu(randn({9, 11}) - threshold).to(dtype).to_sparse());
    const Tensor table = randn({11, 37}).to(dtype);
    CHECK(train_three_ways({table}, plain_descent, embedded, ids, fused) == 1);
    CHECK(train_three_ways({table}, ascent, multiplied, features, fused) == 1);
    CHECK(train_three_ways({table}, lazy_adam, embedded, ids, fused) == 0);
    CHECK(train_three_ways({table}, plain_descent, embedded, ids, fused, {.keep_grads = true}) == 0);
    CHECK(train_three_ways({randn({5, 11}).to(dtype)}, plain_descent, by_columns, features, fused) == 0);
  }
}

}  // namespace
}  // namespace spool::test
