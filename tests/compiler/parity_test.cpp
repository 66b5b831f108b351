// A compiled step acts as eager code does, whatever changes between its calls.
#include <thread>

#include "tests/support/classifier.hpp"
#include "tests/support/joined_thread.hpp"
#include "tests/support/parity.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/system_calls.hpp"

namespace spool::test {
namespace {

TEST_CASE("compile: batch sizes, strides, rates, modes, frozen layers and eager calls may alternate") {
  check_parity([](auto wrap) {
    Classifier net;
    const auto step = wrap([&](const Tensor& x, const Tensor& y) { return net.learn(x, y); });
    std::vector<Tensor> seen;
    for (int i = 0; i < 14; ++i) {
      const int64_t batch = 4 + i % 3;
      Tensor x = Classifier::features(batch) + i * 0.1;
      if (i % 4 == 1) x = transpose(transpose(x, 0, 1).contiguous(), 0, 1);
      net.model.train(i % 5 != 2);
      net.model[0].requires_grad_(i % 6 != 3);
      net.adam.set_lr(0.01 / (1 + i));
      const Tensor y = Classifier::labels(batch).to(i == 9 ? DType::i32 : DType::i64);
      seen.push_back(i % 7 == 6 ? net.learn(x, y) : step(x, y));
    }
    seen.push_back(net.state());
    seen.push_back(rand({3}));
    return seen;
  });
}

TEST_CASE("compile: plans are reused, and their number is bounded") {
  const auto step = compile([](const Tensor& x) { return sum(x); }, {.max_plans = 2});
  for (const int64_t rows : {1, 2, 1, 2, 1}) CHECK(has_values(step(ones({rows, 2})), {2.0 * double(rows)}));
  CHECK(step.report().recordings == 2);
  for (const int64_t rows : {3, 1, 2}) step(ones({rows, 2}));
  CHECK(step.report().recordings == 4);
  CHECK(refuses([] { compile([] {}, {.max_plans = 0}); }, {"max_plans", "0"}));
}

TEST_CASE("compile: the plans of a step share one arena") {
  const auto step = compile([](const Tensor& x) { return sum(softmax(matmul(x, transpose(x, 0, 1)), 1)); });
  for (int64_t rows = 4; rows <= 64; rows += 4) step.prepare(ones({rows, 3}));
  const int64_t largest = step.report().arena_bytes;
  const Tensor small = ones({4, 3}), total = zeros({});
  CHECK(system_calls_of([&] { step.try_run({small}, {total}); }).allocations == 0);
  CHECK(has_values(total, {4}, 1e-6));
  CHECK(step.report().arena_bytes < largest);
  CHECK(step.report().total_arena_bytes == largest);
}

TEST_CASE("compile: the plans of a step share the gradients that they leave, unless one is kept") {
  const Tensor w = ones({3}).requires_grad_();
  optim::SGD descent({w}, {.lr = 1});
  const auto step = compile([&](const Tensor& x) {
    descent.zero_grad();
    sum(x * w).backward();
  });
  step(ones({2, 3}));
  const float* first = w.grad().data<float>();
  step(ones({5, 3}));
  CHECK(w.grad().data<float>() == first);
  const Tensor kept = w.grad();
  step(ones({2, 3}));
  CHECK(has_values(kept, {5, 5, 5}));
  CHECK(has_values(w.grad(), {2, 2, 2}));
}

TEST_CASE("compile: a list of tensors may stand among the arguments, in any length") {
  check_parity([](auto wrap) {
    const auto step = wrap([](const Tensor& first, const std::vector<Tensor>& list, const Tensor& last) {
      Tensor total = first * 1;
      for (const Tensor& each : list) total = total * 2 + each;
      return total - last;
    });
    std::vector<Tensor> seen;
    for (const size_t length : {2U, 0U, 3U, 2U}) {
      std::vector<Tensor> list(length);
      for (Tensor& each : list) each = randn({3});
      const Tensor first = randn({3});
      seen.push_back(step(first, list, randn({3})));
    }
    return seen;
  });
}

TEST_CASE("compile: a list that changes places is refused") {
  const auto step = compile([](const auto& /*first*/, const auto& /*second*/) {});
  const Tensor x = ones({1});
  step(std::vector{x}, x);
  CHECK(refuses([&] { step(x, std::vector{x}); }, {"list", "same argument"}));
}

TEST_CASE("compile: a weight may be used twice, and a result kept or fed back in") {
  check_parity([](auto wrap) {
    const Tensor w = randn({4, 4}).requires_grad_();
    optim::SGD sgd({w}, {.lr = 0.05});
    const auto step = wrap([&](const Tensor& x) {
      sgd.zero_grad();
      const Tensor h = tanh(matmul(relu(matmul(x, w)), w));
      mean(h * h).backward();
      sgd.step();
      return h.detach();
    });
    std::vector<Tensor> seen{randn({3, 4})};
    for (int i = 0; i < 4; ++i) seen.push_back(step(seen.back()));
    seen.push_back(w);
    return seen;
  });
}

TEST_CASE("compile: arguments may alias each other and the closure, also when they are written") {
  check_parity([](auto wrap) {
    const Tensor held = randn({6});
    const auto step = wrap([&](const Tensor& a, const Tensor& b) {
      const Tensor before = b * 1;
      a += 1;
      return std::tuple(before, b * 2, held + 0);
    });
    const Tensor p = randn({6});
    const Tensor q = randn({8});
    const std::vector<std::pair<Tensor, Tensor>> calls = {
        {p, slice(q, 0, 0, 6)}, {p, p}, {held, p}, {p, held}, {slice(q, 0, 0, 6), slice(q, 0, 2, 8)},
        {p, slice(q, 0, 1, 7)}, {p, p}};
    std::vector<Tensor> seen{p, q, held};
    for (const auto& call : calls) {
      const auto results = step(call.first, call.second);
      seen.insert(seen.end(), {std::get<0>(results), std::get<1>(results), std::get<2>(results)});
    }
    return seen;
  });
}

TEST_CASE("compile: one tensor as two arguments receives both gradients") {
  check_parity([](auto wrap) {
    const auto step = wrap([](const Tensor& a, const Tensor& b) { sum(a * a * b).backward(); });
    const Tensor p = randn({3}).requires_grad_();
    const Tensor q = randn({3}).requires_grad_();
    step(p, q);
    step(p, p);
    step(q, p);
    step(q, q);
    return std::vector{p.grad(), q.grad()};
  });
}

TEST_CASE("compile: a tensor of the closure may be overwritten, outside the step or in it") {
  check_parity([](auto wrap) {
    const Tensor w = randn({3, 3}).requires_grad_();
    const Tensor state = zeros({2, 3});
    const Tensor gain = ones({});
    optim::SGD sgd({w}, {.lr = 0.1, .momentum = 0.9});
    const auto step = wrap([&](const Tensor& x) {
      sgd.zero_grad();
      const Tensor next = tanh(x * gain + matmul(state, w));
      sum(next).backward();
      sgd.step();
      const Tensor before = state.clone();
      state.copy_(next.detach());
      return std::pair(before, state.clone());
    });
    std::vector<Tensor> seen{w};
    for (int i = 0; i < 5; ++i) {
      if (i == 2) state.zero_();
      gain.fill_(1 + i);
      const auto results = step(randn({2, 3}));
      seen.insert(seen.end(), {results.first, results.second});
    }
    return seen;
  });
}

TEST_CASE("compile: a variable of the closure may be given another tensor between calls") {
  check_parity([](auto wrap) {
    nn::Linear target(3, 3);
    Tensor state = zeros({2, 3});
    const auto look = wrap([&] { return target(state).detach(); });
    const auto advance = wrap([&] { state += 1; });
    std::vector<Tensor> seen;
    for (int i = 0; i < 6; ++i) {
      if (i == 2) state = randn({2, 3});
      if (i == 4) target = nn::Linear(3, 5);
      advance();
      seen.push_back(look());
    }
    return seen;
  });
}

TEST_CASE("compile: gradients accumulate over calls, and another step may apply them") {
  check_parity([](auto wrap) {
    Classifier net;
    const auto gather_gradient =
        wrap([&](const Tensor& x, const Tensor& y) { cross_entropy(net.model(x), y).backward(); });
    const auto apply = wrap([&] {
      clip_grad_norm_(net.model.parameters(), 0.5);
      net.adam.step();
      net.adam.zero_grad();
    });
    std::vector<Tensor> seen;
    for (int i = 0; i < 9; ++i) {
      gather_gradient(randn({4, 6}), Classifier::labels(4));
      seen.push_back(net.model.parameters()[0].grad());  // kept, so a later round must not reuse it
      if (i % 3 == 2) apply();
      CHECK(net.model.parameters()[0].grad().defined() == (i % 3 != 2));
    }
    seen.push_back(net.state());
    return seen;
  });
}

TEST_CASE("compile: a spent gradient is kept only on request") {
  Classifier eager;
  eager.learn(Classifier::features(4), Classifier::labels(4));
  for (const bool keep : {false, true}) {
    Classifier net;
    net.compiled({.keep_grads = keep})(Classifier::features(4), Classifier::labels(4));
    const Tensor gradient = net.model.parameters()[0].grad();
    REQUIRE(gradient.defined() == keep);
    if (keep) CHECK(is_close(gradient, eager.model.parameters()[0].grad()));
  }
}

TEST_CASE("compile: steps nest, and numbers may change from call to call") {
  check_parity([](auto wrap) {
    Classifier net;
    const auto inner = wrap([&](const Tensor& x, const Tensor& y) { return net.learn(x, y).detach(); });
    const auto outer = wrap([&](const Tensor& x, const Tensor& y) { return inner(x, y) + inner(x * 2, y); });
    std::vector<Tensor> seen;
    for (int i = 0; i < 3; ++i) {
      seen.push_back(inner(Classifier::features(4), Classifier::labels(4)));
      seen.push_back(outer(Classifier::features(4), Classifier::labels(4)));
    }
    seen.push_back(net.state());
    return seen;
  });
  const auto scale = compile([](const Tensor& x, const Tensor& by) { return x * by; });
  CHECK(same_bits(scale(floats({1, 2}), 0.5), floats({0.5, 1})));
  CHECK(same_bits(scale(floats({1, 2}), 3.0), floats({3, 6})));
  CHECK(scale.report().recordings == 1);
}

TEST_CASE("compile: the entries of a CSR input and the length of a bag vary without a new recording") {
  check_parity([](auto wrap) {
    const Tensor w = randn({30, 4}).requires_grad_();
    const Tensor v = randn({4, 30}).requires_grad_();
    const Tensor table = randn({30, 4}).requires_grad_();
    optim::SGD sgd({w, v}, {.lr = 0.1});
    optim::Adam adam({table}, {.lr = 0.1, .eps = 1e-4, .lazy = true});
    int recordings = 0;
    const auto step = wrap([&](const Tensor& x, const Tensor& ids, const Tensor& offsets) {
      ++recordings;
      sgd.zero_grad();
      adam.zero_grad();
      const Tensor bags = embedding_bag(table, ids, offsets, {.sparse_grad = true});
      Tensor loss = mean(tanh(matmul(relu(x), w) + linear(x, v) + bags));
      loss.backward();
      sgd.step();
      adam.step();
      return loss;
    });
    std::vector<Tensor> seen{w, v, table};
    for (const double density : {0.1, 0.5, 0.0, 1.0, 0.03}) {
      const Tensor x = where(rand({3, 30}) < density, randn({3, 30}), zeros({3, 30})).to_sparse();
      const auto count = static_cast<int64_t>(2 + 50 * density);
      seen.push_back(step(x, randint(0, 30, {count}), longs({0, 1, count / 2})));
    }
    CHECK((recordings == 1 || recordings == 5));  // compiled, or eager
    return seen;
  });
}

TEST_CASE("compile: a gradient that is left behind follows the length of a list") {
  check_parity([](auto wrap) {
    const Tensor table = randn({9, 2});
    const auto step = wrap([&](const Tensor& ids, const Tensor& weights) {
      const EmbeddingBagOptions options{.mode = BagMode::sum, .per_sample_weights = weights.requires_grad_()};
      sum(embedding_bag(table, ids, longs({0, 1}), options)).backward();
    });
    std::vector<Tensor> seen;
    for (const int64_t length : {9, 4, 6}) {
      const Tensor weights = randn({length});
      step(randint(0, 9, {length}), weights);
      seen.push_back(weights.grad().clone());
    }
    return seen;
  });
}

TEST_CASE("compile: a plan for lists that fill a sparse gradient serves when both are short") {
  const Tensor table = ones({6, 1}).requires_grad_();
  const auto step = compile([&](const Tensor& x, const Tensor& ids) {
    const Tensor bags = embedding_bag(table, ids, longs({0}), {.mode = BagMode::sum, .sparse_grad = true});
    return grad(sum(matmul(x, table) + bags), {table})[0].to_dense();
  });
  step.prepare(ones({1, 6}).to_sparse(), randint(0, 6, {9}));
  const Tensor gradient = zeros({6, 1});
  CHECK(step.try_run({floats({0, 3, 0, 0, 0, 0}, {1, 6}).to_sparse(), longs({1, 4})}, {gradient}) ==
        RunStatus::ok);
  CHECK(has_values(gradient, {0, 4, 0, 0, 1, 0}));
}

TEST_CASE("compile: a group that is added to the optimizer is trained") {
  check_parity([](auto wrap) {
    const nn::Linear trunk(3, 3);
    const nn::Linear head(3, 2);
    optim::SGD sgd(head.parameters(), {.lr = 0.1});
    const auto step = wrap([&](const Tensor& x) {
      sgd.zero_grad();
      sum(head(trunk(x))).backward();
      sgd.step();
    });
    for (int i = 0; i < 4; ++i) {
      if (i == 2) sgd.add_param_group(trunk.parameters(), {.lr = 0.01});
      step(ones({2, 3}));
    }
    return sgd.parameters();
  });
}

TEST_CASE("compile: a step that looks at a length is recorded for each") {
  const auto step = compile([](const Tensor& ids) {
    return sum(embedding(ones({9, 1}), ids)) * ids.numel();
  });
  CHECK(has_values(step(longs({1, 2})), {4}));
  CHECK(has_values(step(longs({1, 2, 3})), {9}));
}

TEST_CASE("compile: two threads each run their own step") {
  const auto train = [](bool compiled) {
    Classifier net;
    const auto step = net.compiled();
    for (int i = 0; i < 30; ++i) {
      const Tensor x = randn({5, 6});
      compiled ? step(x, Classifier::labels(5)) : net.learn(x, Classifier::labels(5));
    }
    return net.state();
  };
  Tensor found[3];
  {
    const JoinedThread first([&] { found[0] = train(true); });
    const JoinedThread second([&] { found[1] = train(true); });
    const JoinedThread third([&] { found[2] = train(false); });
  }
  CHECK(same_bits(found[0], train(true)));
  CHECK(same_bits(found[1], found[0]));
  CHECK(same_bits(found[2], train(false)));
}

TEST_CASE("compile: threads share one model for inference") {
  const Classifier net;
  net.model.eval();
  const Tensor x = Classifier::features(5);
  Tensor found[4];
  {
    std::vector<JoinedThread> threads;
    for (Tensor& result : found) {
      threads.emplace_back([&] {
        const NoGrad inference;
        const auto step = compile([&](const Tensor& input) { return net.model(input); });
        for (int i = 0; i < 20; ++i) result = step(x) + net.model(x);
      });
    }
  }
  for (const Tensor& result : found) CHECK(is_close(result, 2 * net.model(x)));
}

TEST_CASE("compile: a replay's write is seen by the version check") {
  const Tensor held = ones({2});
  const auto overwrite = compile([&] { held *= 2; });
  overwrite();
  const Tensor y = sum(ones({2}).requires_grad_() * held);
  overwrite();
  CHECK(refuses([&] { y.backward(); }, {"mul"}));
}

}  // namespace
}  // namespace spool::test
