// The tuned kernels of exported C on emulated cores, against the host: odd sizes, borders and unaligned
// arrays. It needs a cross compiler and QEMU, so .ci/steps/cortex_m runs it, and spool_tests does not.
#include <cstdio>

#include "bench/cortex_m/board.hpp"
#include "bench/cortex_m/tiny_models.hpp"
#include "core/internal/fail.hpp"
#include "tests/compiler/export/int8_networks.hpp"

namespace spool::test {
namespace {

using bench::BoardCase;
using Cases = std::vector<BoardCase>;

constexpr double f32_tolerance = 2e-5;

/// The layer's result, and the gradients of its input and parameters.
template <class Layer>
BoardCase with_gradients(const std::string& name, const Layer& layer, const Shape& shape) {
  const auto step = [layer](const Tensor& given) {
    Tensor x = given.detach().requires_grad_(true);
    std::vector<Tensor> leaves = layer.parameters();
    leaves.push_back(x);
    Tensor y;
    if constexpr (std::is_same_v<decltype(layer(x)), Tensor>) {
      y = layer(x);
    } else {
      y = layer(x).output;
    }
    std::vector<Tensor> results = grad(sum(y * y), leaves);
    results.push_back(y.detach());
    return results;
  };
  return {name, f32_tolerance, step, randn(shape)};
}

template <class Optimizer, class Options>
BoardCase learning(const std::string& name, int64_t batch, const Options& options) {
  const nn::Sequential model(nn::Linear(37, 29), nn::ReLU(), nn::Linear(29, 5));
  const auto optimizer = std::make_shared<Optimizer>(model.parameters(), options);
  const auto step = [=](const Tensor& x, const Tensor& labels) {
    optimizer->zero_grad();
    cross_entropy(model(x), labels).backward();
    optimizer->step();
    return std::vector{model.parameters()[0].detach().clone()};
  };
  return {name, f32_tolerance, step, randn({batch, 37}), randint(0, 5, {batch})};
}

Cases float_cases() {
  nn::Sequential frozen(nn::Conv2d(3, 7, 3, {.padding = 1}), nn::BatchNorm2d(7), nn::ReLU6(0, 0.7),
                        nn::Conv2d(7, 7, 3, {.padding = 1, .groups = 7}), nn::BatchNorm2d(7), nn::ReLU(),
                        nn::Conv2d(7, 3, 1), nn::BatchNorm2d(3));
  frozen(randn({4, 3, 5, 7}) * 3 + 1);
  frozen.eval();
  const auto residual = [=](const Tensor& x) { return std::vector{relu(frozen(x) + x).detach()}; };
  return {with_gradients("linear", nn::Linear(13, 19), {7, 13}),
          with_gradients("conv", nn::Conv2d(5, 7, 3, {.padding = 1}), {2, 5, 11, 13}),
          with_gradients(
              "strided conv",
              nn::Conv2d(6, 10, {2, 3}, {.stride = {2, 3}, .padding = {1, 3}, .dilation = 2, .groups = 2}),
              {1, 6, 9, 14}),
          with_gradients("pointwise", nn::Conv2d(9, 13, 1), {2, 9, 3, 7}),
          with_gradients("depthwise", nn::Conv2d(3, 6, {3, 5}, {.stride = {2, 1}, .padding = 2, .groups = 3}),
                         {2, 3, 7, 6}),
          with_gradients("lstm", nn::LSTM(3, 5), {4, 2, 3}),
          {"frozen norms", f32_tolerance, residual, randn({2, 3, 5, 7})},
          learning<optim::SGD>("descent", 5, optim::SGDOptions{.lr = 0.1}),
          learning<optim::SGD>("momentum", 6, optim::SGDOptions{.lr = 0.1, .momentum = 0.9})};
}

/// The deepest calls into the C library, for the bound on the stack.
template <bool with_angles>
Cases library_cases() {
  const auto functions = [](const Tensor& x) {
    if (with_angles) return std::vector{sin(x * 1e9), tan(x * 1e9), lgamma(x)};
    return std::vector{pow(abs(x), x), gelu(x), softmax(x, 0), tanh(x), atan2(x, x + 1)};
  };
  return {{"f32", f32_tolerance, functions, randn({9})},
          {"f64", f32_tolerance, functions, randn({9}).to(DType::f64)}};
}

Cases int8_cases() {
  Dice dice;
  Cases cases;
  for (int i = 0; i < 16; ++i) {
    const Int8Network network(dice);
    cases.emplace_back(fmt::format("network {}", i), network.step, std::vector{network.input},
                       std::function([network] { return std::vector{network.result}; }));
  }
  return cases;
}

Cases integer_cases() {
  const nn::Sequential model = bench::classifier(
      nn::Sequential(bench::normed_conv(3, 7, 3), nn::Hardswish(), bench::TinyResidual(7, 19, 2),
                     nn::ZeroPad2d(1), bench::normed_conv(19, 19, 3, 1, 19), nn::LeakyReLU(0.1),
                     nn::MaxPool2d(2)),
      19, 5);
  const Tensor samples = randn({8, 3, 9, 11});
  const auto small = nn::quantize_graph(model, samples, {.integer_only = true});
  return {{"classifier", 0, [small](const Tensor& x) { return std::vector{small(x)}; },
           quantize(slice(samples, 0, 0, 1), small.input_quantization()).codes()}};
}

int check_cases() {
  // Each list is one firmware, with a bound on the stack of its own.
  const struct {
    const char* name;
    Cases (*make)();
    std::vector<bench::Core> cores;
  } lists[] = {{"f32", float_cases, {{"m4", "-O2"}, {"m4", "-Os"}, {"m55", "-O2"}, {"m0", "-O2"}}},
               {"functions", library_cases<false>, {{"m0", "-O2"}}},
               {"angles", library_cases<true>, {{"m0", "-O2"}}},
               {"int8", int8_cases, {{"m4", "-O2"}, {"m55", "-O2"}}},
               {"integers", integer_cases, {{"m4", "-Os"}, {"m55", "-Os"}, {"m0", "-O2"}}}};
  int failures = 0;
  for (const auto& list : lists) {
    manual_seed(1);
    const Cases cases = list.make();
    const bench::Board board(cases, std::filesystem::path(SPOOL_BOARD_FOLDER) / list.name);
    for (const bench::Core& core : list.cores) {
      std::vector<bench::Measured> all = board.run(core);
      int64_t stack = 0;
      for (size_t i = 0; i < all.size(); ++i) {
        stack = std::max(stack, all[i].stack_bytes);
        if (core.name == "m0" && all[i].uses_soft_float != (list.make != integer_cases))
          all[i].complaint += "only a model of integers may do without floating point. ";
        if (all[i].complaint.empty()) continue;
        fmt::print("{}: {}\n", cases[i].name, all[i].complaint);
        ++failures;
      }
      fmt::print("{} on {} {}: {} cases, {} of {} bytes of stack, {} bytes of flash for an estimate of {}\n",
                 list.name, core.name, core.flags, all.size(), stack, board.report.stack_bytes,
                 all[0].flash_bytes, board.report.flash_bytes);
    }
  }
  fmt::print("{} failures\n", failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace spool::test

int main() try { return spool::test::check_cases(); } catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
