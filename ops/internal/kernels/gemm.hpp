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

/// A rectangle of a matrix.
struct GemmBlock {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Takes the sums in place of C, a small block at a time, while they are in L1.
struct GemmSink {
  void (*take)(const void* context, const float* sums, int64_t stride, const GemmBlock& block) = nullptr;
  const void* context = nullptr;
  /// Those laid out as C that `take` works on, or nulls. They are fetched during the arithmetic.
  static constexpr int most_arrays = 4;
  const float* arrays[most_arrays] = {};
};

/// The operands of one run, and what is done to each sum before it is stored, in this order.
struct GemmOperands {
  const float* a = nullptr;
  const float* b = nullptr;
  float* c = nullptr;                  ///< Overlaps no other operand, but may be the addend.
  const float* addend = nullptr;       ///< Laid out as C. The sum becomes `addend + scale * sum`.
  float scale = 1;                     ///< Must be 1 without an addend.
  const float* column_bias = nullptr;  ///< [n], added to every row.
  bool relu = false;
  const float* gate = nullptr;     ///< Laid out as C. Where it is not above 0, the result is 0.
  const GemmSink* sink = nullptr;  ///< For a plan made by for_sink(), which ignores all else but `a` and `b`.
};

/// Trivially copyable, so a kernel can capture it. Planning costs a few tens of nanoseconds.
struct Gemm {
  Gemm() = default;
  explicit Gemm(const GemmShape& sizes);
  /// A plan that stores no C, for a shape that suits_sink().
  static Gemm for_sink(const GemmShape& sizes);
  /// Whether that is no slower: the depth is one block, and no other form is much faster.
  static bool suits_sink(const GemmShape& sizes);

  /// `scratch` holds scratch_bytes, aligned to 64. The parts write disjoint pieces of C, so threads may run
  /// them at once, each with its own scratch. The bits of the result do not depend on `parts`.
  void run(const GemmOperands& operands, void* scratch, int64_t part = 0, int64_t parts = 1) const {
    form(*this, operands, scratch, part, parts);
  }

  int64_t scratch_bytes = 0;  ///< A multiple of 64.
  int64_t nanoseconds = 0;    ///< A rough estimate, for workers_for().

  // The plan, which only the kernel reads.
  void (*form)(const Gemm&, const GemmOperands&, void* scratch, int64_t part, int64_t parts) = nullptr;
  GemmShape shape;    ///< Of the transposed product, if it swaps the operands.
  int64_t depth = 0;  ///< Of a block of B.
  int64_t width = 0;
  bool swaps_operands = false;
  bool turns_result = false;  ///< The sums are C's transpose.
  bool packs_a = false;
  bool packs_b = false;
  bool feeds_sink = false;
  bool looks_ahead = false;
};

}  // namespace spool::kernels
