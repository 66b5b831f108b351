#include <spool/nn/attention.hpp>
#include <spool/nn/init.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "core/internal/apply.hpp"
#include "nn/modules/option_checks.hpp"
#include "ops/internal/attention.hpp"

namespace spool::nn {
namespace {

using detail::fail;
constexpr const char* attention_name = "MultiheadAttention";

int64_t checked_size(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options) {
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0) {
    fail(attention_name, "embed_dim must be a positive multiple of num_heads, got {} and {}", embed_dim,
         num_heads);
  }
  for (const int64_t size : {options.kdim.value_or(1), options.vdim.value_or(1)}) {
    if (size < 1) fail(attention_name, "kdim and vdim must be positive, got {}", size);
  }
  detail::require_probability(attention_name, "dropout", options.dropout);
  return embed_dim;
}

/// The masks as one term of the scores of `query` and `key`, both [batch, heads, length, features].
Tensor bias_of(const MultiheadAttentionForwardOptions& options, const Tensor& query, const Tensor& key,
               bool batched, bool bars_future) {
  const int64_t batch = query.size(0);
  const int64_t heads = query.size(1);
  const Shape pairs{query.size(2), key.size(2)};
  const auto barring = [&](const Shape& shape) {
    return full(shape, -HUGE_VAL, query.dtype(), query.device());
  };
  Tensor bias = bars_future ? triu(barring(pairs), 1) : Tensor();
  const auto include = [&](const Tensor& mask) {
    if (mask.dtype() != DType::boolean && !is_floating(mask.dtype())) {
      fail(attention_name, "a mask must be boolean or floating, got {}", mask.dtype());
    }
    const Tensor term = mask.dtype() == DType::boolean ? where(mask, barring({}), 0) : mask.to(query.dtype());
    bias = bias.defined() ? bias + term : term;
  };
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const Shape per_head = pairs.inserted(0, batch * heads);
    if (mask.shape() != pairs && mask.shape() != per_head) {
      fail(attention_name, "attn_mask must have shape {} or {}, got {}", pairs, per_head, mask.shape());
    }
    include(mask.dim() == 2 ? mask : reshape(mask, {batch, heads, pairs[0], pairs[1]}));
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    const Shape expected = batched ? Shape{batch, pairs[1]} : Shape{pairs[1]};
    if (mask.shape() != expected)
      fail(attention_name, "key_padding_mask must have shape {}, got {}", expected, mask.shape());
    include(reshape(mask, {batch, 1, 1, pairs[1]}));
  }
  return bias;
}

Tensor with_zeros_after(const Tensor& x, int64_t dim, int64_t count) {
  return cat({x, zeros(x.shape().replaced(dim, count), x.dtype(), x.device())}, dim);
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       MultiheadAttentionOptions options)
    : out_proj(checked_size(embed_dim, num_heads, options), embed_dim, {.bias = options.bias}),
      embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(options) {
  const auto projection = [](const Shape& shape) {
    return init::xavier_uniform_(zeros(shape)).requires_grad_();
  };
  const int64_t kdim = options.kdim.value_or(embed_dim);
  const int64_t vdim = options.vdim.value_or(embed_dim);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = projection({3 * embed_dim, embed_dim});
  } else {
    q_proj_weight = projection({embed_dim, embed_dim});
    k_proj_weight = projection({embed_dim, kdim});
    v_proj_weight = projection({embed_dim, vdim});
  }
  if (options.bias) {
    in_proj_bias = zeros({3 * embed_dim}).requires_grad_();
    init::zeros_(out_proj.bias);
  }
  if (options.add_bias_kv) {
    bias_k = init::xavier_normal_(zeros({1, 1, embed_dim})).requires_grad_();
    bias_v = init::xavier_normal_(zeros({1, 1, embed_dim})).requires_grad_();
  }
}

