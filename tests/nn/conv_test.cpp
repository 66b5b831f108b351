#include <spool/nn/conv.hpp>
#include <spool/nn/pool.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "tests/support/expect.hpp"

namespace spool::test {
namespace {

TEST_CASE("convolution layers have PyTorch's keys, shapes and initial range") {
  const auto check = [](const nn::Module& layer, const Shape& weight, int64_t outputs, double bound) {
    const StateDict state = layer.state_dict();
    CHECK(state.size() == 2);
    CHECK(state.at("weight").shape() == weight);
    CHECK(state.at("bias").shape() == Shape{outputs});
    const auto largest = amax(abs(flatten(state.at("weight"))), 0).item<double>();
    CHECK(largest <= bound);
    CHECK(largest > 0.9 * bound);
  };
  check(nn::Conv1d(8, 30, 4, {.groups = 2}), {30, 4, 4}, 30, 0.25);
  check(nn::Conv2d(8, 30, {2, 4}), {30, 8, 2, 4}, 30, 0.125);
  check(nn::ConvTranspose2d(30, 8, 2, {.groups = 2}), {30, 4, 2, 2}, 8, 0.25);
  CHECK(nn::Conv2d(1, 2, 3, {.bias = false}).parameters().size() == 1);
  CHECK(refuses([] { nn::Conv2d(3, 4, 1, {.groups = 2}); }, {"Conv2d", "3 in and 4 out with groups = 2"}));
  CHECK(refuses([] { nn::Conv1d(1, 1, 0); }, {"Conv1d", "kernel_size"}));
}

TEST_CASE("convolution and pooling layers hand their settings to the ops") {
  const Tensor x = randn({2, 4, 7, 9});
  const Tensor signal = randn({2, 4, 11});
  const nn::Conv2d plain(4, 6, 3, {.stride = 2, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
  CHECK(same_bits(plain(x), conv2d(x, plain.weight, plain.bias, {2, {1, 2}, {1, 2}, 2})));
  const nn::Conv2d mirrored(4, 6, 3, {.padding = {1, 2}, .padding_mode = PadMode::reflect});
  CHECK(same_bits(mirrored(x),
                  conv2d(pad(x, {2, 2, 1, 1}, {PadMode::reflect}), mirrored.weight, mirrored.bias)));
  const nn::Conv2d flat(4, 6, 3, {.image_size = {7, 9}});
  CHECK(is_close(flat(flatten(x, 1).to_sparse()), conv2d(x, flat.weight, flat.bias)));
  const nn::Conv1d ring(4, 2, 3, {.stride = 2, .padding = 1, .padding_mode = PadMode::circular});
  CHECK(
      same_bits(ring(signal), conv1d(pad(signal, {1, 1}, {PadMode::circular}), ring.weight, ring.bias, {2})));
  const nn::ConvTranspose2d up(4, 2, 3, {.stride = 3, .padding = 1, .output_padding = 2, .dilation = 2});
  CHECK(same_bits(up(x), conv_transpose2d(x, up.weight, up.bias, {3, 1, 2, 1, 2})));

  CHECK(same_bits(nn::MaxPool1d(3, {.stride = 2})(signal), max_pool1d(signal, 3, {.stride = 2})));
  CHECK(same_bits(nn::MaxPool2d(2, {.ceil_mode = true})(x), max_pool2d(x, 2, {.ceil_mode = true})));
  CHECK(same_bits(nn::AvgPool1d(3, {.padding = 1})(signal), avg_pool1d(signal, 3, {.padding = 1})));
  CHECK(same_bits(nn::AvgPool2d({2, 3})(x), avg_pool2d(x, {2, 3})));
  CHECK(same_bits(nn::AdaptiveAvgPool1d(4)(signal), adaptive_avg_pool1d(signal, 4)));
  CHECK(same_bits(nn::AdaptiveAvgPool2d({2, 3})(x), adaptive_avg_pool2d(x, {2, 3})));
  CHECK(same_bits(nn::ZeroPad2d(1, 2, 3, 4)(x), pad(x, {1, 2, 3, 4})));

  CHECK(plain.settings() == "4, 6, 3, stride=2, padding={1, 2}, dilation={1, 2}, groups=2");
  CHECK(nn::MaxPool2d(3, {.stride = 2, .ceil_mode = true}).settings() == "3, stride=2, ceil_mode=true");
}

}  // namespace
}  // namespace spool::test
