// The int8 activations on one thread, against a copy of the same codes. Result allocation is included.
#include <fmt/core.h>

#include <spool/core/settings.hpp>
#include <spool/ops/quantize.hpp>
#include <spool/ops/random.hpp>

#include "bench/timing.hpp"

int main() {
  using namespace spool;
  set_num_threads(1);
  const Quantization same{.scale = 0.05, .zero_point = -3};
  const Quantization other{.scale = 0.03, .zero_point = -128};
  const Tensor slopes = rand({256});
  for (const int64_t rows : {512, 65536}) {
    const QTensor q(randint(-128, 128, {rows, 256}, DType::i8), same);
    const auto time = [](const auto& call) { return bench::microseconds(call, 10); };
    const double copy = time([&] { q.codes().clone(); });
    const auto report = [&](const char* name, double us) {
      fmt::print("{:<28} {:>9} codes {:>9.1f} us {:>6.2f} x copy\n", name, q.codes().numel(), us, us / copy);
    };
    report("copy", copy);
    report("relu", time([&] { relu(q, same); }));
    report("relu6", time([&] { relu6(q, 0, 6, same); }));
    report("relu, another quantization", time([&] { relu(q, other); }));
    report("leaky_relu", time([&] { leaky_relu(q, 0.1, other); }));
    report("prelu, a slope per channel", time([&] { prelu(q, slopes, other); }));
  }
}
