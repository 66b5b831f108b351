// Convolutions merged with their neighbours, for the CPU's plans. None has a backward rule.
#pragma once
#include <optional>

#include "ops/internal/conv/blocks.hpp"
#include "ops/internal/pool.hpp"

namespace spool::detail {

/// The settings of the ops below. They are too large for Attrs, which own them instead.
struct FusedConv {
  Attrs attrs() const;
  static const FusedConv& of(const Attrs& attrs);

  ConvAttrs conv;
  std::optional<PoolAttrs> max_pool;
  Epilogue activation;  ///< Comes last.
};

/// (image, weight, optional bias) -> activated result
extern const Op activated_conv_op;

// These two go a few images at a time, so the convolution's result exists only in scratch.
/// (image, weight, optional bias) -> (pooled and activated result, places)
extern const Op conv_and_pool_op;
/// (pooled gradient, places, image) -> weight
extern const Op unpool_and_weight_grad_op;

/// Whether those two apply, and pay, for a convolution from `image` to `result`.
bool suits_pooling_in_scratch(const ConvAttrs& attrs, const Operand& image, const Operand& result);

}  // namespace spool::detail
