// Times training steps on the GPU. beside_pytorch.py runs this, and the same steps in PyTorch.
// Prints: network, mode, microseconds per step, and how far ten steps on one batch lowered its loss.
// Given a network's name, it times only that one's compiled step, and then each of its kernels.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include <cmath>

#include "bench/timing.hpp"

using namespace spool;

namespace {

/// Numbers in [0, 1) that Python can compute too.
class Numbers {
 public:
  Tensor next(const Shape& shape) {
    constexpr int64_t prime = 1'000'003;
    const Tensor i = arange(shape.numel()) + 7919 * ++draws_;
    return reshape(remainder(remainder(i * i, prime) * i, prime) / prime, shape).to(Device::cuda);
  }
  Tensor uniform(const Shape& shape, double bound) { return (next(shape) * 2 - 1) * bound; }

 private:
  int64_t draws_ = 0;
};

struct Network {
  const char* name;
  int64_t batch;
  std::vector<int64_t> widths;
  bool uses_adam;  ///< Otherwise SGD with momentum.
};

void time_steps(const Network& network, bool compiled, bool reports) {
  Numbers numbers;
  std::vector<Tensor> parameters, inputs, labels;
  for (size_t i = 1; i < network.widths.size(); ++i) {
    const int64_t in = network.widths[i - 1], out = network.widths[i];
    for (const Shape& shape : {Shape{out, in}, Shape{out}})
      parameters.push_back(numbers.uniform(shape, 1 / std::sqrt(in)).requires_grad_());
  }
  for (int i = 0; i < 16; ++i) {
    inputs.push_back(numbers.uniform({network.batch, network.widths[0]}, 1));
    labels.push_back((numbers.next({network.batch}) * network.widths.back()).to(DType::i64));
  }
  optim::Adam adam(parameters, {.lr = 1e-3});
  optim::SGD sgd(parameters, {.lr = 0.02, .momentum = 0.9});
  optim::Optimizer& optimizer = network.uses_adam ? static_cast<optim::Optimizer&>(adam) : sgd;
  const auto eager = [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor h = x;
    for (size_t i = 0; i < parameters.size(); i += 2)
      h = linear(i > 0 ? relu(h) : h, parameters[i], parameters[i + 1]);
    Tensor loss = cross_entropy(h, y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  auto replayed = compile(eager);
  const auto step = [&](size_t i) {  // Labels rotate against inputs, so the loss never reaches zero.
    const Tensor &x = inputs[i % 16], &y = labels[i % 15];
    return (compiled ? replayed(x, y) : eager(x, y)).item<double>();
  };
  const double first = step(0);
  for (int i = 0; i < 9; ++i) step(0);
  const double fall = first - step(0);
  size_t count = 0;
  const double microseconds = bench::microseconds([&] { step(++count); }, 100);
  fmt::print("{} {} {:.2f} {:.6g}\n", network.name, compiled ? "compiled" : "eager", microseconds, fall);
  if (!compiled || !reports) return;
  replayed.time_kernels();
  bench::microseconds([&] { step(++count); });
  fmt::print("{}\n", to_string(replayed.report()));
}

}  // namespace

int main(int argc, char** argv) {
  const Network networks[] = {{"tiny", 16, {16, 32, 32, 4}, true},
                              {"mlp", 64, {784, 256, 128, 10}, true},
                              {"wide", 256, {1024, 1024, 1024, 10}, false}};
  for (const Network& network : networks) {
    if (argc == 1) time_steps(network, false, false);
    if (argc == 1 || std::string_view(argv[1]) == network.name) time_steps(network, true, argc > 1);
  }
}
