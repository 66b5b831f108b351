// The one way in which the benchmarks time a call.
#pragma once
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

namespace bench {

/// Median microseconds per call over five stretches of at least `stretch_ms` each.
template <class Call>
double microseconds(const Call& call, double stretch_ms = 40) {
  using Clock = std::chrono::steady_clock;
  const auto stretch = [&](int64_t calls) {
    const auto start = Clock::now();
    for (int64_t i = 0; i < calls; ++i) call();
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  call();
  int64_t calls = 1;
  while (stretch(calls) < stretch_ms * 1e3) calls *= 2;
  std::array<double, 5> times{};
  for (double& time : times) time = stretch(calls) / static_cast<double>(calls);
  std::sort(times.begin(), times.end());
  return times[2];
}

}  // namespace bench
