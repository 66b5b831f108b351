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

/// The constants of a plan that follow from no register count or cache size. bench/tuning.cpp fits them.
struct GemmTuning {
  // In cycles, for the choice of a form.
  int64_t packing_turned = 4;  ///< For each vector of a B whose columns are not adjacent.
  int64_t turning = 8;         ///< For each vector of a result that is turned.
  int64_t turning_start = 128;
  int64_t dot_step = 10;             ///< For one vector of 4 x 4 dot products.
  int64_t straddling_dot_step = 15;  ///< The same, where vectors straddle cache lines.
  int64_t dot_totals = 20;           ///< For adding up their lanes.

  int64_t sharing_tiles = 4;      ///< More rows of tiles than this repay a copy of B.
  int64_t sharing_panels = 2;     ///< More panels than this repay a copy of a transposed A.
  int64_t followed_stride = 256;  ///< The longest between B's rows that the processor fetches ahead.
  int64_t many_rows = 128;        ///< More than these repay a copy even then: panels have a faster loop.
  // The largest blocks of B.
  int64_t depth = 256;
  int64_t long_depth = 1024;  ///< Where A runs along the depth, and B does too or is narrow.
  int64_t narrow = 64;
  int64_t width = 4096;
  int64_t buffered_width = 1024;  ///< Where the sums wait in scratch.
  int64_t distant_depth = 32;     ///< Where B is read in place from beyond L2.
  int64_t distant_width = 1024;
  int64_t block = 65536;          ///< In floats.
  int64_t few_rows = 64;          ///< For no more than these, blocks are half as large.
  int64_t lookahead_steps = 128;  ///< So many in a row of tiles repay planning what it fetches.
};
inline constexpr GemmTuning gemm_tuning;

/// Trivially copyable, so a kernel can capture it. Planning costs a few tens of nanoseconds.
struct Gemm {
  Gemm() = default;
  explicit Gemm(const GemmShape& sizes, const GemmTuning& tuning = gemm_tuning);
  /// A plan that stores no C, for a shape that suits_sink().
  static Gemm for_sink(const GemmShape& sizes);
  /// Whether that is no slower: the depth is one block, and no other form is much faster.
  static bool suits_sink(const GemmShape& sizes);

  /// A plan for a B that serves many runs, each of which takes the copy that lay_out_b() made.
  static Gemm for_kept_b(const GemmShape& sizes);
  /// From a B with these strides, into `kept_b_floats` that are aligned to 64 bytes.
  void lay_out_b(const float* from, MatrixStrides strides, float* to) const;

  /// `scratch` holds scratch_bytes, aligned to 64. The parts write disjoint pieces of C, so threads may run
  /// them at once, each with its own scratch. The bits of the result do not depend on `parts`.
  void run(const GemmOperands& operands, void* scratch, int64_t part = 0, int64_t parts = 1) const {
    form(*this, operands, scratch, part, parts);
  }

  int64_t scratch_bytes = 0;  ///< A multiple of 64.
  int64_t nanoseconds = 0;    ///< A rough estimate, for workers_for().
  int64_t kept_b_floats = 0;  ///< A multiple of 16.

  // The plan, which only the kernel reads.
  void (*form)(const Gemm&, const GemmOperands&, void* scratch, int64_t part, int64_t parts) = nullptr;
  GemmShape shape;    ///< Of the transposed product, if it swaps the operands.
  int64_t depth = 0;  ///< Of a block of B.
  int64_t width = 0;
  bool swaps_operands = false;
  bool turns_result = false;  ///< The sums are C's transpose.
  bool packs_a = false;
  bool packs_b = false;
  bool b_in_panels = false;  ///< Already, and through all of the depth.
  bool feeds_sink = false;
  bool looks_ahead = false;
};

}  // namespace spool::kernels
