// The passes for convolutions and pooling, each alone and all together, against eager code. The values are
// whole numbers, so every order of summing gives the same result, up to the first norm.
#include <spool/spool.hpp>

#include <cmath>

#include "compiler/internal/executable.hpp"
#include "targets/cpu/passes.hpp"
#include "tests/support/conv_method.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/plans.hpp"

namespace spool::test {
namespace {

using detail::fuse_into_convolutions;
using detail::move_activations_behind_pools;
using detail::skip_unpooling;
using ImageFunction = std::function<std::vector<Tensor>(const Tensor&)>;
using Activation = Tensor (*)(const Tensor&);

constexpr Activation plain_relu = [](const Tensor& x) { return relu(x); };
constexpr Activation plain_relu6 = [](const Tensor& x) { return relu6(x); };
constexpr Activation rising_leak = [](const Tensor& x) { return leaky_relu(x, 0.25); };
constexpr Activation falling_leak = [](const Tensor& x) { return leaky_relu(x, -0.25); };

/// The ops that one pass leaves, once it has checked that they compute what `function` does.
std::string ops_left_by(void (*pass)(detail::Rewriter&), const ImageFunction& function, const Tensor& x,
                        double tolerance = 0) {
  const ForcedConvMethod exact(detail::ConvMethod::packed);
  const auto step = compile(function);
  step.prepare(x);
  detail::Graph graph = recorded_graph(step);
  detail::Rewriter(graph, detail::cpu_target()).run(pass);
  detail::Arena arena;
  const auto program = detail::cpu_target().make_executable(graph, arena);
  program->bind(0, x.data<float>(), graph.inputs[0].type);
  CHECK(!program->run().fault);
  const std::vector<Tensor> expected = function(x);
  for (size_t i = 0; i < expected.size(); ++i) {
    const Tensor actual = zeros(expected[i].shape());
    program->copy_output(i, actual.data<float>());
    CHECK(is_close(actual, expected[i], tolerance));
  }
  return op_names(graph);
}

/// The names of the kernels after all passes, checked in the same way.
std::string checked_kernels(const ImageFunction& function, const Tensor& x,
                            detail::ConvMethod method = detail::ConvMethod::packed, double tolerance = 0) {
  const ForcedConvMethod forced(method);
  const auto step = compile(function);
  const std::vector<Tensor> expected = function(x);
  for (int replay = 0; replay < 2; ++replay) {
    const std::vector<Tensor> actual = step(x);
    for (size_t i = 0; i < expected.size(); ++i) CHECK(is_close(actual[i], expected[i], tolerance));
  }
  std::string names;
  for (const KernelReport& kernel : step.report().kernels) names += (names.empty() ? "" : " ") + kernel.name;
  return names;
}

/// A convolution, an activation if there is one, and a max pool.
struct ConvStage {
  ConvStage(Dice& dice, const Shape& image, int64_t filters, int64_t window,
            const Conv2dOptions& settings = {.padding = 1})
      : x(dice.values(image).requires_grad_()),
        weight(dice.values({filters, image[1] / settings.groups, window, window}, 2).requires_grad_()),
        bias(dice.values({filters}).requires_grad_()),
        options(settings) {}

  Tensor forward(const Tensor& image) const {
    const Tensor y = conv2d(image, weight, bias, options);
    return max_pool2d(activation != nullptr ? activation(y) : y, pool_size, pool);
  }
  /// The result, then the gradients of the weight, the bias and, if it needs one, the image.
  ImageFunction with_gradients(Dice& dice) const {
    return [this, seed = dice.values(forward(x).shape())](const Tensor& image) {
      const Tensor y = forward(image);
      std::vector<Tensor> wanted{weight, bias};
      if (image.requires_grad()) wanted.push_back(image);
      std::vector<Tensor> results = grad(y, wanted, {.seed = seed});
      results.insert(results.begin(), y);
      return results;
    };
  }

