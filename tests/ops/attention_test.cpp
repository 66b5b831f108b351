// Attention in blocks, against the op that holds all of its scores.
#include "ops/internal/attention.hpp"

#include <spool/spool.hpp>

#include <cfloat>
#include <cmath>
#include <thread>

#include "core/internal/context.hpp"
#include "targets/c/files.hpp"
#include "tests/support/joined_thread.hpp"
#include "tests/support/plans.hpp"
#include "tests/table/driver.hpp"

namespace spool::test {
namespace {

/// [batch, heads, length, features], with the heads side by side in memory, as a projection leaves them.
Tensor projected_heads(int64_t batch, int64_t heads, int64_t length, int64_t features) {
  return transpose(randn({batch, length, heads, features}), 1, 2).requires_grad_();
}

Row attending(const AttentionOptions& options) {
  return {.call = [=](const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2], options); }};
}

Row attending_with_all_scores(const AttentionOptions& options) {
  return {.call = [=](const Tensors& x) {
    return detail::attend("test", x[0], x[1], x[2], options, true).output;
  }};
}

void check_blocks_agree(const Tensors& x, const AttentionOptions& options) {
  const auto step = compile([&] { return result_and_gradients(attending(options), x); });
  step.prepare();
  CHECK(count_kernels(step, "blocked_attention") == 1);
  CHECK(count_kernels(step, "blocked_attention_backward") == 1);
  const Tensors found = result_and_gradients(attending(options), x);
  check_all_close(found, result_and_gradients(attending_with_all_scores(options), x), 2e-5);
  const ForcedWorkers forced(3);
  const Tensors shared = result_and_gradients(attending(options), x);
  for (size_t i = 0; i < found.size(); ++i) CHECK(same_bits(shared[i], found[i]));
}

TEST_CASE("attention: blocks agree with whole scores at odd sizes, causal or not") {
  manual_seed(1);
  for (const auto& [queries, keys, features, value_features] : {std::array<int64_t, 4>{131, 70, 5, 19},
                                                                {65, 193, 17, 3},
                                                                {32, 64, 1, 1},
                                                                {150, 141, 70, 16},
                                                                {700, 3, 2, 4}}) {
    const Shape scores{queries, keys};
    INFO(to_string(scores));
    const Tensors x{projected_heads(1, 2, queries, features), projected_heads(1, 2, keys, features),
                    projected_heads(1, 2, keys, value_features)};
    check_blocks_agree(x, {});
    check_blocks_agree(x, {.is_causal = true, .scale = -0.7});
  }
}

TEST_CASE("attention: blocks take masks that broadcast, or that bar whole blocks and rows") {
  manual_seed(2);
  constexpr int64_t queries = 70, keys = 133;
  const Tensors x{projected_heads(2, 2, queries, 3), projected_heads(2, 1, keys, 3),
                  projected_heads(1, 2, keys, 2)};
  const Tensor row = unsqueeze(arange(queries), 1), column = arange(keys);
  const Tensor window = abs(column - 2 * row - 30) < 5;
  const Tensors masks{window, where(window, randn({queries, keys}), -INFINITY),
                      column >= reshape(longs({67, keys}), {2, 1, 1, 1}), row > 40,
                      transpose(rand({2, keys, queries}) > 0.5, 1, 2), randn({keys}, DType::f64),
                      // These round the scores away, and leave even weights.
                      where(row > 3, 0, full({}, -1e9)), full({}, -FLT_MAX)};
  for (size_t i = 0; i < masks.size(); ++i) {
    INFO("mask ", i);
    check_blocks_agree(x, {.attn_mask = masks[i], .is_causal = i == 4});
  }
}

TEST_CASE("attention: blocks drop the same weights as whole scores do, eagerly and compiled") {
  manual_seed(3);
  const Tensors x{projected_heads(1, 3, 67, 4), projected_heads(1, 3, 131, 4), projected_heads(1, 1, 131, 5)};
  const AttentionOptions options{.attn_mask = rand({131}) > 0.2, .dropout_p = 0.3};
  check_blocks_agree(x, options);
  check_blocks_agree(x, {.dropout_p = 0.5, .is_causal = true});
  check_blocks_agree(x, {.dropout_p = 1});
  const auto eager = [&] { return attending(options).call(x).detach(); };
  const auto step = compile(eager);
  manual_seed(4);
  const Tensors expected{eager(), eager()};
  manual_seed(4);
  for (const Tensor& draw : expected) CHECK(same_bits(step(), draw));
  CHECK_FALSE(same_bits(expected[0], expected[1]));
}

