#include <spool/io/tensor_files.hpp>
#include <spool/spool.hpp>

#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/paths.hpp"

using namespace spool;
using namespace spool::test;
using distributions::Bernoulli, distributions::Categorical, distributions::Normal;

TEST_CASE("distributions agree with PyTorch in values and gradients, eagerly and compiled") {
  const StateDict expected = io::load_safetensors(source_path("tests/reference/optimizers.safetensors"));
  const Tensor rows = slice(slice(expected.at("gradients"), 0, 0, 8), 1, 0, 3).clone();
  const auto agrees = [&](const std::string& name, const Tensor& value, const auto& make) {
    const Tensor x = rows.clone().requires_grad_();
    const auto facts = [&] {
      const auto p = make(slice(x, 0, 0, 4)), q = make(slice(x, 0, 4, 8));
      const Tensor values =
          cat({flatten(p.log_prob(value)), flatten(p.entropy()), flatten(kl_divergence(p, q))});
      return cat({values.detach(), flatten(grad(sum(values), {x})[0])});
    };
    CAPTURE(name);
    CHECK(is_close(facts(), expected.at(name), 1e-11));
    CHECK(is_close(compile(facts)(), expected.at(name), 1e-11));
  };
  const Tensor later = slice(rows, 0, 4, 8), classes = longs({2, 0, 1, 1, 0, 0, 2, 1}, {2, 4});
  agrees("normal", later, [](const Tensor& x) { return Normal(x, exp(select(x, 0, 0))); });
  agrees("categorical logits", classes, [](const Tensor& x) { return Categorical({.logits = x}); });
  agrees("categorical probs", classes, [](const Tensor& x) { return Categorical({.probs = x * x}); });
  agrees("bernoulli logits", later > 0, [](const Tensor& x) { return Bernoulli({.logits = x}); });
  agrees("bernoulli probs", later > 0, [](const Tensor& x) { return Bernoulli({.probs = sigmoid(x)}); });
}

TEST_CASE("samples follow their distributions") {
  manual_seed(1);
  const Tensor loc = floats({-1, 3}).requires_grad_(), probs = floats({0.2F, 0.8F, 0, 0, 0.5F, 0.5F}, {2, 3});
  const Tensor draws = Normal(loc, 0.5).rsample({4000});
  CHECK(has_values(cat({mean(draws, 0), stddev(draws, 0)}), {-1, 3, 0.5, 0.5}, 0.02));
  CHECK(has_values(grad(sum(draws), {loc})[0], {4000, 4000}));
  CHECK(!Normal(loc, 1).sample().requires_grad());
  CHECK(is_close(mean(one_hot(Categorical({.probs = probs}).sample({4000}), 3).to(DType::f32), 0), probs,
                 0.02));
  CHECK(is_close(mean(Bernoulli({.probs = probs}).sample({4000}), 0), probs, 0.02));
}

TEST_CASE("a class that is ruled out leaves the entropy finite, and bad parameters are refused") {
  const Tensor logits = floats({0, 0, -INFINITY}).requires_grad_();
  const Categorical masked({.logits = logits}), even({.logits = zeros({3})});
  CHECK(
      has_values(stack({masked.entropy(), kl_divergence(masked, even)}), {std::log(2), std::log(1.5)}, 1e-6));
  CHECK(std::isinf(kl_divergence(even, masked).item<float>()));
  CHECK(has_values(grad(masked.entropy(), {logits})[0], {0, 0, 0}, 1e-6));
  CHECK(refuses([] { Normal(zeros({2}), -1); }, {"Normal", "scales"}));
  CHECK(refuses([] { Categorical({.probs = floats({1, -1})}); }, {"negative"}));
  CHECK(refuses([] { Bernoulli({.probs = floats({2})}); }, {"between 0 and 1"}));
}
