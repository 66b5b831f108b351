// The three kernels of a convolution, in billions of multiply-adds per second on one thread.
// Usage: bench_conv [batch channels side filters window stride groups]...
#include <spool/autograd/grad.hpp>
#include <spool/core/settings.hpp>
#include <spool/ops/conv.hpp>
#include <spool/ops/create.hpp>

#include <cstdio>
#include <string>

#include "bench/timing.hpp"

using namespace spool;

namespace {

struct Layer {
  int64_t batch, channels, side, filters, window, stride = 1, groups = 1;
};

void time_layer(const Layer& layer) {
  const Conv2dOptions options{.stride = layer.stride, .padding = layer.window / 2, .groups = layer.groups};
  const Tensor x = ones({layer.batch, layer.channels, layer.side, layer.side}).requires_grad_();
  const Tensor weight =
      ones({layer.filters, layer.channels / layer.groups, layer.window, layer.window}).requires_grad_();
  const Tensor y = conv2d(x, weight, {}, options);
  const Tensor seed = ones_like(y);
  const int64_t products = y.numel() * (weight.numel() / layer.filters);
  const auto rate = [&](const auto& call) {
    return static_cast<double>(products) / bench::microseconds(call, 2) / 1e3;
  };
  const auto gradient_rate = [&](const Tensor& of) {
    return rate([&] { grad(y, {of}, {.retain_graph = true, .seed = seed}); });
  };
  std::printf("%-18s %-18s %6d %8.1f %8.1f %8.1f\n", to_string(x.shape()).c_str(),
              to_string(weight.shape()).c_str(), static_cast<int>(layer.stride),
              rate([&] { conv2d(x, weight, {}, options); }), gradient_rate(x), gradient_rate(weight));
}

}  // namespace

int main(int argc, char** argv) {
  set_num_threads(1);
  std::vector<Layer> layers;
  for (int first = 1; first + 7 <= argc; first += 7) {
    const auto at = [&](int i) { return std::stoll(argv[first + i]); };
    layers.push_back({at(0), at(1), at(2), at(3), at(4), at(5), at(6)});
  }
  if (layers.empty()) {
    layers = {{64, 1, 28, 16, 3},         {64, 16, 14, 32, 3},      {32, 3, 32, 13, 5}, {32, 13, 15, 27, 3},
              {32, 32, 7, 64, 3},         {32, 64, 4, 64, 3},       {16, 3, 28, 10, 7}, {32, 32, 14, 48, 1},
              {1, 16, 28, 16, 3},         {32, 16, 28, 32, 3, 2},   {2, 32, 64, 32, 3}, {4, 128, 14, 128, 3},
              {32, 32, 28, 32, 3, 1, 32}, {32, 64, 7, 64, 5, 1, 64}};
  }
  std::printf("%-18s %-18s %6s %8s %8s %8s\n", "input", "weight", "stride", "forward", "input", "weight");
  for (const Layer& layer : layers) time_layer(layer);
}
