// The f32 matrix product C = A B, on one thread: plan it when choosing a kernel, run it on any buffers.
#pragma once
#include <cstdint>

namespace spool::kernels {

/// In elements, from one row to the next and from one column to the next. Any are allowed, 0 included.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 1;
};

/// A is [m, k], B is [k, n], and C is [m, n] with adjacent columns. Any size may be 0.
struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixStrides a;
  MatrixStrides b;
  int64_t c_row = 0;  ///< The stride of C's rows.
};

/// Takes finished values in place of C: `count` of them, which belong at C's element `offset` onwards.
struct GemmSink {
  void (*take)(const void* context, const float* values, int64_t offset, int64_t count) = nullptr;
  const void* context = nullptr;
};

/// The operands of one run, and what is done to each sum before it is stored, in this order.
struct GemmOperands {
  const float* a = nullptr;
  const float* b = nullptr;
  float* c = nullptr;                  ///< Overlaps no other operand.
  bool accumulate = false;             ///< Adds what C held.
  const float* column_bias = nullptr;  ///< [n], added to every row.
  const float* row_bias = nullptr;     ///< [m], added to every column.
  bool relu = false;
  const float* gate = nullptr;  ///< Laid out as C. Where it is not above 0, the result is 0.
};

/// Trivially copyable, so a kernel can capture it. Planning costs a few tens of nanoseconds.
struct Gemm {
  Gemm() = default;
  explicit Gemm(const GemmShape& sizes);

  /// `scratch` holds scratch_bytes, aligned to 64. The parts write disjoint pieces of C, so threads may run
  /// them at once, each with its own scratch. The bits of the result do not depend on `parts`.
  void run(const GemmOperands& operands, void* scratch, int64_t part = 0, int64_t parts = 1) const {
    form(*this, operands, scratch, part, parts);
  }

  GemmShape shape;
  int64_t scratch_bytes = 0;  ///< A multiple of 64.
  int64_t nanoseconds = 0;    ///< A rough estimate, for workers_for().

  void (*form)(const Gemm&, const GemmOperands&, void* scratch, int64_t part, int64_t parts) = nullptr;
};

}  // namespace spool::kernels
