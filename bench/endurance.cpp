// Resident memory over ten million compiled steps, and over 100,000 eager ones with changing shapes.
#include <sys/resource.h>

#include <spool/format.hpp>
#include <spool/spool.hpp>

using namespace spool;

namespace {

template <class Step>
void watch_memory(const char* name, int64_t steps, const Step& step) {
  fmt::print("{}: peak resident KB after each fifth of {} steps:", name, steps);
  for (int64_t done = 1; done <= steps; ++done) {
    step(done);
    if (done % (steps / 5) != 0) continue;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    fmt::print(" {}", usage.ru_maxrss);
  }
  fmt::print("\n");
}

}  // namespace

int main() {
  auto model = nn::Sequential(nn::Linear(16, 32), nn::ReLU(), nn::Dropout(0.1), nn::Linear(32, 4));
  optim::Adam adam(model.parameters());
  const Tensor features = randn({512, 16});
  const Tensor labels = randint(0, 4, {512});
  const auto eager = [&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    adam.step();
    return loss;
  };
  const auto compiled = compile(eager);
  watch_memory("compiled", 10'000'000, [&](int64_t step) {
    const int64_t row = step % 512;
    compiled(slice(features, 0, row, row + 1), slice(labels, 0, row, row + 1));
  });
  watch_memory("eager", 100'000, [&](int64_t step) {
    const int64_t rows = 1 + step * 211 % 512;
    eager(slice(features, 0, 0, rows), slice(labels, 0, 0, rows));
  });
}
