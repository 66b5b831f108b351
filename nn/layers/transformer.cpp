#include <spool/nn/transformer.hpp>
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>

#include "nn/modules/option_checks.hpp"

namespace spool::nn {

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : self_attn(d_model, nhead,
                {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias}),
      dropout(options.dropout),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
      norm1(d_model, {.eps = options.layer_norm_eps, .bias = options.bias}),
      norm2(d_model, {.eps = options.layer_norm_eps, .bias = options.bias}),
      dropout1(options.dropout),
      dropout2(options.dropout),
      norm_first_(options.norm_first),
      uses_gelu_(options.activation == "gelu") {
  if (!uses_gelu_ && options.activation != "relu")
    detail::fail("TransformerEncoderLayer", "activation must be relu or gelu, got \"{}\"",
                 options.activation);
}

Tensor TransformerEncoderLayer::forward(const Tensor& src,
                                        const TransformerEncoderLayerForwardOptions& options) const {
  const MultiheadAttentionForwardOptions masks{.key_padding_mask = options.src_key_padding_mask,
                                               .need_weights = false,
                                               .attn_mask = options.src_mask,
                                               .is_causal = options.is_causal};
  const auto attended = [&](const Tensor& x) { return dropout1(self_attn(x, x, x, masks).output); };
  const auto fed_forward = [&](const Tensor& x) {
    const Tensor hidden = linear1(x);
    return dropout2(linear2(dropout(uses_gelu_ ? gelu(hidden) : relu(hidden))));
  };
  const Tensor x = norm_first_ ? src + attended(norm1(src)) : norm1(src + attended(src));
  return norm_first_ ? x + fed_forward(norm2(x)) : norm2(x + fed_forward(x));
}

void TransformerEncoderLayer::members(Members& members) {
  members.child("self_attn", self_attn);
  members.child("linear1", linear1);
  members.child("dropout", dropout);
  members.child("linear2", linear2);
  members.child("norm1", norm1);
  members.child("norm2", norm2);
  members.child("dropout1", dropout1);
  members.child("dropout2", dropout2);
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                                       const TransformerEncoderOptions& options)
    : norm(options.norm) {
  detail::require_at_least("TransformerEncoder", "num_layers", num_layers, 1);
  for (int64_t i = 0; i < num_layers; ++i) layers.push_back(encoder_layer.clone());
}

Tensor TransformerEncoder::forward(const Tensor& src, const TransformerEncoderForwardOptions& options) const {
  Tensor x = src;
  for (const Module& layer : layers)
    x = layer.as<TransformerEncoderLayer>()(x,
                                            {options.mask, options.src_key_padding_mask, options.is_causal});
  return norm ? (*norm)(x) : x;
}

void TransformerEncoder::members(Members& members) {
  members.child("layers", layers);
  if (norm) members.child("norm", *norm);
}

}  // namespace spool::nn
