// Products of f32 rows with f16 or bf16 weights, which are widened as they are loaded.
#pragma once
#include <cstdint>

namespace spool::kernels {

/// y [m, n] = x [m, k] times the weights, plus a bias [n] that may be null. All are contiguous.
struct HalfProduct {
  const float* x;
  const uint16_t* weights;
  const float* bias;
  float* y;
  int64_t m, n, k;
};

struct HalfKernels {
  /// Both write the columns from `begin` to `end`, with bits that do not depend on those two.
  using Columns = void (*)(const HalfProduct&, int64_t begin, int64_t end);
  Columns by_dots;  ///< For weights [n, k].
  Columns by_rows;  ///< For weights [k, n].
  void (*widen)(const uint16_t* from, float* to, int64_t count);
};
HalfKernels half_kernels(bool is_bf16);

}  // namespace spool::kernels
