// Convolutions at sizes that nobody tuned for. Padding keeps the size of the image.
// Usage: bench_conv THREADS [ROW...], with rows of two kinds, and any numbers:
//   layer-BATCH-CHANNELS-SIDE-FILTERS-WINDOW[-STRIDE[-GROUPS]]   a convolution and both of its gradients
//   cnn-BATCH-CHANNELS-SIDE-FILTERS-WINDOW                       a training step of the network in steps.cpp
// A layer's multiply-adds per second go to the error stream, where neighbours can be compared.
#include <cmath>
#include <sstream>

#include "bench/training.hpp"

namespace bench {
namespace {

/// Each list changes one size of the same layer.
std::vector<std::string> default_rows() {
  std::vector<std::string> rows;
  const auto vary = [&](const std::string& before, const Dims& sizes, const std::string& after) {
    for (const int64_t size : sizes) rows.push_back((before + std::to_string(size)).append(after));
  };
  vary("layer-", {1, 2, 3, 7, 64, 512}, "-16-14-24-3");
  vary("layer-16-", {3, 7, 15, 16, 17, 33, 128}, "-14-24-3");
  vary("layer-16-16-", {4, 7, 15, 16, 17, 31, 64}, "-24-3");
  vary("layer-16-16-14-", {7, 9, 13, 17, 65}, "-3");
  vary("layer-16-16-14-24-", {1, 2, 5, 7}, "");
  vary("layer-16-16-28-24-", {1, 3}, "-2");
  vary("layer-16-48-", {4, 14, 28}, "-48-3-1-48");
  rows.insert(rows.end(), {"layer-16-48-14-48-5-1-48", "layer-16-48-28-48-3-2-48", "cnn-1-1-28-16-3",
                           "cnn-50-1-28-13-3", "cnn-32-3-32-16-5", "cnn-16-3-27-11-7", "cnn-8-3-64-32-3"});
  return rows;
}

void time_layer(const std::string& row, Dims sizes) {
  sizes.resize(7, 1);
  const int64_t batch = sizes[0], channels = sizes[1], side = sizes[2], filters = sizes[3];
  const int64_t window = sizes[4], stride = sizes[5], groups = sizes[6];
  const int64_t result_side = (side - window % 2) / stride + 1;
  Source source;
  const Tensor x = source.uniform({batch, channels, side, side}).requires_grad_();
  const Tensor weight = source.uniform({filters, channels / groups, window, window}).requires_grad_();
  const Tensor bias = source.uniform({filters});
  const Tensor seed = source.uniform({batch, filters, result_side, result_side});
  const auto gradients = [&] {
    const Tensor y =
        spool::conv2d(x, weight, bias, {.stride = stride, .padding = window / 2, .groups = groups});
    return spool::grad(y, {x, weight}, {.seed = seed});
  };
  double check = 0;
  for (const Tensor& gradient : gradients()) {
    for (const double value : gradient.to_vector<double>()) check += std::abs(value);
  }
  const double us = microseconds(gradients, 5);
  report(row, "eager", us, check);
#ifndef SPOOL_ON_LIBTORCH
  const int64_t multiply_adds = 3 * seed.numel() * (weight.numel() / filters);
  std::fprintf(stderr, "%-28s %5.1f billion multiply-adds per second\n", row.c_str(),
               static_cast<double>(multiply_adds) / us / 1e3);
#endif
}

/// False if the row is of neither kind.
bool time_row(const CommandLine& command, const std::string& row) {
  std::istringstream parts(row);
  std::string kind;
  std::getline(parts, kind, '-');
  Dims sizes;
  for (std::string part; std::getline(parts, part, '-');) sizes.push_back(std::atoll(part.c_str()));
  if (sizes.size() < 5 || std::ranges::min(sizes) < 1) return false;
  if (kind == "layer" && sizes.size() <= 7) {
    time_layer(row, sizes);
    return true;
  }
  if (kind != "cnn" || sizes.size() != 5) return false;
  const auto adam = [](const Network& n) { return spool::optim::Adam(n.parameters, {.lr = 1e-3}); };
  train(command, row, adam, [&] { return cnn(sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]); });
  return true;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::CommandLine command(argc, argv);
  for (const std::string& row : command.rows().empty() ? bench::default_rows() : command.rows()) {
    if (bench::time_row(command, row)) continue;
    std::fprintf(stderr, "error: a row is like layer-16-3-28-24-3 or cnn-64-1-28-16-3, got %s\n",
                 row.c_str());
    return 1;
  }
}
