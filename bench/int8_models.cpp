// The Fashion-MNIST MLP and CNN against their int8 forms: compiled inference on one thread, from f32 images
// to f32 scores. examples/fashion_int8 compares their accuracy.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include "bench/timing.hpp"
#include "core/internal/context.hpp"
#include "ops/internal/kernels/byte_products.hpp"

using namespace spool;

namespace {

double inference_microseconds(const nn::Module& model, const Tensor& x) {
  const NoGrad no_grad;
  const auto infer = compile([&](const Tensor& images) { return model(images); });
  const Tensor scores = infer(x);
  return bench::microseconds([&] { infer.try_run({x}, {scores}); }, 20);
}

void compare_speed(const char* name, const nn::Sequential& model) {
  const nn::Sequential small = nn::quantize(model, rand({64, 1, 28, 28}));
  for (const int64_t batch : {1, 64}) {
    const Tensor x = rand({batch, 1, 28, 28});
    const double f32 = inference_microseconds(model, x);
    const double int8 = inference_microseconds(small, x);
    const detail::ScopedValue pairs(kernels::use_byte_products, false);
    const double without = inference_microseconds(small, x);
    fmt::print(
        "{} batch {:>2}: f32 {:7.1f} us, int8 {:7.1f} us ({:.2f} x), without VNNI {:7.1f} us ({:.2f} x)\n",
        name, batch, f32, int8, f32 / int8, without, f32 / without);
  }
}

}  // namespace

int main() {
  set_num_threads(1);
  compare_speed("mlp", nn::Sequential(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128),
                                      nn::ReLU(), nn::Linear(128, 10)));
  compare_speed("cnn", nn::Sequential(nn::Conv2d(1, 16, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                                      nn::Conv2d(16, 32, 3, {.padding = 1}), nn::ReLU6(), nn::MaxPool2d(2),
                                      nn::Flatten(), nn::Linear(int64_t{32} * 7 * 7, 10)));
}