TEST_CASE("attention: blocks have second derivatives, a decomposition, and leave a mask its gradient") {
  manual_seed(5);
  const Tensors x{projected_heads(1, 2, 40, 3), projected_heads(1, 1, 70, 3), projected_heads(1, 2, 70, 2)};
  const AttentionOptions options{.attn_mask = rand({40, 70}) > 0.3, .dropout_p = 0.25, .is_causal = true};
  const auto second_derivatives = [&](const Row& row) {
    return result_and_gradients({.call = [&](const Tensors& at) { return joined_gradients(row, at); }}, x);
  };
  check_all_close(second_derivatives(attending(options)),
                  second_derivatives(attending_with_all_scores(options)), 1e-4);

  const Tensor bias = randn({40, 70}).requires_grad_();
  const auto bias_gradient = [&](const Row& row) { return grad(sum(square(row.call(x))), {bias})[0]; };
  CHECK(same_bits(bias_gradient(attending({bias})), bias_gradient(attending_with_all_scores({bias}))));

  // The kernel of the backward pass reads the statistics that the decomposition left.
  Tensor y;
  {
    const detail::ScopedValue decomposing(detail::context.decomposes, true);
    y = run(attending(options), x);
  }
  check_all_close(grad(sum(square(y)), x), grad(sum(square(run(attending(options), x))), x), 1e-5);
}

TEST_CASE("attention: a NaN reaches the queries that attend to it, and the result may be written into") {
  manual_seed(6);
  const Tensors x{projected_heads(1, 1, 70, 2), projected_heads(1, 1, 70, 2), projected_heads(1, 1, 70, 1)};
  const Tensor spoiled = where(eq(unsqueeze(arange(70), 1), 5), NAN, x[1]);
  const Tensor y = flatten(scaled_dot_product_attention(x[0], spoiled, x[2], {.is_causal = true}));
  CHECK(same_bits(isnan(y), arange(70) >= 5));

  Tensor changed = attending({}).call(x);
  changed += 1;
  check_all_close(grad(sum(changed), x), grad(sum(attending({}).call(x)), x), 0);
}

TEST_CASE("attention: grouped queries are as if keys and values were repeated") {
  manual_seed(7);
  for (const int64_t length : {5, 67}) {
    const Tensors x{projected_heads(1, 6, length, 3), projected_heads(1, 2, length, 3),
                    projected_heads(1, 2, length, 2)};
    const Tensor mask = rand({6, 1, length}) > 0.3, group = longs({0, 0, 0, 1, 1, 1});
    const Row repeating{.call = [&](const Tensors& at) {
      return attending_with_all_scores({mask, 0.2, true})
          .call({at[0], index_select(at[1], 1, group), index_select(at[2], 1, group)});
    }};
    check_all_close(result_and_gradients(attending({mask, 0.2, true, {}, true}), x),
                    result_and_gradients(repeating, x), 2e-5);
  }
}

TEST_CASE("attention: MultiheadAttention takes blocks unless its weights are needed") {
  manual_seed(8);
  const Tensor x = randn({67, 2, 6}), padding = rand({2, 67}) > 0.8;
  for (const bool extra_keys : {false, true}) {
    const nn::MultiheadAttention attention(6, 2, {.add_bias_kv = extra_keys});
    const auto step = compile([&] {
      return attention(x, x, x, {padding, false, {}, true, true}).output.detach();
    });
    CHECK(is_close(step(), attention(x, x, x, {padding, true, triu(ones({67, 67}), 1) > 0}).output));
    CHECK(count_kernels(step, "blocked_attention") == 1);
  }
}

TEST_CASE("attention: exported C computes the weights once, and needs no more memory for blocks") {
  const auto state_bytes = [](const Row& row) {
    const auto step = compile([&](const Tensor& x) {
      const Tensors leaves{(x * 2).requires_grad_(), (x * 3).requires_grad_(), (x * 4).requires_grad_()};
      return grad(sum(square(row.call(leaves))), leaves);
    });
    step.prepare(ones({2, 64, 8}));
    return detail::c::make_files({{"step", step}}, {}).report.state_bytes;
  };
  const AttentionOptions options{.dropout_p = 0.1, .is_causal = true};
  CHECK(state_bytes(attending(options)) <= state_bytes(attending_with_all_scores(options)));
}

TEST_CASE("attention: memory is linear in the length") {
  const ForcedWorkers forced(2);
  const auto forward_and_backward = [](const Tensors& x) {
    const Tensor y = scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true});
    return grad(y, x, {.seed = y.detach()});
  };
  const auto leaves = [](const Shape& shape) {
    return Tensors{zeros(shape).requires_grad_(), zeros(shape).requires_grad_(),
                   zeros(shape).requires_grad_()};
  };
  // A new thread's cache ends up with every block that was in use. The scores alone would be 4 MiB.
  JoinedThread([&] {
    forward_and_backward(leaves({1, 1, 1024, 4}));
    CHECK(detail::cached_bytes() < 1 << 20);
  }).join();

  const Tensors x = leaves({1, 12, 1024, 64});
  const auto step = compile([&] { return forward_and_backward(x); });
  step.prepare();
  const int64_t inputs_and_gradients = x[0].numel() * 4 * 6;
  CHECK(inputs_and_gradients + step.report().arena_bytes < 35'000'000);
}

}  // namespace
}  // namespace spool::test
