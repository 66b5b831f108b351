// The encoder of a transformer. Shapes and masks are those of MultiheadAttention.
#pragma once
#include <spool/nn/attention.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/norm.hpp>

namespace spool::nn {

struct TransformerEncoderLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::string activation = "relu";  ///< Or "gelu".
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;  ///< Normalizes each block's input, and not its sum with that.
  bool bias = true;
};

struct TransformerEncoderLayerForwardOptions {
  Tensor src_mask = {};
  Tensor src_key_padding_mask = {};
  bool is_causal = false;  ///< Needs no mask.
};

class TransformerEncoderLayer : public Layer<TransformerEncoderLayer> {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerEncoderLayerOptions& options = {});
  Tensor forward(const Tensor& src, const TransformerEncoderLayerForwardOptions& options = {}) const;
  Tensor operator()(const Tensor& src, const TransformerEncoderLayerForwardOptions& options = {}) const {
    return Layer::operator()(src, options);
  }
  void members(Members& members) override;

  MultiheadAttention self_attn;
  Linear linear1;
  Dropout dropout;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Dropout dropout1;
  Dropout dropout2;

 private:
  bool norm_first_;
  bool uses_gelu_;
};

struct TransformerEncoderOptions {
  std::optional<LayerNorm> norm = {};  ///< After the last layer.
};

struct TransformerEncoderForwardOptions {
  Tensor mask = {};
  Tensor src_key_padding_mask = {};
  bool is_causal = false;  ///< Needs no mask.
};

/// Clones of one layer, which as in PyTorch all start with its values.
class TransformerEncoder : public Layer<TransformerEncoder> {
 public:
  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                     const TransformerEncoderOptions& options = {});
  Tensor forward(const Tensor& src, const TransformerEncoderForwardOptions& options = {}) const;
  Tensor operator()(const Tensor& src, const TransformerEncoderForwardOptions& options = {}) const {
    return Layer::operator()(src, options);
  }
  void members(Members& members) override;

  ModuleList layers;
  std::optional<LayerNorm> norm;
};

}  // namespace spool::nn
