// What the comparisons with PyTorch cannot show of Dropout2d, the norms, padding and children by name.
#include <spool/spool.hpp>

#include "tests/support/expect.hpp"

namespace spool::test {

TEST_CASE("Dropout2d drops whole channels, and only while training") {
  manual_seed(3);
  const nn::Dropout2d layer(0.75);
  const Tensor x = ones({20, 30, 2, 3}).requires_grad_(), y = layer(x);
  CHECK(same_bits(amax(y, {2, 3}), amin(y, {2, 3})));
  CHECK(all(eq(y, 0) | eq(y, 4)).item<bool>());
  CHECK(has_values(mean(y), {1}, 0.1));
  CHECK(is_close(grad(sum(y), {x})[0], y));
  layer.eval();
  CHECK(same_bits(layer(x), x));
  CHECK(refuses([&] { layer(ones({2, 3})); }, {"Dropout2d", "[2, 3]"}));
}

TEST_CASE("instance and group norms refuse what they cannot normalize") {
  CHECK(refuses([] { nn::InstanceNorm2d(3)(ones({2, 4, 5, 5})); }, {"InstanceNorm2d", "3 channels"}));
  CHECK(refuses([] { nn::InstanceNorm1d(3)(ones({2, 3, 1})); }, {"InstanceNorm1d", "more than one value"}));
  CHECK(refuses([] { nn::GroupNorm(2, 3); }, {"GroupNorm", "multiple"}));
}

TEST_CASE("a convolution with the padding \"same\" keeps the size after quantize()") {
  manual_seed(3);
  const auto model =
      nn::Sequential{nn::Conv2d(2, 3, {3, 5}, {.padding = "same"}), nn::Conv2d(3, 2, 2, {.padding = "same"})};
  const Tensor x = rand({4, 2, 5, 6});
  const auto small = nn::quantize(model, x);
  CHECK(!small[0].is<nn::Conv2d>());
  CHECK(small[1].is<nn::Conv2d>());
  CHECK(is_close(small(x), model(x), 0.02));
}

TEST_CASE("a child is found by its name, and a descendant by its path") {
  auto model = nn::Sequential(nn::Upsample({.scale_factor = 2}));
  model.push_back("encoder",
                  nn::TransformerEncoder(nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 3}), 2));
  CHECK(&model["0"] == &model[0]);
  CHECK(nn::to_string(model[0]) == "Upsample(scale_factor=2, mode=nearest)");
  CHECK(&model.get_submodule("") == &model);
  const Tensor first = model.get_submodule("encoder.layers.0.linear1").as<nn::Linear>().weight;
  const Tensor second = model["encoder"].get_submodule("layers.1.linear1").as<nn::Linear>().weight;
  CHECK(same_bits(first, second));
  CHECK(first.data<float>() != second.data<float>());
  CHECK(refuses([&] { model["decoder"]; }, {"\"decoder\"", "0, encoder"}));
  CHECK(refuses([&] { model.get_submodule("encoder.layers.2"); }, {"\"encoder.layers.2\"", "0, 1"}));
}

}  // namespace spool::test