  Tensor x, weight, bias;
  Conv2dOptions options;
  Activation activation = nullptr;
  Size2d pool_size = 2;
  MaxPool2dOptions pool;
};

/// Every window of 2 x 2 that can be made of values below, at, between and above relu6's bounds, and NaN.
Tensor telling_windows() {
  const std::vector<float> kinds{-2, -1, 0, 3, 6, 7, NAN};
  std::vector<float> values;
  for (size_t window = 0; window < 2401; ++window) {
    for (size_t rest = window, i = 0; i < 4; ++i, rest /= 7) values.push_back(kinds[rest % 7]);
  }
  return reshape(permute(floats(values, {7, 49, 7, 2, 2}), {0, 1, 3, 2, 4}), {7, 1, 98, 14})
      .clone()
      .requires_grad_();
}

TEST_CASE("pass: an activation moves behind its max pool, through ties, bounds and NaN") {
  const Tensor x = telling_windows();
  const auto ops_for = [&](Activation activation, int64_t stride) {
    const Tensor seed = Dice().values(max_pool2d(x, 2, {.stride = stride}).shape());
    const auto function = [&](const Tensor& image) {
      const Tensor y = max_pool2d(activation(image), 2, {.stride = stride});
      return std::vector{y, grad(y, {image}, {.seed = seed})[0]};
    };
    return ops_left_by(move_activations_behind_pools, function, x);
  };
  for (const int64_t stride : {2, 1}) {
    CHECK(ops_for(plain_relu, stride) == "max_pool2d relu relu_backward max_unpool2d");
    CHECK(ops_for(plain_relu6, stride) == "max_pool2d hardtanh hardtanh_backward max_unpool2d");
    CHECK(ops_for(rising_leak, stride) == "max_pool2d leaky_relu leaky_relu_backward max_unpool2d");
    CHECK(ops_for(falling_leak, stride) == "leaky_relu max_pool2d max_unpool2d leaky_relu_backward");
  }
}

TEST_CASE("pass: an activation stays before a pool if others read it, or its input changes") {
  const Tensor x = Dice().values({2, 3, 4, 6});
  const auto returns_it = [](const Tensor& image) {
    const Tensor hidden = relu(image);
    return std::vector{max_pool2d(hidden, 2), hidden};
  };
  CHECK(ops_left_by(move_activations_behind_pools, returns_it, x) == "relu max_pool2d");
  const auto reads_it = [](const Tensor& image) {
    const Tensor hidden = relu(image);
    return std::vector{max_pool2d(hidden, 2), sum(hidden)};
  };
  CHECK(ops_left_by(move_activations_behind_pools, reads_it, x) == "relu max_pool2d sum");
  const auto overwrites = [](const Tensor& image) {
    const Tensor input = abs(image);
    const Tensor hidden = relu(input);
    input.copy_(image);
    return std::vector{max_pool2d(hidden, 2), input};
  };
  CHECK(ops_left_by(move_activations_behind_pools, overwrites, x) == "abs relu copy max_pool2d");
}

TEST_CASE("pass: a convolution's gradients come straight from the pooled gradient") {
  Dice dice;
  const ConvStage deep(dice, {5, 16, 10, 12}, 9, 3);
  CHECK(ops_left_by(skip_unpooling, deep.with_gradients(dice), deep.x) ==
        "conv2d max_pool2d conv2d_pooled_input_grad conv2d_pooled_weight_grad sum sum");
  const ConvStage grouped(dice, {5, 2, 10, 12}, 10, 2, {.groups = 2});
  CHECK(ops_left_by(skip_unpooling, grouped.with_gradients(dice), grouped.x.detach()) ==
        "conv2d max_pool2d max_unpool2d+conv2d_weight_grad sum sum");
  CHECK(ops_left_by(skip_unpooling, grouped.with_gradients(dice), grouped.x) ==
        "conv2d max_pool2d max_unpool2d conv_transpose2d conv2d_weight_grad sum sum");
}

TEST_CASE("pass: a convolution takes in a max pool and an activation that nothing else reads") {
  Dice dice;
  const Tensor x = dice.values({5, 3, 6, 7});
  const Tensor weight = dice.values({4, 3, 3, 3});
  const auto ops_for = [&](const ImageFunction& after) {
    return ops_left_by(
        fuse_into_convolutions, [&](const Tensor& image) { return after(conv2d(image, weight)); }, x);
  };
  CHECK(ops_for([](const Tensor& y) { return std::vector{tanh(flatten(y, 1))}; }) == "conv2d+activation");
  CHECK(ops_for([](const Tensor& y) { return std::vector{leaky_relu(y, 0.5)}; }) == "conv2d+activation");
  CHECK(ops_for([](const Tensor& y) { return std::vector{relu6(max_pool2d(y, 2))}; }) == "conv2d+max_pool2d");
  CHECK(ops_for([](const Tensor& y) { return std::vector{max_pool2d(tanh(y), 2)}; }) ==
        "conv2d+activation max_pool2d");
  CHECK(ops_for([](const Tensor& y) { return std::vector{relu(y), y}; }) == "conv2d relu");
  CHECK(ops_for([](const Tensor& y) { return std::vector{relu(slice(y, 0, 1, 3))}; }) == "conv2d relu");
  CHECK(ops_for([](const Tensor& y) { return std::vector{relu(transpose(y, 2, 3))}; }) == "conv2d relu");
  CHECK(ops_for([](const Tensor& y) {
          return std::vector{max_pool2d(reshape(y, {5, 4, 5, 4}), 2)};
        }) == "conv2d max_pool2d");

  const Tensor depthwise = dice.values({3, 1, 3, 3});
  const auto per_channel = [&](const Tensor& image) {
    return std::vector{relu6(conv2d(image, depthwise, {}, {.groups = 3}))};
  };
  CHECK(ops_left_by(fuse_into_convolutions, per_channel, x) == "conv2d+activation");
}

TEST_CASE("a fused convolution, activation and pool keep ties, bounds and NaN") {
  // The bias carries the NaN, since that of a pixel would reach the weight even from a window without
  // gradient.
  Dice dice;
  ConvStage stage(dice, {7, 1, 98, 14}, 2, 1, {});
  stage.weight = ones({2, 1, 1, 1}).requires_grad_();
  stage.bias = floats({0, NAN}).requires_grad_();
  const Tensor windows = telling_windows();
  const Tensor finite = where(eq(windows, windows), windows, ones({})).detach();
  for (const Activation activation : {plain_relu, plain_relu6, rising_leak}) {
    stage.activation = activation;
    const ImageFunction all = stage.with_gradients(dice);
    CHECK(checked_kernels(all, finite).starts_with("conv2d+max_pool2d"));
    const auto without_weight = [&](const Tensor& image) {
      std::vector<Tensor> results = all(image);
      results.erase(results.begin() + 1);
      return results;
    };
    CHECK(checked_kernels(without_weight, windows).starts_with("conv2d+max_pool2d"));
  }
}

TEST_CASE("compiled convolutions and pools agree with eager ones at random settings") {
  Dice dice;
  std::string kernels;
  for (int round = 0; round < 60; ++round) {
    INFO("round ", round);
    const ForcedWorkers workers(static_cast<int>(dice.roll(1, 3)));
    const int64_t groups = round % 6 == 0 ? 2 : 1;
    const Shape image{dice.roll(3, 9), groups * dice.roll(1, round % 2 == 0 ? 3 : 36), dice.roll(9, 14),
                      dice.roll(9, 20)};
    ConvStage stage(dice, image, groups * dice.roll(1, 12), dice.roll(1, 3),
                    {dice.pair(1, 2), dice.pair(0, 2), dice.pair(1, 2), groups});
    stage.activation =
        std::array<Activation, 5>{plain_relu, plain_relu6, rising_leak, falling_leak}.at(round % 5);
    if (round % 3 == 1) {
      stage.pool_size = dice.pair(2, 3);
      stage.pool = {.stride = dice.pair(2, 3), .padding = dice.pair(0, 1), .ceil_mode = dice.roll(0, 1) == 0};
    }
    kernels += checked_kernels(stage.with_gradients(dice), round % 4 == 0 ? stage.x.detach() : stage.x);
  }
  for (const char* name : {"conv2d+max_pool2d", "pooled_input_grad", "pooled_weight_grad", "max_unpool2d+"}) {
    CHECK(kernels.find(name) != std::string::npos);
  }
}

TEST_CASE("fused convolutions are right on images of several blocks") {
  Dice dice;
  ConvStage banded(dice, {4, 2, 47, 45}, 6, 3, {.padding = 1, .groups = 2});
  CHECK(checked_kernels(banded.with_gradients(dice), banded.x.detach()).find("max_unpool2d+") !=
        std::string::npos);
  ConvStage deep(dice, {2, 16, 40, 38}, 8, 3);
  CHECK(checked_kernels(deep.with_gradients(dice), deep.x).find("pooled_input_grad") != std::string::npos);
}

/// y, then its gradients for `wanted`.
std::vector<Tensor> with_gradients_of(const Tensor& y, const std::vector<Tensor>& wanted,
                                      const Tensor& seed) {
  std::vector<Tensor> results = grad(y, wanted, {.seed = seed});
  results.push_back(y);
  return results;
}

TEST_CASE("pass: a batch norm takes in a residual and a rectifier") {
  Dice dice;
  for (const Shape& shape : {Shape{5, 3, 7, 9}, Shape{300, 37}}) {
    const Tensor x = dice.values(shape).requires_grad_(), seed = dice.values(shape);
    const Tensor gain = (4 * dice.values({shape[1]})).requires_grad_(),
                 shift = dice.values({shape[1]}).requires_grad_();
    const auto ops_for = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& after) {
      const auto function = [&](const Tensor& image) {
        const Tensor y = after(batch_norm(image, {}, {}, gain, shift, {.training = true}), image.detach());
        return with_gradients_of(y, {image, gain, shift}, seed);
      };
      return ops_left_by(detail::fuse_into_batch_norms, function, x);
    };
    CHECK(ops_for([](const Tensor& y, const Tensor&) { return relu(y); }) ==
          "fused_batch_norm fused_batch_norm_backward");
    CHECK(ops_for([](const Tensor& y, const Tensor&) { return relu6(y); }) ==
          "fused_batch_norm fused_batch_norm_backward");
    CHECK(ops_for([](const Tensor& y, const Tensor& skip) { return relu(skip + y); }) ==
          "fused_batch_norm relu_backward batch_norm_backward");
    CHECK(ops_for([](const Tensor& y, const Tensor& skip) { return y + abs(skip); }) ==
          "batch_norm abs add batch_norm_backward");
    CHECK(ops_for([](const Tensor& y, const Tensor&) { return y + y; }).starts_with("batch_norm add"));
  }
}

TEST_CASE("pass: given statistics are folded into the filters before them") {
  Dice dice;
  const Tensor x = dice.values({3, 2, 6, 7}), filters = dice.values({4, 2, 3, 3}), bias = dice.values({4});
  const Tensor mean = dice.values({4}), variance = floats({1, 2, 3, 4}), gain = floats({2, 0, -1, 3});
  const auto ops_for = [&](bool affine, bool changes) {
    const auto function = [&](const Tensor& image) {
      const Tensor center = mean.clone(), y = conv2d(image, filters, affine ? bias : Tensor());
      if (changes) center.copy_(gain);
      return std::vector{batch_norm(y, center, variance, affine ? gain : Tensor(), affine ? mean : Tensor(),
                                    {.training = false})};
    };
    return ops_left_by(detail::fold_norms_into_filters, function, x, 1e-5);
  };
  CHECK(ops_for(true, false) == "copy fold_batch_norm conv2d");
  CHECK(ops_for(false, false) == "copy fold_batch_norm conv2d");
  CHECK(ops_for(true, true) == "copy conv2d copy batch_norm");
}

TEST_CASE("images stay in lanes through random networks") {
  Dice dice;
  std::string kernels;
  for (int round = 0; round < 16; ++round) {
    INFO("round ", round);
    const ForcedWorkers workers(1 + round % 3);
    const int64_t width = 16 * dice.roll(1, 2);
    const Tensor x = dice.values({dice.roll(1, 3), 3, dice.roll(5, 9), dice.roll(5, 9)}).requires_grad_();
    std::vector<Tensor> wanted{dice.values({width, 3, 3, 3}, 8), dice.values({width}),
                               dice.values({width, 1, 3, 3}, 4), dice.values({width, width, 3, 3}, 120),
                               dice.values({16, width, 1, 1}, 8)};
    for (const Tensor& parameter : wanted) parameter.requires_grad_();
    const int64_t stride = dice.roll(1, 2), oddity = round % 8;
    const auto function = [&](const Tensor& image) {
      Tensor first = relu6(conv2d(image, wanted[0], wanted[1], {.padding = 1}));
      first = conv2d(first, wanted[2], {}, {.stride = stride, .padding = 1, .groups = width});
      // Each of these must see planes.
      if (oddity == 1) first = max_pool2d(first, 2, {.stride = 1});
      if (oddity == 2) first = first + reshape(wanted[1], {width, 1, 1});
      if (oddity == 3) first = transpose(first, 2, 3);
      if (oddity == 4) first = reshape(relu(flatten(first, 1)), first.shape());
      Tensor second = relu6(conv2d(first, wanted[3], {}, {.padding = 1}) + first);
      if (oddity == 5) second = cat({slice(second, 1, 8, width), slice(second, 1, 0, 8)}, 1);
      const Tensor y = sum(conv2d(second, wanted[4], {}, {.stride = 3 - stride}), {2, 3}, round % 2 == 0);
      std::vector<Tensor> results = with_gradients_of(y, wanted, ones_like(y));
      if (oddity == 6) results.push_back(second);
      return results;
    };
    kernels += checked_kernels(function, x, detail::ConvMethod::tiled);
  }
  for (const char* name : {"conv2d_in_lanes", "conv_transpose2d_in_lanes", "conv2d_weight_grad_in_lanes"})
    CHECK(kernels.find(name) != std::string::npos);
}

TEST_CASE("batch norms work in lanes, with the same bits at any number of workers") {
  Dice dice;
  const Tensor x = dice.values({7, 3, 13, 14}), first = dice.values({16, 3, 1, 1}).requires_grad_();
  const Tensor gain = (dice.values({16}) + 0.5).requires_grad_(),
               shift = (dice.values({16}) + 0.3).requires_grad_();
  const Tensor second = (dice.values({16, 16, 3, 3}) / 32).requires_grad_(),
               last = (dice.values({16, 1, 3, 3}) / 8).requires_grad_();
  const Tensor seed = dice.values({7, 16, 11, 12}) / 32;
  const auto function = [&](const Tensor& image) {
    const Tensor hidden = relu6(batch_norm(conv2d(image, first), {}, {}, gain, shift, {.training = true}));
    const Tensor y =
        batch_norm(conv2d(hidden, second, {}, {.padding = 1}), {}, {}, {}, {}, {.training = true}) + hidden;
    return with_gradients_of(conv2d(y, last, {}, {.groups = 16}), {first, gain, shift, second, last}, seed);
  };
  CHECK(
      checked_kernels(function, x, detail::ConvMethod::winograd, 1e-4)
          .starts_with("conv2d_in_lanes fused_batch_norm conv2d_in_lanes fused_batch_norm conv2d_in_lanes"));
  const std::vector<Tensor> alone = compile(function)(x);
  const ForcedWorkers workers(3);
  const std::vector<Tensor> shared = compile(function)(x);
  for (size_t i = 0; i < alone.size(); ++i) CHECK(same_bits(shared[i], alone[i]));
}

TEST_CASE("fused convolutions have the same bits at any number of workers") {
  Dice dice;
  for (const int64_t channels : {1, 16}) {
    ConvStage stage(dice, {21, channels, 12, 14}, 8, 3);
    const Tensor x = sin(stage.x).detach().requires_grad_(channels > 1);
    const ImageFunction function = stage.with_gradients(dice);
    const std::vector<Tensor> alone = compile(function)(x);
    for (const int count : {2, 7}) {
      const ForcedWorkers workers(count);
      const std::vector<Tensor> shared = compile(function)(x);
      for (size_t i = 0; i < alone.size(); ++i) CHECK(same_bits(shared[i], alone[i]));
    }
  }
}

}  // namespace
}  // namespace spool::test
