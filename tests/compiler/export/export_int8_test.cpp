#include <spool/spool.hpp>

#include "tests/compiler/export/int8_networks.hpp"
#include "tests/support/exported.hpp"

namespace spool::test {
namespace {

std::string fusing_flags() {
  std::string flags = "-O2 -ffp-contract=fast";
#if defined(__x86_64__)
  if (__builtin_cpu_supports("fma")) flags += " -mfma";
#endif
  return flags;
}

TEST_CASE(
    "export: an int8 model gives the host's bits, also where the compiler may fuse, and stays in flash") {
  manual_seed(1);
  const nn::Sequential model(nn::Conv2d(2, 6, 3, {.padding = 1}), nn::PReLU(6), nn::MaxPool2d(2),
                             nn::Conv2d(6, 8, 3, {.stride = 2, .padding = 1, .groups = 2}), nn::ReLU6(0, 0.3),
                             nn::Flatten(), nn::Linear(32, 100), nn::LeakyReLU(0.1), nn::Linear(100, 50));
  const Tensor x = randn({2, 2, 8, 8});
  const nn::Sequential small = nn::quantize(model, x);
  const auto infer = compile([&](const Tensor& in) { return small(in); });
  const Tensor expected = infer(x);
  Exported exported({{"infer", infer}}, {}, fusing_flags());
  const Tensor scores = zeros_like(expected);
  CHECK(exported.run("infer", {x, scores}) == 0);
  CHECK(same_bits(scores, expected));
  CHECK(exported.report.constant_bytes > 32 * 100 + 100 * 50);
  CHECK(exported.report.state_bytes < 2000);
}

TEST_CASE("export: random int8 networks give the host's bits") {
  Dice dice;
  std::vector<Int8Network> networks;
  std::vector<NamedStep> steps;
  steps.reserve(60);
  for (int i = 0; i < 60; ++i) steps.push_back({"net" + std::to_string(i), networks.emplace_back(dice).step});
  Exported exported(steps);
  CHECK(exported.source().find("plain_int8_conv") == std::string::npos);
  for (size_t i = 0; i < steps.size(); ++i) {
    INFO(steps[i].name);
    const Tensor found = zeros_like(networks[i].result);
    CHECK(exported.run(steps[i].name, {networks[i].input, found}) == 0);
    CHECK(same_bits(found, networks[i].result));
  }
}

TEST_CASE("export: int8 rounds ties, infinities and NaN as the host does, with any scales") {
  const Quantization odd{.scale = 0.5, .zero_point = -3}, huge{.scale = 1e36, .min = -100};
  const QTensor codes(longs({1, -1, 0, 0, 127, 127}, {3, 2}).to(DType::i8), {.scale = 1});
  const Tensor weight = longs({1, 0, 127, 127, 3, 3}, {3, 2}).to(DType::i8);
  const QWeight usual{weight, floats({0.25F, 1e20F, 1e-30F})}, overflowing{weight, floats({1, 3e38F, NAN})};
  const auto step = compile([&](const Tensor& x, const Tensor& given) {
    const QTensor in(given, codes.quantization());
    return cat({quantize(x, odd).codes(), quantize(x, huge).codes(),
                flatten(linear(in, usual, {}, {.low = -0.75, .high = 1e30}, odd).codes()),
                flatten(linear(in, overflowing, {}, {.low = 1}, odd).codes())});
  });
  const Tensor x = floats({0.25F, 0.75F, -0.25F, -0.75F, 65.25F, 3e6F, -3e6F, -7e6F, -2e7F, 3e38F, -3e38F,
                           INFINITY, -INFINITY, NAN, -NAN});
  const Tensor expected = step(x, codes.codes()), found = zeros_like(expected);
  Exported exported({{"step", step}}, {}, fusing_flags());
  CHECK(exported.run("step", {x, codes.codes(), found}) == 0);
  CHECK(same_bits(found, expected));
}

TEST_CASE("export: a chain between int8 values rounds each op, as the host does") {
  const Quantization coarse{.scale = 0.037}, fine{.scale = 0.011};
  const auto step = compile([&](const Tensor& a, const Tensor& b) {
    return dequantize(quantize(a, coarse)) + dequantize(quantize(b, fine));
  });
  const Tensor a = randn({200}), b = randn({200}), found = zeros({200});
  const Tensor expected = step(a, b);
  Exported exported({{"step", step}}, {}, fusing_flags());
  CHECK(exported.source().find("elementwise_chain") != std::string::npos);
  CHECK(exported.run("step", {a, b, found}) == 0);
  CHECK(same_bits(found, expected));
}

}  // namespace
}  // namespace spool::test
