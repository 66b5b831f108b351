#pragma once
#include <spool/nn/layers.hpp>

#include <optional>

namespace spool::nn {

/// The options of MultiheadAttention.
struct MultiheadAttentionOptions {
  double dropout = 0;                ///< Of the attention weights, while training.
  bool bias = true;                  ///< Whether a learned bias is added.
  bool add_bias_kv = false;          ///< Appends a learned key and value.
  bool add_zero_attn = false;        ///< Appends a key and value of zeros.
  std::optional<int64_t> kdim = {};  ///< The features of the keys, if not embed_dim; likewise the values'.
  std::optional<int64_t> vdim = {};  ///< The same for the values.
  bool batch_first = false;          ///< Inputs are [batch, length, features], not [length, batch, features].
};

/// In a boolean mask, true means "do not attend": the opposite of scaled_dot_product_attention(), as in
/// PyTorch. A floating mask is added to the scores.
struct MultiheadAttentionForwardOptions {
  Tensor key_padding_mask = {};      ///< [batch, keys]
  bool need_weights = true;          ///< Give the weights too. False is faster, and needs less memory.
  Tensor attn_mask = {};             ///< [queries, keys] or [batch * heads, queries, keys]
  bool average_attn_weights = true;  ///< Give their mean over the heads.
  bool is_causal = false;            ///< Needs no attn_mask, and may be combined with one.
};

/// What MultiheadAttention gives.
struct AttentionResult {
  Tensor output;  ///< In the query's shape.
  Tensor
      weights;  ///< [batch, queries, keys], or [batch, heads, queries, keys] unless averaged; or undefined.
};

/// Projects queries, keys and values, attends in several heads, and projects the result.
class MultiheadAttention : public Layer<MultiheadAttention> {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, MultiheadAttentionOptions options = {});

  /// Inputs are [length, batch, features], with batch_first [batch, length, features], or without a batch
  /// [length, features]. A query that may attend to no key gets weights of 0.
  AttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                          const MultiheadAttentionForwardOptions& options = {}) const;
  /// Calls forward(), and adds the layer's path to an error.
  AttentionResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const MultiheadAttentionForwardOptions& options = {}) const {
    return Layer::operator()(query, key, value, options);
  }
  void members(Members& members) override;
  std::string settings() const override;

  /// [3 * embed_dim, embed_dim]. If kdim or vdim is another size, the next three take its place.
  Tensor in_proj_weight;
  Tensor q_proj_weight;  ///< With the next two, it replaces in_proj_weight if kdim or vdim differs.
  Tensor k_proj_weight;  ///< Projects the keys.
  Tensor v_proj_weight;  ///< Projects the values.
  Tensor in_proj_bias;   ///< Of the queries, keys and values, in that order.
  Tensor bias_k;         ///< One more key, with add_bias_kv.
  Tensor bias_v;         ///< Its value.
  Linear out_proj;       ///< Mixes the heads.

 private:
  void check(const Tensor& query, const Tensor& key, const Tensor& value) const;
  std::vector<Tensor> project(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Tensor split_heads(const Tensor& x) const;
  Tensor with_extra_keys(const Tensor& heads, const Tensor& learned) const;

  int64_t embed_dim_;
  int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace spool::nn
