#include <spool/spool.hpp>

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
