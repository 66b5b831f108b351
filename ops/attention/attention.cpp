#include "ops/internal/attention.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/internal/softmax.hpp"

namespace spool::detail {
namespace {

Shape batch_dims_of(const Tensor& x) { return x.shape().erased(x.dim() - 1).erased(x.dim() - 2); }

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
  Shape scores = broadcast_shapes(who, batch_dims_of(query), batch_dims_of(key));
  broadcast_shapes(who, scores, batch_dims_of(value));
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
  const auto barring = [&](const Shape& shape) {
    return full(shape, -HUGE_VAL, scores.dtype(), scores.device());
  };
  if (bias.defined())
    bias = bias.dtype() == DType::boolean ? where(bias, 0, barring({})) : bias.to(scores.dtype());
  if (!is_causal) return bias;
  const Tensor future = triu(barring({scores.size(-2), scores.size(-1)}), 1);
  return bias.defined() ? bias + future : future;
}

struct AttentionAttrs {
  double scale;
  double dropout_p;
  int64_t is_causal;
};

/// Inputs: query, key, value, mask. Results: output, weights.
TensorList decompose_attention(Inputs in, const Attrs& settings) {
  const auto& attrs = settings.as<AttentionAttrs>();
  Tensor scores = matmul(widened(in[0]) * attrs.scale, transpose(widened(in[1]), -2, -1));
  if (const Tensor bias = bias_of(in[3], attrs.is_causal != 0, scores); bias.defined())
    scores = scores + bias;
  Tensor weights = apply_op(softmax_op, {scores}, SoftmaxAttrs{scores.dim() - 1, SoftmaxKind::masked});
  if (attrs.dropout_p > 0) weights = dropout(weights, attrs.dropout_p);
  return {matmul(weights, widened(in[2])).to(in[0].dtype()), weights};
}

constexpr Op attention_op{.name = "attention", .decompose = decompose_attention, .keeps_half = true};
const OpRegistration attention_ops{&attention_op};

}  // namespace

Attention attend(const char* who, const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  check_attention(who, query, key, value, options);
  const int64_t features = query.size(-1);
  const double scale =
      options.scale.value_or(features > 0 ? 1 / std::sqrt(static_cast<double>(features)) : 1);
  TensorList results = apply_all(attention_op, {query, key, value, options.attn_mask},
                                 AttentionAttrs{scale, options.dropout_p, options.is_causal ? 1 : 0});
  return {std::move(results[0]), std::move(results[1])};
}

}  // namespace spool::detail

spool::Tensor spool::scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                                  const AttentionOptions& options) {
  return detail::attend("scaled_dot_product_attention", query, key, value, options).output;
}
