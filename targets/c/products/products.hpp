// What the emitters of products, convolutions and recurrences share.
#pragma once
#include <cmath>

#include "compiler/internal/fused.hpp"
#include "compiler/internal/passes.hpp"
#include "targets/c/emitter.hpp"

namespace spool::detail::c {

/// Of the two ops below, which use the attrs of their own kind.
struct FinishedAttrs {
  ConvAttrs conv{0, 0, 0, 0, 0, 0, 0};
  ProductAttrs product;
  double eps = 0;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  int64_t folds_on_device = 0;  ///< Some part of the norm, or the bias, is not frozen.
};
/// conv_op and product_op, and then a batch norm, an addend and a clamp. Their further inputs, any of which
/// may be absent, are the addend and the norm's weight, bias, mean and variance.
inline constexpr Op finished_conv_op{.name = "conv+finish"};
inline constexpr Op finished_product_op{.name = "matmul+finish", .strided = true};
inline constexpr size_t finished_addend_input = 3;
inline constexpr size_t finished_norm_inputs = 4;

/// Makes those ops, wherever nothing else reads what is between the parts.
void fuse_finishes(Rewriter& rewriter, const std::function<bool(const Buffer&)>& is_frozen);

/// The product_shape of kernels/matmul.h.
struct Product {
  /// The initializer, with the tile that takes the fewest instructions.
  std::string fields() const;

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  kernels::MatrixStrides a = {};
  kernels::MatrixStrides b = {};
  kernels::MatrixStrides c = {};
  std::string finish = {};  ///< The fields after the tile's.
};

/// What becomes of the sums of a convolution or a product, finished or not.
struct Finish {
  /// `channel` is "row" or "column".
  Finish(Emitter& emitter, const Instruction& instruction, const char* channel);

  std::string fields;
  Argument scale{"", "NULL"};
  Argument shift{"", "NULL"};
  Value addend;
};

/// Of product_op, and of the ops that passes make of it.
ProductBatch product_batch(const Instruction& instruction);

/// In elements of the instruction's dtype.
int64_t norm_scratch(const Instruction& instruction);  ///< This comes first.
int64_t conv_scratch(const Instruction& instruction);
int64_t product_scratch(const Instruction& instruction);

}  // namespace spool::detail::c
