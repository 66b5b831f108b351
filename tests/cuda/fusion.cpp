// What a compiled step fuses for the GPU, against the same ops one by one.
#include <random>

#include "tests/cuda/devices.hpp"

namespace spool::test {
namespace {

/// The kernels of the compiled function, whose results and writes to its arguments must have the eager bits.
std::string kernels_of(const std::function<Tensors(const Tensor&, const Tensor&)>& function, const Tensor& x,
                       const Tensor& y) {
  const auto step = compile(function);
  const Tensors eager = moved({x, y}), compiled = moved({x, y});
  Tensors expected = function(eager[0], eager[1]), found = step(compiled[0], compiled[1]);
  expected.insert(expected.end(), eager.begin(), eager.end());
  found.insert(found.end(), compiled.begin(), compiled.end());
  for (size_t i = 0; i < expected.size(); ++i)
    CHECK(same_bits(found.at(i).to(Device::cpu), expected[i].to(Device::cpu)));
  std::string names;
  for (const KernelReport& kernel : step.report().kernels)
    names.append(names.empty() ? "" : " ").append(kernel.name);
  return names;
}

TEST_CASE("cuda: elementwise ops that feed each other are one launch" * needs_gpu()) {
  manual_seed(5);
  const Tensor x = randn({7, 7}), row = randn({7});
  const auto left = [&](const auto& function) { return kernels_of(function, x, row); };
  CHECK(left([](auto a, auto b) { return Tensors{tanh(a * 2 + b) * transpose(a, 0, 1)}; }) ==
        "elementwise_chain");
  CHECK(left([](auto a, auto b) {
          const Tensor mask = a < b;
          return Tensors{mask, where(mask, a, exp(a)) * mask.to(DType::f32)};
        }) == "elementwise_chain");
  CHECK(left([](auto a, auto b) {
          a += sin(a) * b;
          return Tensors{clamp(a, -0.5, 0.25)};
        }) == "elementwise_chain");
  // A float could not hold what passes between these.
  CHECK(left([](auto a, auto) { return Tensors{sin(exp(a.to(DType::f64)))}; }) == "copy exp sin");
  CHECK(left([](auto a, auto) { return Tensors{a.to(DType::boolean).to(DType::f32)}; }) == "copy copy");
}

TEST_CASE("cuda: random chains, also longer than one kernel takes, keep their bits" * needs_gpu()) {
  manual_seed(6);
  for (unsigned seed = 0; seed < 20; ++seed) {
    const auto function = [&](const Tensor& a, const Tensor& b) {
      std::mt19937 dice(seed);
      Tensors made{a, b, transpose(a, 0, 2), select(a, 0, 1)}, results;
      for (int i = 0; i < 40; ++i) {
        const Tensor last = made.back(), other = made[dice() % made.size()];
        const auto kind = dice() % 4;
        made.push_back(kind == 0   ? last + other
                       : kind == 1 ? sin(last) * other
                       : kind == 2 ? where(last < other, last, a)
                                   : elu(last, 0.5));
        if (dice() % 3 == 0 || i == 39) results.push_back(made.back());
      }
      return results;
    };
    CHECK(kernels_of(function, randn({3, 5, 3}), randn({5, 1})).find("elementwise_chain") !=
          std::string::npos);
  }
}

TEST_CASE("cuda: a product's bias and activation are one launch" * needs_gpu()) {
  manual_seed(7);
  const Tensor x = randn({7, 7}), row = randn({7});
  const auto left = [&](const auto& function) { return kernels_of(function, x, row); };
  CHECK(left([](auto a, auto b) { return Tensors{relu(matmul(a, a) + b)}; }) == "matmul+relu");
  CHECK(left([](auto a, auto b) { return Tensors{elu(linear(a, a, b), 0.5)}; }) == "matmul+activation");
  CHECK(left([](auto a, auto b) { return Tensors{relu(matmul(a, a)) * b}; }) == "matmul elementwise_chain");
}

}  // namespace
}  // namespace spool::test
