// Sums and extremes along the middle dim of [outer, size, inner].
#pragma once
#include <cstdint>

namespace spool::kernels {

/// The middle dim is cut into chunks, and the result is [outer, chunks, inner]. `size` is not 0.
struct Folding {
  static constexpr int64_t tile = 512;  ///< Columns per task, whose partial sums wait on the stack.

  Folding(int64_t outer_size, int64_t middle_size, int64_t inner_size, int64_t chunk_size)
      : outer(outer_size),
        size(middle_size),
        inner(inner_size),
        chunk(chunk_size),
        chunks(size <= chunk ? 1 : (size + chunk - 1) / chunk),
        tiles((inner + tile - 1) / tile) {}
  int64_t tasks() const { return outer * chunks * tiles; }

  int64_t outer;
  int64_t size;
  int64_t inner;
  int64_t chunk;
  int64_t chunks;
  int64_t tiles;
};

/// Does tasks [begin, end), pairwise, so that the error grows with the logarithm of the size. Each result is
/// then divided by `divisor`.
template <class T>
using FoldFn = void (*)(const T* x, T* out, const Folding& folding, T divisor, int64_t begin, int64_t end);

struct FoldKernels {
  FoldFn<float> sum_f32;
  FoldFn<double> sum_f64;
  FoldFn<float> max_f32;  ///< NaN wins, here and in the next.
  FoldFn<float> min_f32;
};
const FoldKernels& fold_kernels();
inline FoldFn<float> sum_kernel(float) { return fold_kernels().sum_f32; }
inline FoldFn<double> sum_kernel(double) { return fold_kernels().sum_f64; }

}  // namespace spool::kernels
