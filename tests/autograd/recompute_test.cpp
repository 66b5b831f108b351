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

TEST_CASE("checkpoint: a step that uses it exports") {
  const auto step = compile([](const Tensor& x) {
    return grad(sum(checkpoint([](const Tensor& t) { return sin(sin(t)); }, x)), {x})[0];
  });
  const Tensor x = floats({0.5, 1}).requires_grad_(), found = zeros({2});
  const Tensor expected = step(x);
  CHECK(Exported({{"step", step}}).run("step", {x.detach(), found}) == 0);
  CHECK(is_close(found, expected));
}

}  // namespace
}  // namespace spool::test
