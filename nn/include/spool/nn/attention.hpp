#pragma once
#include <spool/nn/layers.hpp>

#include <optional>

namespace spool::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< Of the attention weights, while training.
  bool bias = true;
  bool add_bias_kv = false;          ///< Appends a learned key and value.
  bool add_zero_attn = false;        ///< Appends a key and value of zeros.
  std::optional<int64_t> kdim = {};  ///< The features of the keys, if not embed_dim; likewise the values'.
  std::optional<int64_t> vdim = {};
  bool batch_first = false;
};

/// In a boolean mask, true means "do not attend": the opposite of scaled_dot_product_attention(), as in
/// PyTorch. A floating mask is added to the scores.
struct MultiheadAttentionForwardOptions {
  Tensor key_padding_mask = {};  ///< [batch, keys]
  bool need_weights = true;
  Tensor attn_mask = {};  ///< [queries, keys] or [batch * heads, queries, keys]
  bool average_attn_weights = true;
  bool is_causal = false;  ///< Needs no attn_mask, and may be combined with one.
};

struct AttentionResult {
  Tensor output;  ///< In the query's shape.
  Tensor
      weights;  ///< [batch, queries, keys], or [batch, heads, queries, keys] unless averaged; or undefined.
};

class MultiheadAttention : public Layer<MultiheadAttention> {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, MultiheadAttentionOptions options = {});

  /// Inputs are [length, batch, features], with batch_first [batch, length, features], or without a batch
  /// [length, features]. A query that may attend to no key gets weights of 0.
  AttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                          const MultiheadAttentionForwardOptions& options = {}) const;
  AttentionResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const MultiheadAttentionForwardOptions& options = {}) const {
    return Layer::operator()(query, key, value, options);
  }
  void members(Members& members) override;
  std::string settings() const override;

  /// [3 * embed_dim, embed_dim]. If kdim or vdim is another size, the next three take its place.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;
  Tensor bias_k;
  Tensor bias_v;
  Linear out_proj;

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
