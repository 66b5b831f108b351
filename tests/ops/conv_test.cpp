#include <spool/autograd/grad.hpp>
#include <spool/compiler/compile.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/conv.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <cmath>

#include "ops/internal/conv.hpp"
#include "tests/support/conv_method.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/references/conv_reference.hpp"
#include "tests/support/references/pool_reference.hpp"
#include "tests/table/table.hpp"

namespace spool::test {
namespace {

using detail::ConvMethod;

/// The result and all gradients by each method: exactly, but for Winograd's. With a `spacing`, the batch goes
/// in as CSR.
void check_conv(Dice& dice, const Shape& image, const Shape& filters, Conv2dOptions options,
                int64_t spacing = 0) {
  INFO(to_string(image), " by ", to_string(filters), " stride, padding, dilation ",
       to_string(Shape{options.stride.height, options.stride.width, options.padding.height,
                       options.padding.width, options.dilation.height, options.dilation.width}));
  const Tensor x = dice.values(image, std::max<int64_t>(spacing, 1)).requires_grad_(spacing == 0);
  const Tensor weight = dice.values(filters).requires_grad_();
  const Tensor bias = dice.values({filters[0]});
  const Tensor seed = dice.values(conv_result_shape(image, filters, options));
  if (spacing != 0) options.image_size = {image[2], image[3]};
  const Array xs(x), ws(weight), biases(bias), seeds(seed);
  Array ys = generate(seeds.shape, [&](const Index& at) { return biases[at[1]]; });
  Array x_grad(image), weight_grad(filters);
  for_each_conv_product(image, filters, ys.shape, options, [&](int64_t i, int64_t w, int64_t r) {
    ys[r] += xs[i] * ws[w];
    x_grad[i] += seeds[r] * ws[w];
    weight_grad[w] += seeds[r] * xs[i];
  });
  for (const ConvMethod method : {ConvMethod::packed, ConvMethod::tiled, ConvMethod::winograd}) {
    INFO("method ", static_cast<int>(method));
    const bool rounds = method == ConvMethod::winograd;
    if (rounds && (filters[2] != 3 || filters[3] != 3)) break;
    const ForcedConvMethod forced(method);
    const auto agrees = [&](const Tensor& actual, const Array& expected) {
      const double largest =
          std::abs(std::ranges::max(expected.values, {}, [](double v) { return std::abs(v); }));
      return has_values(actual, expected.values, rounds ? 4e-6 * largest : 0);
    };
    const Tensor y = conv2d(spacing != 0 ? flatten(x, 1).to_sparse() : x, weight, bias, options);
    REQUIRE(y.shape() == seed.shape());
    const Tensors gradients = grad(y, spacing == 0 ? Tensors{weight, x} : Tensors{weight}, {.seed = seed});
    CHECK(agrees(y, ys));
    CHECK(agrees(gradients[0], weight_grad));
    if (spacing == 0) CHECK(agrees(gradients[1], x_grad));
  }
}

void check_random_conv(Dice& dice, int64_t spacing, bool depthwise = false) {
  const Conv2dOptions options{dice.pair(1, 3), dice.pair(0, 3), dice.pair(1, 3),
                              dice.roll(1, depthwise ? 20 : 3)};
  const Size2d window = dice.pair(1, 4);
  const auto size = [&](int64_t Size2d::*side, int64_t most) {
    const int64_t least = options.dilation.*side * (window.*side - 1) + 1 - 2 * options.padding.*side;
    return std::max<int64_t>(least, 1) + dice.roll(0, most);
  };
  const int64_t channels = depthwise ? 1 : dice.roll(1, 4);
  const int64_t filters = depthwise ? 1 : dice.roll(1, 7);
  const ForcedWorkers workers(static_cast<int>(dice.roll(1, 3)));
  check_conv(dice,
             {dice.roll(1, 4), channels * options.groups, size(&Size2d::height, 7), size(&Size2d::width, 20)},
             {filters * options.groups, channels, window.height, window.width}, options, spacing);
}

TEST_CASE("conv2d agrees with its definition at random settings") {
  Dice dice;
  for (int round = 0; round < 100; ++round) check_random_conv(dice, 0);
}

TEST_CASE("depthwise conv2d agrees with its definition at random settings") {
  Dice dice;
  for (int round = 0; round < 40; ++round) check_random_conv(dice, 0, true);
}

TEST_CASE("conv2d is right for each size of its tiles") {
  Dice dice;
  for (int64_t filters = 1; filters <= 9; ++filters) {
    check_conv(dice, {1, filters, 3, 8}, {filters, filters, 1, 1}, {});
    check_conv(dice, {1, 7, 11, 16}, {filters, 7, 1, 1}, {});
    check_conv(dice, {2, 9, 3, 5}, {9, 1, 1, filters}, {.padding = {0, 2}, .groups = 9});
  }
}

TEST_CASE("conv2d of a CSR batch agrees with its definition, for images with few entries and with many") {
  Dice dice;
  for (int round = 0; round < 45; ++round) check_random_conv(dice, 2 + round % 3 * 20);
}

TEST_CASE("conv2d is right where it is cut into blocks") {
  Dice dice;
  check_conv(dice, {2, 2, 47, 45}, {3, 2, 3, 3}, {.padding = 1});               // Bands of rows.
  check_conv(dice, {1, 2, 81, 83}, {2, 2, 3, 3}, {.stride = 2, .padding = 1});  // The same, in phases.
  check_conv(dice, {1, 2, 3, 2101}, {2, 2, 2, 5}, {.padding = 1, .dilation = {1, 2}});  // Pieces of a row.
  check_conv(dice, {47, 5, 7, 7}, {7, 5, 3, 3}, {.padding = 1});                        // Several images.
  check_conv(dice, {2, 23, 7, 7}, {46, 1, 3, 3}, {.padding = 1, .groups = 23});         // Several groups.
  check_conv(dice, {2, 19, 9, 11}, {21, 19, 3, 3}, {.padding = 1});             // Some channels at a time.
  check_conv(dice, {5, 14, 4, 5}, {10, 7, 5, 5}, {.padding = 2, .groups = 2});  // The same, in groups.
  check_conv(dice, {1, 2, 43, 90}, {2, 1, 3, 3}, {.padding = 1, .groups = 2});  // Bands of a lone filter.
  check_conv(dice, {37, 3, 5, 5}, {4, 3, 5, 5}, {});                            // One pixel each.
  check_conv(dice, {3, 19, 2, 9}, {1, 19, 3, 3}, {.padding = 1});  // Gaps between rows and images.
  check_conv(dice, {1, 1, 41, 43}, {4, 1, 5, 5}, {.stride = {1, 2}, .padding = 2});  // Gaps in a transpose.
}

TEST_CASE("conv2d is right where its channels take several vectors") {
  Dice dice;
  for (int round = 0; round < 12; ++round) {
    const ForcedWorkers workers(1 + round % 3);
    const int64_t channels = dice.roll(5, 36), window = round % 4 == 0 ? 1 : 3;
    check_conv(dice, {dice.roll(1, 2), channels, dice.roll(3, 7), dice.roll(3, 7)},
               {dice.roll(5, 36), channels, window, window}, {round % 3 == 0 ? 2 : 1, dice.pair(0, 3)});
  }
}

TEST_CASE("the methods of conv2d agree where weights and sums outgrow the cache") {
  Dice dice;
  for (const auto& [side, channels, stride] : {std::array<int64_t, 3>{5, 150, 1}, {6, 140, 2}, {41, 20, 1}}) {
    const Tensor x = dice.values({3, channels, side, side}).requires_grad_();
    const Tensor weight = dice.values({channels + 9, channels, 3, 3}, 4).requires_grad_();
    const auto run = [&, step = stride](ConvMethod method, int workers) {
      const ForcedConvMethod forced(method);
      const ForcedWorkers forced_workers(workers);
      const Tensor y = conv2d(x, weight, {}, {.stride = step, .padding = 1});
      Tensors results = grad(y, {x, weight}, {.seed = Dice().values(y.shape())});
      results.push_back(y);
      return results;
    };
    const Tensors packed = run(ConvMethod::packed, 1), tiled = run(ConvMethod::tiled, 2);
    const Tensors winograd = run(ConvMethod::winograd, 1), shared = run(ConvMethod::winograd, 3);
    for (size_t i = 0; i < packed.size(); ++i) {
      CHECK(is_close(tiled[i], packed[i], 0));
      CHECK(is_close(winograd[i], packed[i], 4e-6 * amax(abs(packed[i])).item<double>()));
      CHECK(same_bits(shared[i], winograd[i]));
    }
  }
}

TEST_CASE("Winograd's method keeps an infinity and a NaN to their windows") {
  std::vector<float> pixels(size_t{9} * 9, 1);
  pixels[11] = INFINITY;
  pixels[70] = NAN;
  const Tensor x = floats(pixels, {1, 1, 9, 9}), weight = ones({2, 1, 3, 3});
  const Tensor expected = conv2d(x.to(DType::f64), weight.to(DType::f64));
  const ForcedConvMethod forced(ConvMethod::winograd);
  CHECK(is_close(conv2d(x, weight), expected, 0));
}

TEST_CASE("threads share the channels of a weight's gradient when the batch is one block") {
  Dice dice;
  const ForcedWorkers workers(2);
  check_conv(dice, {1, 40, 5, 6}, {3, 40, 3, 3}, {.padding = 1});
}

TEST_CASE("conv2d has the same bits at any number of workers") {
  for (const ConvMethod method :
       {ConvMethod::packed, ConvMethod::tiled, ConvMethod::winograd, ConvMethod::depthwise}) {
    const ForcedConvMethod forced_method(method);
    const int64_t groups = method == ConvMethod::depthwise ? 5 : 1;
    const auto run = [&](int workers) {
      const ForcedWorkers forced(workers);
      const Tensors in = draw({reals({21, 5, 12, 13}), reals({5, 5 / groups, 3, 3})}, DType::f32);
      const Tensor y =
          conv2d(in[0].requires_grad_(), in[1].requires_grad_(), {}, {.padding = 1, .groups = groups});
      y.backward(y.detach());
      return Tensors{y, in[0].grad(), in[1].grad()};
    };
    const Tensors alone = run(1);
    for (const int workers : {2, 3, 7}) {
      const Tensors shared = run(workers);
      for (size_t i = 0; i < alone.size(); ++i) CHECK(same_bits(shared[i], alone[i]));
    }
  }
}

TEST_CASE("a convolution's scratch does not grow with the batch") {
  using namespace detail;
  const auto scratch = [](const Op& op, int64_t batch, int64_t groups) {
    const Operand image({batch, 8, 32, 32}, DType::f32), weight({8, 8 / groups, 3, 3}, DType::f32);
    const bool makes_weight = &op == &conv_weight_grad_op;
    const Operand* inputs[] = {&image, makes_weight ? &image : &weight};
    const Operand* results[] = {makes_weight ? &weight : &image};
    Kernel kernel;
    op.choose({op, ConvAttrs{1, 1, 1, groups, 32, 3, 32}, inputs, results}, kernel);
    return kernel.scratch_bytes;
  };
  const ForcedWorkers workers(2);
  for (const Op* op : {&conv_op, &conv_input_grad_op, &conv_weight_grad_op}) {
    for (const int64_t groups : {1, 8}) CHECK(scratch(*op, 4096, groups) == scratch(*op, 256, groups));
  }
}

/// The gradient of the sum of f(x), which eager and compiled code must agree on.
Tensor gradient_both_ways(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  const auto gradient = [&](const Tensor& leaf) {
    const Tensor y = f(leaf);
    return grad(y, {leaf}, {.seed = ones_like(y)})[0];
  };
  Tensor eager = gradient(x.requires_grad_());
  CHECK(same_bits(compile(gradient)(x), eager));
  return eager;
}

TEST_CASE("a stride leaves a border without gradient") {
  const auto strided = [](const Tensor& x) { return conv2d(x, ones({1, 1, 3, 3}), {}, {.stride = 2}); };
  CHECK(has_values(select(gradient_both_ways(strided, ones({1, 1, 6, 6})), 2, 0), {1, 1, 2, 1, 1, 0}));
}

TEST_CASE("an infinite pixel reaches only the weights that meet it") {
  std::vector<float> pixels(35, 1);
  pixels.back() = INFINITY;
  const Tensor weight = ones({1, 1, 2, 2}).requires_grad_();
  conv2d(floats(pixels, {1, 1, 5, 7}), weight).backward(ones({1, 1, 4, 6}));
  CHECK(has_values(weight.grad(), {24, 24, 24, INFINITY}));
}

TEST_CASE("bad settings of windows are refused") {
  const Tensor x = ones({1, 1, 2, 2});
  CHECK(refuses([&] { conv2d(x, x, {}, {.stride = 0}); }, {"conv2d", "stride must be at least 1, got 0"}));
  CHECK(refuses([&] { conv2d(x, x, {}, {.padding = {0, -1}}); }, {"padding must be at least 0, got -1"}));
  CHECK(refuses([&] { conv2d(x, x, {}, {.dilation = INT64_MAX}); }, {"dilation must be below 2^31"}));
  CHECK(refuses([&] { conv2d(x, x.to(DType::f64)); }, {"input f32, weight f64"}));
  CHECK(refuses([&] { conv2d(x, Tensor()); }, {"conv2d", "undefined"}));
  CHECK(refuses([&] { conv2d(ones({1, 4}).to_sparse(), x); }, {"image_size"}));
  CHECK(
      refuses([&] { conv_transpose2d(x, x, {}, {.output_padding = 1}); }, {"output_padding must be below"}));
  CHECK(refuses([&] { max_pool2d(x, 0); }, {"max_pool2d", "kernel_size must be at least 1"}));
  CHECK(refuses([&] { avg_pool2d(x, 3, {.padding = 2}); }, {"at most half the window, got 2 for 3"}));
  CHECK(refuses([&] { max_pool2d(x, 2, {.padding = 1, .dilation = 3}); }, {"a window skips all"}));
  CHECK(refuses([&] { adaptive_avg_pool2d(x, 0); }, {"output_size must be at least 1"}));
}

Tensor gradient_of_max_pool(const std::vector<float>& values, int64_t stride, bool after_relu = false) {
  const auto pool = [&](const Tensor& x) {
    return max_pool1d(after_relu ? relu(x) : x, 2, {.stride = stride});
  };
  return gradient_both_ways(pool, floats(values, {1, std::ssize(values)}));
}

TEST_CASE("max_pool gives the gradient to the first maximum, once for each window") {
  CHECK(has_values(gradient_of_max_pool({4, 4}, 2), {1, 0}));
  CHECK(has_values(gradient_of_max_pool({1, 9, 2}, 1), {0, 2, 0}));
  CHECK(has_values(gradient_of_max_pool({-INFINITY, -INFINITY}, 2), {1, 0}));
  CHECK(has_values(gradient_of_max_pool({-1, -2}, 2, true), {0, 0}));
  CHECK(has_values(max_pool1d(relu(floats({-1, -2}, {1, 2})), 2), {0}));
}

TEST_CASE("pooling agrees with its definition at random settings, with ties and NaN") {
  Dice dice;
  for (int round = 0; round < 240; ++round) {
    const bool maximum = round % 2 == 0;
    const bool halves = round % 3 == 0;
    const Size2d size = halves ? Size2d(dice.roll(1, 2), 2) : dice.pair(1, 4);
    const Size2d padding{dice.roll(0, size.height / 2), dice.roll(0, size.width / 2)};
    const MaxPool2dOptions options{halves ? size : dice.pair(1, round % 3 == 1 ? 3 : 1), halves ? 0 : padding,
                                   maximum && !halves ? dice.pair(1, 2) : 1, dice.roll(0, 3) == 0};
    const bool counts_padding = dice.roll(0, 1) == 0;
    const Tensor x = dice.values({2, dice.roll(1, 3), dice.roll(7, 10), dice.roll(7, 40)});
    for (int i = 0; i < 20 && maximum; ++i) x.data<float>()[dice.roll(0, x.numel() - 1)] = NAN;
    const Tensor y = maximum
                         ? max_pool2d(x.requires_grad_(), size, options)
                         : avg_pool2d(x.requires_grad_(), size,
                                      {options.stride, options.padding, options.ceil_mode, counts_padding});
    const Tensor seed = dice.values(y.shape());
    y.backward(seed);

    const Array xs(x), seeds(seed);
    Array x_grad(xs.shape);
    size_t next = 0;
    const Array ys = over_windows(xs.shape, size, options, [&](const PoolWindow& window) {
      const double upstream = seeds.values.at(next++);
      if (maximum) {
        x_grad[winner_of(xs, window)] += upstream;
        return xs[winner_of(xs, window)];
      }
      for (const int64_t i : window.indices) x_grad[i] += upstream / divisor_of(window, counts_padding);
      return window_mean(xs, window, counts_padding);
    });
    INFO("round ", round);
    REQUIRE(y.shape() == ys.shape);
    CHECK(has_values(y, ys.values, maximum ? 0 : 1e-6));
    CHECK(has_values(x.grad(), x_grad.values, maximum ? 0 : 1e-6));
  }
}

}  // namespace
}  // namespace spool::test
