// The one op behind matmul, linear and their gradients, for passes and back ends to recognise.
#pragma once
#include "core/src/op.hpp"
#include "ops/src/kernels/gemm.hpp"

namespace spool::detail {

/// Whether the last two dims of each operand are read swapped. That spares eager code a view of each.
struct ProductAttrs {
  int64_t transposes_a = 0;
  int64_t transposes_b = 0;
};

/// (a [..., m, k], b [..., k, n], optional contiguous bias [n]) -> [..., m, n], all f32 or all f64. The
/// operands have any strides, and their leading dims broadcast.
extern const Op product_op;

/// A call of product_op as `count` products of one shape, whose results follow each other in memory. Leading
/// dims that only continue A's rows are folded into `shape.m`.
struct ProductBatch {
  ProductBatch(const ProductAttrs& attrs, const Operand& left, const Operand& right);
  explicit ProductBatch(const Call& call)
      : ProductBatch(call.attrs.as<ProductAttrs>(), call.in(0), call.in(1)) {}

  struct Offsets {
    int64_t a = 0;
    int64_t b = 0;
  };
  /// Where the operands of product `index` start, in elements.
  Offsets offsets(int64_t index) const {
    Offsets at;
    for (int64_t dim = 0; dim < rank; ++dim) {
      const int64_t position = dim + 1 < rank ? index % sizes[dim] : index;
      at = {at.a + position * strides[dim].a, at.b + position * strides[dim].b};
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

/// What the CPU's f32 kernel can do to the sums while they are in registers.
struct ProductEpilogue {
  bool relu = false;
  bool gates = false;  ///< The result is 0 where input 3, contiguous and of its shape, is not above 0.
};
void choose_product_with(ProductEpilogue epilogue, const Call& call, Kernel& kernel);

}  // namespace spool::detail
