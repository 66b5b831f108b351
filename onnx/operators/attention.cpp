#include <spool/ops/arithmetic.hpp>
#include <spool/ops/attention.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

/// [batch, heads, length, features], from that or from [batch, length, heads * features].
Tensor split_into_heads(const Tensor& x, int64_t heads) {
  if (x.dim() == 4 && x.size(1) > 0 && (heads == 0 || heads == x.size(1))) return x;
  if (x.dim() != 3 || heads < 1) refuse("shape {} does not fit {} heads", x.shape(), heads);
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

Tensor in_form_of(const Tensor& x, const Tensor& heads) {
  return x.dim() == 3 ? flatten(transpose(heads, 1, 2), 2) : heads;
}

/// Joins the given mask, the padding, and a causal mask behind `past` keys.
Tensor attention_mask(const Args& a, const Tensor& query, int64_t keys, std::optional<int64_t> past) {
  Tensor mask = a[3];
  const bool is_added = mask.defined() && mask.dtype() != DType::boolean;
  if (is_added) mask = mask.to(query.dtype());
  if (mask.defined() && mask.dim() > 0 && mask.size(-1) < keys)
    mask = pad(mask, {0, keys - mask.size(-1)}, {.value = is_added ? -HUGE_VAL : 0});
  const auto allow_only = [&](const Tensor& allowed) {
    mask = !mask.defined() ? allowed : is_added ? where(allowed, mask, -HUGE_VAL) : mask & allowed;
  };
  if (past)
    allow_only(a.table(counting(0, keys)) <= along(a.table(counting(*past, *past + query.size(2))), 0, 2));
  if (a.has(6)) allow_only(a.table(counting(0, keys)) < along(a[6], 0, 4));
  return mask;
}

Compute attention_node(Setup& n) {
  n.dtype("softmax_precision");  // Spool's is f32 at least.
  const double cap = n.real("softcap", 0);
  const bool is_causal = n.flag("is_causal"), gives_scores = n.wants(3);
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) refuse("qk_matmul_output_mode = {}", stage);
  if (n.has_input(4) != n.has_input(5)) refuse("only one of past_key and past_value");
  // Runtimes disagree on whether the cap would bring hidden keys back.
  if (cap > 0 && (is_causal || n.has_input(6))) refuse("softcap with is_causal or nonpad_kv_seqlen");
  return [=, query_heads = n.integer("q_num_heads", 0), key_heads = n.integer("kv_num_heads", 0),
          scale = n.has("scale") ? std::optional(n.get<double>("scale"))
                                 : std::nullopt](const Args& a) -> Outputs {
    const auto with_past = [&](size_t i) {
      return a.has(i + 3) ? cat({a[i + 3], split_into_heads(a[i], key_heads)}, 2)
                          : split_into_heads(a[i], key_heads);
    };
    const Tensor query = split_into_heads(a[0], query_heads), key = with_past(1), value = with_past(2);
    const int64_t past = a.has(4) ? a[4].size(2) : 0, group = query.size(1) / key.size(1);
    const bool is_fused = cap <= 0 && !gives_scores, masks_itself = is_fused && past == 0;
    const Tensor mask = attention_mask(a, query, key.size(2),
                                       is_causal && !masks_itself ? std::optional(past) : std::nullopt);
    if (is_fused) {
      const AttentionOptions options{
          .attn_mask = mask, .is_causal = is_causal && masks_itself, .scale = scale, .enable_gqa = group > 1};
      return {in_form_of(a[0], scaled_dot_product_attention(query, key, value.to(query.dtype()), options)),
              key, value};
    }
    const bool is_boolean = mask.defined() && mask.dtype() == DType::boolean;
    if (cap > 0 && is_boolean) refuse("softcap with a boolean mask is not supported");
    Tensor stages[4];
    stages[0] = matmul(query, transpose(repeat_interleave(key, group, 1), 2, 3)) *
                scale.value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
    stages[1] = !mask.defined() ? stages[0]
                : is_boolean    ? where(mask, stages[0], -HUGE_VAL)
                                : stages[0] + mask;
    stages[2] = cap > 0 ? tanh(stages[1] / cap) * cap : stages[1];
    stages[3] = softmax(stages[2], -1);
    return {in_form_of(a[0], matmul(stages[3], repeat_interleave(value.to(query.dtype()), group, 1))), key,
            value, stages[stage]};
  };
}

Compute rotary_embedding_node(Setup& n) {
  return [heads = n.integer("num_heads", 0), given = n.integer("rotary_embedding_dim", 0),
          is_interleaved = n.flag("interleaved")](const Args& a) {
    const Tensor x = split_into_heads(a[0], heads);
    const int64_t turned = given == 0 ? x.size(3) : given;
    if (turned < 0 || turned % 2 != 0 || turned > x.size(3))
      refuse("cannot turn {} of {} features in pairs", turned, x.size(3));
    const auto angles = [&](size_t i) {
      const Tensor all = a.has(3) ? gather(a[i], a[3]) : a[i];
      require_rank("the cache of each position", all, 3);
      return unsqueeze(slice(all, 2, 0, turned / 2), 1);
    };
    const Tensor cosines = angles(1), sines = angles(2);
    const Tensor u = is_interleaved ? slice(x, 3, 0, turned, 2) : slice(x, 3, 0, turned / 2);
    const Tensor v = is_interleaved ? slice(x, 3, 1, turned, 2) : slice(x, 3, turned / 2, turned);
    const std::vector<Tensor> pair{u * cosines - v * sines, u * sines + v * cosines};
    const Tensor y = is_interleaved ? flatten(stack(pair, 4), 3) : cat(pair, 3);
    return in_form_of(a[0], turned == x.size(3) ? y : cat({y, slice(x, 3, turned)}, 3));
  };
}

constexpr Operator attention_rows[] = {{"Attention", attention_node, {3, 7, 4}},
                                       {"RotaryEmbedding", rotary_embedding_node, {3, 4}}};

}  // namespace

Operators attention_operators() { return attention_rows; }

}  // namespace spool::detail::onnx