void MultiheadAttention::check(const Tensor& query, const Tensor& key, const Tensor& value) const {
  for (const Tensor* x : {&query, &key, &value}) detail::require_defined(attention_name, *x);
  const auto require = [&](bool holds, const char* rule) {
    if (!holds)
      fail(attention_name, "{}: query {}, key {}, value {}", rule, query.shape(), key.shape(), value.shape());
  };
  const int64_t rank = query.dim();
  require((rank == 2 || rank == 3) && key.dim() == rank && value.dim() == rank, "all need 2 dims, or all 3");
  require(key.shape().erased(rank - 1) == value.shape().erased(rank - 1),
          "key and value differ in length or batch");
  const int64_t batch_dim = options_.batch_first ? 0 : 1;
  require(rank == 2 || query.size(batch_dim) == key.size(batch_dim), "batch sizes differ");
  const Shape expected{embed_dim_, options_.kdim.value_or(embed_dim_), options_.vdim.value_or(embed_dim_)};
  const Shape features{query.size(-1), key.size(-1), value.size(-1)};
  if (features != expected)
    fail(attention_name, "query, key and value need {} features, got {}", expected, features);
}

std::vector<Tensor> MultiheadAttention::project(const Tensor& query, const Tensor& key,
                                                const Tensor& value) const {
  if (in_proj_weight.defined() && query.is_same(key) && key.is_same(value)) {
    return chunk(linear(query, in_proj_weight, in_proj_bias), 3, -1);
  }
  const std::vector<Tensor> weights = in_proj_weight.defined()
                                          ? chunk(in_proj_weight, 3)
                                          : std::vector{q_proj_weight, k_proj_weight, v_proj_weight};
  const std::vector<Tensor> biases = in_proj_bias.defined() ? chunk(in_proj_bias, 3) : std::vector<Tensor>(3);
  return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
          linear(value, weights[2], biases[2])};
}

/// As [batch, heads, length, features].
Tensor MultiheadAttention::split_heads(const Tensor& x) const {
  Shape shape = x.shape().replaced(x.dim() - 1, num_heads_);
  shape.push_back(embed_dim_ / num_heads_);
  if (x.dim() == 2) return transpose(reshape(x, shape.inserted(0, 1)), 1, 2);
  return permute(reshape(x, shape), options_.batch_first ? Shape{0, 2, 1, 3} : Shape{1, 2, 0, 3});
}

Tensor MultiheadAttention::with_extra_keys(const Tensor& heads, const Tensor& learned) const {
  Tensor result = heads;
  if (learned.defined())
    result = cat({result, expand(split_heads(learned), heads.shape().replaced(2, 1))}, 2);
  return options_.add_zero_attn ? with_zeros_after(result, 2, 1) : result;
}

AttentionResult MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                            const MultiheadAttentionForwardOptions& options) const {
  check(query, key, value);
  const bool batched = query.dim() == 3;
  std::vector<Tensor> heads = project(query, key, value);
  for (Tensor& part : heads) part = split_heads(part);
  const Tensor keys = with_extra_keys(heads[1], bias_k);
  const int64_t extra = keys.size(2) - heads[1].size(2);
  // Every query sees the extra keys, which come last: only a mask can say that.
  Tensor bias = bias_of(options, heads[0], heads[1], batched, options.is_causal && extra > 0);
  if (bias.defined() && extra > 0) bias = with_zeros_after(bias, bias.dim() - 1, extra);

  const double dropout = options_.dropout > 0 && is_training() ? options_.dropout : 0;
  const auto [mixed, weights] =
      detail::attend(attention_name, heads[0], keys, with_extra_keys(heads[2], bias_v),
                     {.attn_mask = bias, .dropout_p = dropout, .is_causal = options.is_causal && extra == 0},
                     options.need_weights);
  const Tensor ordered = permute(mixed, options_.batch_first ? Shape{0, 2, 1, 3} : Shape{2, 0, 1, 3});
  AttentionResult result{out_proj(reshape(ordered, query.shape())), {}};
  if (options.need_weights) {
    result.weights = (options.average_attn_weights ? mean(weights, 1) : weights).to(query.dtype());
    if (!batched) result.weights = squeeze(result.weights, 0);
  }
  return result;
}

void MultiheadAttention::members(Members& members) {
  members.parameter("in_proj_weight", in_proj_weight);
  members.parameter("q_proj_weight", q_proj_weight);
  members.parameter("k_proj_weight", k_proj_weight);
  members.parameter("v_proj_weight", v_proj_weight);
  members.parameter("in_proj_bias", in_proj_bias);
  members.parameter("bias_k", bias_k);
  members.parameter("bias_v", bias_v);
  members.child("out_proj", out_proj);
}

std::string MultiheadAttention::settings() const {
  return std::to_string(embed_dim_) + ", " + std::to_string(num_heads_);
}

}  // namespace spool::nn
