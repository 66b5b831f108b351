// Losses, norms and attention at their edges, and at sizes that take several blocks.
#include <spool/autograd/grad.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/attention.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>

#include <cmath>

#include "tests/support/expect.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("cross_entropy does not overflow") {
  const Tensor logits = floats({1e4, -1e4, 0}, {1, 3}).requires_grad_();
  const Tensor loss = cross_entropy(logits, longs({1}));
  CHECK(has_values(loss, {20000}));
  CHECK(has_values(grad(loss, {logits})[0], {1, -1, 0}));
  CHECK(has_values(cross_entropy(floats({0, -INFINITY, 0}), longs({0}, {})), {std::log(2.0)}, 1e-7));
}

TEST_CASE("an ignored row of cross_entropy has no effect, even if it is NaN") {
  const Tensor logits = floats({NAN, 1, 0, 0}, {2, 2}).requires_grad_();
  const Tensor loss = cross_entropy(logits, longs({-100, 1}));
  CHECK(has_values(loss, {std::log(2.0)}, 1e-7));
  CHECK(has_values(grad(loss, {logits})[0], {0, 0, 0.5, -0.5}));

  const Tensor of_nothing = cross_entropy(logits, longs({-100, -100}));
  CHECK(has_values(of_nothing, {NAN}));
  CHECK(has_values(grad(of_nothing, {logits})[0], {0, 0, 0, 0}));
}

TEST_CASE("losses hold at their edges") {
  CHECK(has_values(binary_cross_entropy_with_logits(floats({1e4, -1e4, 1e4}), floats({0, 1, 1}),
                                                    {.reduction = Reduction::none}),
                   {1e4, 1e4, 0}));
  CHECK(has_values(
      kl_div(floats({-1, -2, -3, -4}, {2, 2}), floats({1, 0, 0, 1}, {2, 2}), {Reduction::batchmean}), {2.5}));
  CHECK(has_values(smooth_l1_loss(floats({0.25, -2}), zeros({2}), {.beta = 0}), {1.125}));
  CHECK(has_values(one_hot(longs({2, 0})), {0, 0, 1, 1, 0, 0}));
}

TEST_CASE("losses refuse bad settings") {
  const Tensor x = ones({2, 3});
  const Tensor labels = longs({0, 1});
  CHECK(refuses([&] { cross_entropy(x, labels, {.label_smoothing = 1.5}); }, {"cross_entropy", "1.5"}));
  CHECK(refuses([&] { cross_entropy(x, labels, {.weight = ones({3}).requires_grad_()}); },
                {"cross_entropy", "no gradient"}));
  CHECK(refuses([&] { cross_entropy(x, x, {.ignore_index = 1}); }, {"cross_entropy", "needs labels"}));
  CHECK(refuses([&] { nll_loss(x, labels.to(DType::u8)); }, {"nll_loss", "u8"}));
  CHECK(refuses([&] { mse_loss(x, x, {Reduction::batchmean}); }, {"mse_loss", "batchmean"}));
  CHECK(refuses([&] { mse_loss(x, Tensor()); }, {"mse_loss", "undefined"}));
  CHECK(refuses([&] { huber_loss(x, x, {.delta = 0}); }, {"huber_loss", "positive"}));
}

TEST_CASE("the variance of a norm does not cancel") {
  const Tensor x = floats({49999, 50001});
  CHECK(has_values(layer_norm(x, ones({2}), zeros({2})), {-1, 1}, 5e-5));
  CHECK(has_values(batch_norm(floats({49999, 50001}, {2, 1}), {}, {}, {}, {}, {.training = true}), {-1, 1},
                   5e-5));
}

TEST_CASE("batch_norm on one value is refused, and leaves the running statistics") {
  const Tensor mean = zeros({3});
  const Tensor variance = ones({3});
  CHECK(refuses(
      [&] {
        batch_norm(ones({1, 3}), mean, variance, {}, {}, {.training = true});
      },
      {"batch_norm", "[1, 3]"}));
  CHECK(refuses(
      [&] {
        batch_norm(ones({2, 3}), mean, ones({4}), {}, {}, {.training = true});
      },
      {"running_var", "[4]"}));
  CHECK(refuses([&] { batch_norm(ones({2, 3}), {}, {}); }, {"batch_norm", "unless it is training"}));
  CHECK(has_values(mean, {0, 0, 0}));
  CHECK(has_values(variance, {1, 1, 1}));
}

TEST_CASE("fused gradients of norms and cross_entropy agree with the composed ones on many rows") {
  const Tensor labels = randint(0, 37, {301});
  const std::vector<Tensor> in{randn({301, 37}).requires_grad_(), randn({37}).requires_grad_(),
                               randn({37}).requires_grad_()};
  const std::function<Tensor()> norms[] = {
      [&] { return layer_norm(in[0], in[1], in[2]); }, [&] { return rms_norm(in[0], in[1]) + in[2]; },
      [&] { return batch_norm(in[0], {}, {}, in[1], in[2], {.training = true}); }};
  for (const auto& normalized : norms) {
    const auto gradients = [&](bool composed) {
      return grad(cross_entropy(normalized(), labels, {.reduction = Reduction::sum}), in,
                  {.create_graph = composed});
    };
    const std::vector<Tensor> fused = gradients(false);
    const std::vector<Tensor> composed = gradients(true);
    const ForcedWorkers workers(3);
    const std::vector<Tensor> shared = gradients(false);
    for (size_t i = 0; i < in.size(); ++i) {
      CHECK(is_close(fused[i], composed[i], 2e-5));
      CHECK(same_bits(fused[i], shared[i]));
    }
  }
}

TEST_CASE("a fully masked attention row gives 0, and so does its gradient") {
  const std::vector<Tensor> in{randn({1, 2}).requires_grad_(), randn({3, 2}).requires_grad_(),
                               randn({3, 2}).requires_grad_()};
  for (const Tensor& mask : {zeros({1, 3}, DType::boolean), full({1, 3}, -INFINITY)}) {
    const Tensor y = scaled_dot_product_attention(in[0], in[1], in[2], {.attn_mask = mask});
    CHECK(has_values(y, {0, 0}));
    for (const Tensor& gradient : grad(sum(y), in)) CHECK(is_close(gradient, zeros_like(gradient), 0));
  }
}

TEST_CASE("attention's dropout zeroes weights and scales up the others") {
  const Tensor weights =
      scaled_dot_product_attention(zeros({64, 1}), zeros({8, 1}), eye(8), {.dropout_p = 0.5});
  CHECK(is_close(abs(weights - 0.125), full({64, 8}, 0.125), 1e-7));
  CHECK(has_values(mean(weights), {0.125}, 0.03));
}
