// checkpoint(): the same gradients from less memory.
#include "core/internal/node.hpp"
#include "tests/support/exported.hpp"
#include "tests/support/parity.hpp"

namespace spool::test {
namespace {

/// Blocks with dropout and batch norm, each under checkpoint() or not.
struct Tower {
  explicit Tower(bool recomputes) : recomputed(recomputes) {
    manual_seed(5);
    for (int i = 0; i < 6; ++i) {
      blocks.push_back(nn::Sequential(nn::Linear(8, 64), nn::BatchNorm1d(64), nn::GELU(), nn::Dropout(0.3),
                                      nn::Linear(64, 8), nn::Tanh()));
    }
  }
  Tensor loss(Tensor x) const {
    for (const nn::Module& block : blocks) {
      const auto residual = [&block](const Tensor& h) { return h + block(h); };
      x = recomputed ? checkpoint(residual, x) : residual(x);
    }
    return mean(square(x));
  }
  bool recomputed;
  nn::ModuleList blocks;
};

TEST_CASE("checkpoint: gradients, draws and running statistics are those of the plain function") {
  const auto train = [](bool recomputes, auto wrap) {
    const Tower tower(recomputes);
    optim::SGD sgd(tower.blocks.parameters(), {.lr = 0.1});
    const auto step = wrap([&](const Tensor& x) {
      sgd.zero_grad();
      tower.loss(x).backward();
      sgd.step();
    });
    for (int i = 0; i < 3; ++i) step(randn({16, 8}));
    std::vector<Tensor> seen{rand({2})};
    for (const auto& entry : tower.blocks.state_dict()) seen.push_back(entry.second);
    return seen;
  };
  const auto eagerly = [](auto function) { return function; };
  const std::vector<Tensor> plain = train(false, eagerly), recomputed = train(true, eagerly);
  for (size_t i = 0; i < plain.size(); ++i) CHECK(same_bits(recomputed[i], plain[i]));
  check_parity([&](auto wrap) { return train(true, wrap); });
}

TEST_CASE("checkpoint: a plan needs less memory, and eager code frees what the function made") {
  const auto arena_bytes = [](bool recomputes) {
    const Tower tower(recomputes);
    const auto step = compile([&](const Tensor& x) { tower.loss(x).backward(); });
    step.prepare(ones({512, 8}));
    return step.report().arena_bytes;
  };
  CHECK(2 * arena_bytes(true) < arena_bytes(false));

  const Tensor x = floats({0.5, 1}).requires_grad_();
  const Tensor y = checkpoint([](const Tensor& t) { return sin(sin(t)); }, x);
  const detail::Node& outer_sine = *detail::impl(y).node->edges[0].node;
  CHECK(!outer_sine.edges[0].saved.values.defined());
  const auto second_derivative = [&](const Tensor& of) {
    return grad(sum(grad(sum(of), {x}, {.create_graph = true})[0]), {x})[0];
  };
  CHECK(is_close(second_derivative(y), second_derivative(sin(sin(x)))));
}

TEST_CASE("checkpoint: a function or a weight that has changed is refused") {
  const Tensor w = ones({2}).requires_grad_();
  bool flipped = false;
  const auto f = [&](const Tensor& t) { return sin(flipped ? cos(t * w) : sin(t * w)) * w; };
  const Tensor first = sum(checkpoint(f, ones({2}))), second = sum(checkpoint(f, ones({2})));
  flipped = true;
  CHECK(refuses([&] { first.backward(); }, {"checkpoint", "other ops"}));
  flipped = false;
  w.detach() += 1;
  CHECK(refuses([&] { second.backward(); }, {"overwritten"}));
}

TEST_CASE("checkpoint: a tensor that no op saved, or another in its place, is noticed too") {
  Tensor bias = zeros({2}), mask = ones({2});
  const auto f = [&](const Tensor& t) { return sin(t * mask + bias); };
  const Tensor x = floats({0.5, 1}).requires_grad_(), first = sum(checkpoint(f, x));
  bias += 1;
  CHECK(refuses([&] { first.backward(); }, {"checkpoint", "other values"}));
  const Tensor second = sum(checkpoint(f, x));
  mask = mask * 2;
  CHECK(refuses([&] { second.backward(); }, {"checkpoint", "other values"}));
}

TEST_CASE("checkpoint: a value from inside is refused without the result") {
  Tensor inner;
  const Tensor y =
      checkpoint([&](const Tensor& t) { return sin(inner = sin(sin(t))); }, ones({2}).requires_grad_());
  CHECK(refuses([&] { sum(inner).backward(); }, {"inside checkpoint()"}));
}

TEST_CASE("checkpoint: a compiled step gives it an argument of any strides") {
  const Tensor w = randn({3, 3}).requires_grad_(), x = randn({3, 3}).requires_grad_();
  const auto f = [&](const Tensor& t) { return sin(sin(reshape(t, {9}))) + sum(sin(matmul(t, w))); };
  const auto step =
      compile([&](const Tensor& t) { return grad(sum(checkpoint(f, transpose(t, 0, 1))), {t})[0]; });
  CHECK(is_close(step(x), grad(sum(f(transpose(x, 0, 1))), {x})[0]));
}

TEST_CASE("checkpoint: a model from fake_quantize() follows each batch once") {
  const auto train = [](bool recomputes) {
    manual_seed(3);
    const auto model = nn::fake_quantize(nn::Sequential(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 2)));
    const auto f = [&](const Tensor& t) { return model(t); };
    for (int i = 1; i <= 3; ++i) {
      const Tensor x = i * randn({5, 4});
      sum(square(recomputes ? checkpoint(f, x) : f(x))).backward();
    }
    std::vector<Tensor> seen;
    for (const Tensor& parameter : model.parameters()) seen.push_back(parameter.grad());
    for (const auto& entry : model.state_dict()) seen.push_back(entry.second);
    return seen;
  };
  const std::vector<Tensor> plain = train(false), recomputed = train(true);
  for (size_t i = 0; i < plain.size(); ++i) CHECK(same_bits(recomputed[i], plain[i]));
}

#ifndef _WIN32
TEST_CASE("checkpoint: a step that uses it exports") {
  const auto step = compile([](const Tensor& x) {
    return grad(sum(checkpoint([](const Tensor& t) { return sin(sin(t)); }, x)), {x})[0];
  });
  const Tensor x = floats({0.5, 1}).requires_grad_(), found = zeros({2});
  const Tensor expected = step(x);
  CHECK(Exported({{"step", step}}).run("step", {x.detach(), found}) == 0);
  CHECK(is_close(found, expected));
}
#endif

}  // namespace
}  // namespace spool::test
