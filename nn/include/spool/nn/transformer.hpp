// The encoder of a transformer. Shapes and masks are those of MultiheadAttention.
#pragma once
#include <spool/nn/attention.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/norm.hpp>

namespace spool::nn {

/// The options of TransformerEncoderLayer.
struct TransformerEncoderLayerOptions {
  int64_t dim_feedforward = 2048;   ///< The width of the feed-forward network.
  double dropout = 0.1;             ///< The probability of each of its dropouts.
  std::string activation = "relu";  ///< Or "gelu".
  double layer_norm_eps = 1e-5;     ///< The norms' eps.
  bool batch_first = false;         ///< Inputs are [batch, length, features], not [length, batch, features].
  bool norm_first = false;          ///< Normalizes each block's input, and not its sum with that.
  bool bias = true;                 ///< Whether a learned bias is added.
};

/// The masks of one call.
struct TransformerEncoderLayerForwardOptions {
  Tensor src_mask = {};  ///< [length, length]: true bars a pair, and a number is added to its score.
  Tensor src_key_padding_mask = {};  ///< [batch, length]: true bars a position.
  bool is_causal = false;            ///< Needs no mask.
};

/// Self-attention and a feed-forward network, each with a residual and a layer norm.
class TransformerEncoderLayer : public Layer<TransformerEncoderLayer> {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerEncoderLayerOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& src, const TransformerEncoderLayerForwardOptions& options = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  Tensor operator()(const Tensor& src, const TransformerEncoderLayerForwardOptions& options = {}) const {
    return Layer::operator()(src, options);
  }
  void members(Members& members) override;

  MultiheadAttention self_attn;  ///< The attention.
  Linear linear1;                ///< Into the feed-forward network.
  Dropout dropout;               ///< Inside it.
  Linear linear2;                ///< Out of it.
  LayerNorm norm1;               ///< Of the attention.
  LayerNorm norm2;               ///< Of the feed-forward network.
  Dropout dropout1;              ///< After the attention.
  Dropout dropout2;              ///< After the feed-forward network.

 private:
  bool norm_first_;
  bool uses_gelu_;
};

/// The options of TransformerEncoder.
struct TransformerEncoderOptions {
  std::optional<LayerNorm> norm = {};  ///< After the last layer.
};

/// The masks of one call.
struct TransformerEncoderForwardOptions {
  Tensor mask = {};                  ///< Each layer's src_mask.
  Tensor src_key_padding_mask = {};  ///< [batch, length]: true bars a position.
  bool is_causal = false;            ///< Needs no mask.
};

/// Clones of one layer, which as in PyTorch all start with its values.
class TransformerEncoder : public Layer<TransformerEncoder> {
 public:
  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                     const TransformerEncoderOptions& options = {});
  /// Applies the layer. Call `layer(x)` instead, so that an error names the layer.
  Tensor forward(const Tensor& src, const TransformerEncoderForwardOptions& options = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  Tensor operator()(const Tensor& src, const TransformerEncoderForwardOptions& options = {}) const {
    return Layer::operator()(src, options);
  }
  void members(Members& members) override;

  ModuleList layers;              ///< In their order.
  std::optional<LayerNorm> norm;  ///< After the last, if there is one.
};

}  // namespace spool::nn
