// The one op behind matmul, linear and their gradients, for passes and back ends to recognise.
#pragma once
#include "core/internal/op.hpp"
#include "ops/internal/kernels/gemm.hpp"

namespace spool::detail {

/// Whether the last two dims of each operand are read swapped. That spares eager code a view of each.
struct ProductAttrs {
  int64_t transposes_a = 0;
  int64_t transposes_b = 0;
};

/// (a [..., m, k], b [..., k, n], optional contiguous bias [n]) -> [..., m, n], all f32 or all f64. The
/// operands have any strides, and their leading dims broadcast.
extern const Op product_op;
/// (f32 a [m, k], f16 or bf16 b, f32 bias or none) -> f32 [m, n]. Only b may be transposed, and no size is 0.
extern const Op half_product_op;

/// A call of product_op as `count` products of one shape. Leading dims that only continue the rows of A and
/// of the result are folded into `shape.m`. The results follow each other in memory, unless a CPU pass has
/// given them other strides.
struct ProductBatch {
  ProductBatch(const ProductAttrs& attrs, const Operand& left, const Operand& right,
               const Operand* result = nullptr);
  explicit ProductBatch(const Call& call)
      : ProductBatch(call.attrs.as<ProductAttrs>(), call.in(0), call.in(1), &call.out()) {}

  struct Offsets {
    int64_t a = 0;
    int64_t b = 0;
    int64_t c = 0;
  };
  /// Where the operands of product `index` start, in elements.
  Offsets offsets(int64_t index) const {
    Offsets at;
    for (int64_t dim = 0; dim < rank; ++dim) {
      const int64_t position = dim + 1 < rank ? index % sizes[dim] : index;
      at = {at.a + position * strides[dim].a, at.b + position * strides[dim].b,
            at.c + position * strides[dim].c};
      if (dim + 1 < rank) index /= sizes[dim];
    }
    return at;
  }

  kernels::GemmShape shape;
  int64_t count = 1;
  int64_t rank = 0;  ///< Of the leading dims that remain, which are listed innermost first.
  int64_t sizes[Shape::max_rank - 2];
  Offsets strides[Shape::max_rank - 2];
};

/// How many workers share a batch whose products take `nanoseconds` each, and where each has its scratch.
struct ProductWorkers {
  ProductWorkers(const ProductBatch& batch, int64_t nanoseconds, int64_t scratch_bytes);
  void* scratch_of(const Buffers& buffers, int worker) const {
    return static_cast<std::byte*>(buffers.scratch) + worker * scratch_stride;
  }
  int count;
  int64_t scratch_stride;
};

/// The CPU's f32 kernel can do more to the sums while they are in registers. A pass may give it two more
/// inputs, both contiguous and as large as the result.
inline constexpr size_t product_bias_input = 2;
inline constexpr size_t product_addend_input = 3;
inline constexpr size_t product_gate_input = 4;  ///< The result is 0 where this is not above 0.
void choose_f32_product(const Call& call, Kernel& kernel, bool relu);

}  // namespace spool::detail
