// Exported steps compute again what they have no room to keep.
#include <spool/spool.hpp>

#include "targets/c/files.hpp"
#include "tests/support/exported.hpp"

namespace spool::test {
namespace {

constexpr int64_t tower_layers = 8;
constexpr int64_t tower_plane_bytes = int64_t{4} * 2 * 4 * 12 * 12;

nn::Sequential tower_blocks() {
  manual_seed(4);
  nn::Sequential blocks;
  for (int64_t i = 0; i < tower_layers; ++i)
    blocks.push_back(
        nn::Sequential(nn::Conv2d(4, 4, 3, {.padding = 1, .groups = 1 + i % 2, .bias = i % 3 != 0}),
                       nn::BatchNorm2d(4), nn::Dropout(0.1)));
  return blocks;
}

/// With relu after each block, and a residual around every two.
struct Tower {
  explicit Tower(bool is_training) {
    layers(image * 3 + 1);  // for statistics that are not 0 and 1
    layers.train(is_training);
    const auto step = compile(
        [this](const Tensor& x, const Tensor& y) {
          sgd.zero_grad();
          Tensor h = x;
          for (int64_t i = 0; i < tower_layers; i += 2) h = relu(layers[i + 1](relu(layers[i](h))) + h);
          Tensor loss = cross_entropy(mean(h, {2, 3}), y);
          loss.backward();
          sgd.step();
          return loss;
        },
        {.skip_nonfinite = is_training});
    step.prepare(image, longs({0, 1}));
    steps.push_back({"learn", step});
    run = step;
  }

  nn::Sequential layers = tower_blocks();
  optim::SGD sgd{layers.parameters(), {.lr = 0.05, .momentum = 0.5}};
  Tensor image = reshape(sin(arange(1152) * 0.7), {2, 4, 12, 12});
  std::vector<NamedStep> steps;
  std::function<Tensor(const Tensor&, const Tensor&)> run;
};

TEST_CASE("export: training keeps one activation a layer, and less within a budget, with the same results") {
  for (const bool is_training : {false, true}) {
    INFO("training mode: ", is_training);
    Tower tower(is_training);
    const StateDict state = tower.layers.state_dict();
    const auto within = [&](int64_t budget) { return ExportOptions{.state = state, .ram_budget = budget}; };
    int64_t least = 0;
    try {
      detail::c::make_files(tower.steps, within(1));
    } catch (const Error& error) {
      const std::string message = error.what();
      least = std::stoll(message.substr(message.rfind(' ')));
    }
    CHECK(refuses([&] { detail::c::make_files(tower.steps, within(least - 1)); },
                  {"export_c", "RAM budget of " + std::to_string(least - 1), "is " + std::to_string(least)}));
    Exported roomy(tower.steps, within(0)), tight(tower.steps, within(least));
    CHECK(tight.report.state_bytes == least);
    CHECK(least <= roomy.report.state_bytes - 2 * tower_plane_bytes);
    CHECK(roomy.report.state_bytes <=
          roomy.report.image_bytes + (tower_layers + (is_training ? 4 : 2)) * tower_plane_bytes);

    const std::string before = tight.state();
    const Tensor loss = zeros({}), other = zeros({});
    CHECK(tight.run("learn", {tower.image, longs({0, 4}), loss}) == MODEL_BAD_VALUE);
    if (is_training) CHECK(tight.run("learn", {tower.image * NAN, longs({0, 1}), loss}) == MODEL_SKIPPED);
    CHECK(tight.state() == before);
    for (int64_t label = 0; label < 3; ++label) {
      REQUIRE(roomy.run("learn", {tower.image, longs({0, label}), loss}) == MODEL_OK);
      REQUIRE(tight.run("learn", {tower.image, longs({0, label}), other}) == MODEL_OK);
      CHECK(same_bits(loss, other));
      CHECK(is_close(loss, tower.run(tower.image, longs({0, label})), 1e-4));
    }
    for (const auto& [name, tensor] : state) {
      if (!tensor.requires_grad()) continue;
      CHECK(same_bits(tight.find(name), roomy.find(name)));
      CHECK(is_close(tight.find(name), flatten(tensor), 1e-4));
    }
  }
}

}  // namespace
}  // namespace spool::test
