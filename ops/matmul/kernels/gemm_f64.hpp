// The f64 matrix product, on one thread: OpenBLAS if the library was built with it, else Eigen.
#pragma once
#include "ops/internal/kernels/gemm.hpp"

namespace spool::kernels {

struct GemmOperandsF64 {
  const double* a = nullptr;
  const double* b = nullptr;
  double* c = nullptr;
  const double* column_bias = nullptr;
};

/// Used as Gemm is.
struct GemmF64 {
  explicit GemmF64(const GemmShape& sizes);
  void run(const GemmOperandsF64& operands, void* scratch, int64_t part = 0, int64_t parts = 1) const;

  GemmShape shape;
  int64_t scratch_bytes = 0;
  int64_t nanoseconds = 0;
  int64_t edge = 0;  ///< Of the cubes that the product is cut into, whatever the number of parts.
  bool uses_library = false;
};

}  // namespace spool::kernels
