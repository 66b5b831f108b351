// Seeded numbers for property tests, apart from the library's own generator.
#pragma once
#include <cstdint>

namespace spool::test {

class Sequence {
 public:
  explicit Sequence(uint64_t seed) : state_(seed * 0x9E3779B97F4A7C15 + 1) {}
  /// In [0, 1).
  double fraction() {
    state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
    return static_cast<double>(state_ >> 11) * 0x1p-53;
  }
  /// In [0, limit).
  int64_t below(int64_t limit) { return static_cast<int64_t>(fraction() * static_cast<double>(limit)); }

 private:
  uint64_t state_;
};

}  // namespace spool::test
