// Sparse tensors in whole steps, eager and compiled.
#include <spool/compiler/compile.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/sparse.hpp>
#include <spool/ops/views.hpp>
#include <spool/optim/clip.hpp>
#include <spool/optim/optimizers.hpp>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

namespace {

using Model = std::function<Tensor(const Tensor& x, const Tensor& weight)>;
using Step = std::function<Tensor(const Tensor&)>;

Tensor batch_with(int64_t entries) {
  return sparse_coo(randint(0, 6, {entries}), randint(0, 40, {entries}), randn({entries}), {6, 40});
}

Step training_step(const Model& model, const Tensor& weight) {
  return [=, sgd = std::make_shared<optim::SGD>(std::vector{weight}, optim::SGDOptions{.lr = 0.1})](
             const Tensor& x) {
    sgd->zero_grad();
    const Tensor loss = sum(tanh(model(x, weight)));
    loss.backward();
    clip_grad_norm_({weight}, 2);
    sgd->step();
    return loss;
  };
}

}  // namespace

TEST_CASE("sparse steps train as dense ones do, with one recording however nnz varies") {
  const std::pair<Shape, Model> models[] = {
      {{40, 9}, [](const Tensor& x, const Tensor& w) { return matmul(x, w); }},
      {{40}, [](const Tensor& x, const Tensor& w) { return matmul(x, w); }},
      {{9, 40}, [](const Tensor& x, const Tensor& w) { return linear(leaky_relu(x), w); }},
      {{40, 9}, [](const Tensor& x, const Tensor& w) { return matmul(relu(x), w) * matmul(x * 2, w); }},
      {{40}, [](const Tensor& x, const Tensor& w) { return sum(prelu(x, w) + relu(x * w), 1); }},
      {{3, 6}, [](const Tensor& x, const Tensor& w) { return matmul(w, x); }},
      {{6, 40}, [](const Tensor& x, const Tensor& w) { return linear(relu(w) * x, x).to_dense(); }},
      {{}, [](const Tensor& x, const Tensor& w) {
         return gather(slice(x * w, 0, 1, 5), longs({3, 3, 0}));
       }}};
  manual_seed(5);
  for (size_t i = 0; i < std::size(models); ++i) {
    CAPTURE(i);
    const auto& [shape, model] = models[i];
    const Tensor start = randn(shape) / 4;
    const Tensor weights[] = {start.clone().requires_grad_(), start.clone().requires_grad_(),
                              start.clone().requires_grad_()};
    const Step dense = training_step(model, weights[0]);
    const Step eager = training_step(model, weights[1]);
    const auto compiled = compile(training_step(model, weights[2]));
    for (const int64_t entries : {20, 7, 0, 1, 300, 33}) {
      CAPTURE(entries);
      const Tensor x = batch_with(entries);
      const Tensor loss = dense(x.to_dense());
      CHECK(is_close(eager(x), loss, 1e-4));
      CHECK(is_close(compiled(x), loss, 1e-4));
      CHECK(is_close(weights[1], weights[0], 1e-4));
      CHECK(is_close(weights[2], weights[0], 1e-4));
    }
    CHECK(compiled.report().recordings == 1);
  }
}

TEST_CASE("a compiled step builds, checks and returns CSR tensors") {
  const auto step = compile([](const Tensor& row_ptr, const Tensor& cols, const Tensor& values) {
    const Tensor x = sparse_csr(row_ptr, cols, values, {2, 3});
    return relu_backward(x, x.to_dense().to_sparse());
  });
  const Tensor first = step(longs({0, 2, 3}), longs({0, 2, 1}), floats({-1, 2, 3}));
  const Tensor second = step(longs({0, 0, 2}), longs({0, 1}), floats({4, -5}));
  CHECK(first.nnz() == 2);
  CHECK(has_values(csr_arrays(first).values, {2, 3}));
  CHECK(has_values(tanh(second) * 0 + second, {0, 0, 0, 4, 0, 0}));
  CHECK(refuses([&] { step(longs({0, 0, 2}), longs({0, 3}), floats({4, -5})); }, {"sparse_csr", "column 3"}));
  CHECK(step.report().recordings == 1);
  CHECK(refuses([] { compile([](const Tensor& x) { return compact(x); })(eye(3)); },
                {"compact", "to_sparse()"}));
}

TEST_CASE("a bad index in a compiled step is named, and changes no weight") {
  const Tensor table = ones({5, 2}).requires_grad_();
  const Tensor counts = zeros({5});
  optim::SGD sgd({table}, {.lr = 1});
  const auto step = compile([&](const Tensor& read, const Tensor& written) {
    sgd.zero_grad();
    sum(gather(table, read)).backward();
    sgd.step();
    spread_for_gather_(counts, ones({2}), written);
  });
  const Tensor good = longs({0, 4});
  step(good, good);
  for (const int64_t index : {5, -1}) {
    const std::string words = "index " + std::to_string(index);
    CHECK(refuses([&] { step(longs({0, index}), good); }, {"gather", words, "size 5"}));
    CHECK(refuses([&] { step(good, longs({0, index})); }, {"spread_for_gather_", words, "size 5"}));
  }
  CHECK(has_values(table, {0, 0, 1, 1, 1, 1, 1, 1, 0, 0}));
  CHECK(has_values(counts, {1, 0, 0, 0, 1}));
}
