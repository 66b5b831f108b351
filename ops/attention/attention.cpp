#include "ops/internal/attention.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "ops/attention/blocked.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/internal/softmax.hpp"

namespace spool::detail {
namespace {

/// With grouped queries, as if each head of `x` were repeated for its group.
Shape heads_beside(const Tensor& query, const Tensor& x, const AttentionOptions& options) {
  return heads_of(options.enable_gqa ? x.shape().replaced(x.dim() - 3, query.size(-3)) : x.shape());
}

void check_query_groups(const char* who, const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto require = [&](bool holds, const char* rule) {
    if (!holds)
      fail(who, "enable_gqa needs {}: query {}, key {}, value {}", rule, query.shape(), key.shape(),
           value.shape());
  };
  require(query.dim() > 2 && key.dim() > 2 && value.dim() > 2, "[..., heads, length, features]");
  const int64_t groups = key.size(-3);
  require(groups > 0 && value.size(-3) == groups && query.size(-3) % groups == 0,
          "one number of key and value heads, which divides the query's");
}

void check_attention(const char* who, const Tensor& query, const Tensor& key, const Tensor& value,
                     const AttentionOptions& options) {
  for (const Tensor* x : {&query, &key, &value}) {
    require_dense(who, *x);
    require_floating(who, x->dtype());
    if (x->dim() < 2) fail(who, "query, key and value need [..., length, features], got {}", x->shape());
    if (x->dtype() != query.dtype()) fail(who, "dtypes differ: {} and {}", query.dtype(), x->dtype());
  }
  if (query.size(-1) != key.size(-1)) {
    fail(who, "query and key differ in features: {} and {}", query.shape(), key.shape());
  }
  if (key.size(-2) != value.size(-2)) {
    fail(who, "key and value differ in length: {} and {}", key.shape(), value.shape());
  }
  if (!(options.dropout_p >= 0 && options.dropout_p <= 1)) {
    fail(who, "dropout_p must be between 0 and 1, got {}", options.dropout_p);
  }
  if (options.enable_gqa) check_query_groups(who, query, key, value);
  Shape scores = broadcast_shapes(who, heads_of(query.shape()), heads_beside(query, key, options));
  broadcast_shapes(who, scores, heads_beside(query, value, options));
  const Tensor& mask = options.attn_mask;
  if (!mask.defined()) return;
  scores.push_back(query.size(-2));
  scores.push_back(key.size(-2));
  if (mask.dtype() != DType::boolean && !is_floating(mask.dtype())) {
    fail(who, "attn_mask must be boolean or floating, got {}", mask.dtype());
  }
  if (broadcast_shapes(who, mask.shape(), scores) != scores) {
    fail(who, "attn_mask of shape {} does not broadcast to {}", mask.shape(), scores);
  }
}

/// What the masks add to the scores, or an undefined tensor. As a sum, they cost the backward pass nothing.
Tensor bias_of(Tensor bias, bool is_causal, const Tensor& scores) {
  if (!bias.defined() && !is_causal) return bias;
  const Tensor barred = full({}, -HUGE_VAL, scores.dtype(), scores.device());
  if (bias.defined())
    bias = bias.dtype() == DType::boolean ? where(bias, 0, barred) : bias.to(scores.dtype());
  if (!is_causal) return bias;
  // Not by triu(), whose tables a plan could not merge between the forward and the backward pass.
  const auto places = [&](int64_t dim) {
    return cumsum(ones({scores.size(dim)}, DType::f32, scores.device()), 0);
  };
  const Tensor queries = unsqueeze(places(-2), 1), future = where(places(-1) > queries, barred, 0);
  return bias.defined() ? bias + future : future;
}

/// Inputs: query, key, value, mask. Results: output, weights.
TensorList decompose_attention(Inputs in, const Attrs& settings) {
  const auto& attrs = settings.as<AttentionAttrs>();
  Tensor weights =
      attention_weights(attention_scores(in[0], in[1], in[3], attrs.is_causal != 0, attrs.scale));
  if (attrs.dropout_p > 0) weights = dropout(weights, attrs.dropout_p);
  return {matmul(weights, widened(in[2])).to(in[0].dtype()), weights};
}

constexpr Op attention_op{.name = "attention", .decompose = decompose_attention, .keeps_half = true};
const OpRegistration attention_ops{&attention_op};

Attention attend_by_heads(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                          const AttentionAttrs& attrs, bool need_weights) {
  if (!need_weights && suits_blocks(query, key, value, mask))
    return {attend_in_blocks(query, key, value, mask, attrs), {}};
  TensorList results = apply_all(attention_op, {query, key, value, mask}, attrs);
  return {std::move(results[0]), std::move(results[1])};
}

/// As [..., groups, heads of a group, rows, columns], so that broadcasting shares keys and values.
Tensor in_head_groups(const Tensor& x, int64_t groups) {
  if (!x.defined() || x.dim() < 3) return x;
  if (x.size(-3) == 1) return unsqueeze(x, -3);
  return reshape(x, x.shape().replaced(x.dim() - 3, x.size(-3) / groups).inserted(x.dim() - 3, groups));
}

}  // namespace

Tensor attention_scores(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal,
                        double scale) {
  const Tensor scores = matmul(widened(query) * scale, transpose(widened(key), -2, -1));
  const Tensor bias = bias_of(mask, is_causal, scores);
  return bias.defined() ? scores + bias : scores;
}

Tensor attention_weights(const Tensor& scores) {
  return apply_op(softmax_op, {scores}, SoftmaxAttrs{scores.dim() - 1, SoftmaxKind::masked});
}

Attention attend(const char* who, const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options, bool need_weights) {
  check_attention(who, query, key, value, options);
  const int64_t features = query.size(-1);
  const double scale =
      options.scale.value_or(features > 0 ? 1 / std::sqrt(static_cast<double>(features)) : 1);
  const AttentionAttrs attrs{scale, options.dropout_p, options.is_causal ? 1 : 0};
  if (!options.enable_gqa) return attend_by_heads(query, key, value, options.attn_mask, attrs, need_weights);
  const auto grouped = [&](const Tensor& x) { return in_head_groups(x, key.size(-3)); };
  const auto [output, weights] = attend_by_heads(grouped(query), grouped(key), grouped(value),
                                                 grouped(options.attn_mask), attrs, need_weights);
  return {flatten(output, -4, -3), need_weights ? flatten(weights, -4, -3) : Tensor()};
}

}  // namespace spool::detail

spool::Tensor spool::scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                                  const AttentionOptions& options) {
  return detail::attend("scaled_dot_product_attention", query, key, value, options, false).output;
}
