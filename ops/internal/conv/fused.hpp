// Convolutions merged with their neighbours, for the CPU's plans. None has a backward rule.
#pragma once
#include <optional>

#include "ops/internal/conv/tiled.hpp"
#include "ops/internal/pool.hpp"

namespace spool::detail {

/// The settings of the ops below. They are too large for Attrs, which own them instead.
struct FusedConv {
  Attrs attrs() const;
  static const FusedConv& of(const Attrs& attrs);

  ConvAttrs conv;
  std::optional<PoolAttrs> max_pool;
  Epilogue activation;  ///< Comes last.
  ConvPass pass = ConvPass::forward;
  bool image_in_lanes = false, result_in_lanes = false;
};

/// (image, weight, optional bias) -> activated result
extern const Op activated_conv_op;

/// The same, and the other two convolution ops, with an image or a result in lanes. Indexed by ConvPass.
extern const Op conv_in_lanes_ops[3];

// These two go a few images at a time, so the convolution's result exists only in scratch.
/// (image, weight, optional bias) -> (pooled and activated result, places)
extern const Op conv_and_pool_op;
/// (pooled gradient, places, image) -> weight
extern const Op unpool_and_weight_grad_op;

/// Whether those two apply, and pay, for a convolution from `image` to `result`.
bool suits_pooling_in_scratch(ConvPass pass, const ConvAttrs& attrs, const Operand& image,
                              const Operand& result);

}  // namespace spool::detail
