// Counter-based random numbers. ops/internal/random.hpp defines the stream that these kernels read.
#pragma once
#include <cstdint>

namespace spool::kernels {

struct RandomKernels {
  /// Threefry-2x32 with 20 rounds. The low half of each number is its first word.
  uint64_t (*threefry)(uint64_t key, uint64_t counter);
  /// The blocks from `first` on, as pairs of words. `first` is a multiple of block_run, and `count` is
  /// rounded up to one.
  void (*blocks)(uint64_t key, int64_t first, int64_t count, uint32_t* words);

  /// These turn `count` words into as many values, and may read words up to a multiple of 2 * block_run.
  void (*uniform)(const uint32_t* words, int64_t count, float* out);
  void (*normal)(const uint32_t* words, int64_t count, float* out);
  void (*dropout)(const uint32_t* words, int64_t count, const float* x, int32_t threshold, float scale,
                  float* out);

  static constexpr int64_t block_run = 32;
};
const RandomKernels& random_kernels();

}  // namespace spool::kernels
