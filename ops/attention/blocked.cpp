#include "ops/attention/blocked.hpp"

#include <spool/ops/arithmetic.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cfloat>

#include "core/internal/apply.hpp"
#include "core/internal/parallel.hpp"
#include "core/internal/random_state.hpp"
#include "ops/attention/kernels/attention.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/internal/random.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/internal/softmax.hpp"

namespace spool::detail {
namespace {

/// Both ops take the inputs that it lists.
using kernels::AttentionProblem;

struct BlockedAttentionAttrs {
  double scale;
  DropoutAttrs dropout;  ///< If there is a random key.
  int64_t is_causal;
};

/// The shape of input `i` with all of the heads.
Shape for_each_head(const Call& call, size_t i) {
  const Shape& own = call.in(i).shape;
  Shape shape = broadcast_shapes(call.name(), heads_of(call.in(0).shape), heads_of(call.in(1).shape));
  shape.push_back(own[own.rank() - 2]);
  shape.push_back(own.back());
  return shape;
}

void check_blocked_attention(const Call& call, ResultTypes& results) {
  const Shape query = for_each_head(call, 0);
  for (const int64_t columns : {call.in(2).shape.back(), int64_t{2}})
    results.add(query.replaced(query.rank() - 1, columns), DType::f32);
}

void check_blocked_attention_backward(const Call& call, ResultTypes& results) {
  for (size_t i = 0; i < 3; ++i) results.add(for_each_head(call, i), DType::f32);
}

AttentionProblem attention_problem(const Call& call) {
  const auto& attrs = call.attrs.as<BlockedAttentionAttrs>();
  const Shape query = for_each_head(call, 0);
  const int64_t last = query.rank() - 1;
  AttentionProblem p{.heads = heads_of(query),
                     .queries = query[last - 1],
                     .keys = for_each_head(call, 1)[last - 1],
                     .features = query[last],
                     .value_features = call.in(2).shape.back(),
                     .scale = static_cast<float>(attrs.scale),
                     .dropout_threshold = static_cast<int32_t>(attrs.dropout.threshold),
                     .dropout_scale = static_cast<float>(attrs.dropout.scale),
                     .causal = attrs.is_causal != 0,
                     .boolean_mask = call.has(p.mask) && call.in(p.mask).dtype == DType::boolean};
  for (size_t i = 0; i < p.input_count; ++i) {
    if (!call.has(i) || i == p.random_key) continue;
    const Shape whole = i == p.mask ? query.replaced(last, p.keys) : for_each_head(call, i);
    p.strides[i] = broadcast_strides(call.in(i), whole);
  }
  return p;
}

template <bool backward>
void choose_blocked_attention(const Call& call, Kernel& kernel) {
  const AttentionProblem p = attention_problem(call);
  const auto [scratch_bytes, run] =
      backward ? kernels::attention_kernels().backward : kernels::attention_kernels().forward;
  const int64_t tasks = p.heads.numel() * (backward ? 1 : divide_up(p.queries, p.tile));
  const int64_t diagonal = p.causal ? std::min(p.queries, p.keys) : 0;
  const int64_t pairs = p.causal ? diagonal * p.queries - diagonal * (diagonal - 1) / 2 : p.queries * p.keys;
  kernel.multiply_adds = p.heads.numel() * pairs *
                         (backward ? 3 * p.features + 2 * p.value_features : p.features + p.value_features);
  // A core does about 50 of them in a nanosecond.
  const auto workers = static_cast<int>(std::min<int64_t>(workers_for(kernel.multiply_adds / 50), tasks));
  const int64_t each = scratch_bytes(p);
  kernel.scratch_bytes = workers * each;
  kernel.set([=, run = run](const Buffers& b) {
    parallel_for(workers, tasks, [&](int64_t begin, int64_t end, int worker) {
      run(p, b.inputs, b.results, static_cast<std::byte*>(b.scratch) + worker * each, begin, end);
    });
  });
}

Tensor with_attention_dropout(const Tensor& x, Inputs in, const BlockedAttentionAttrs& attrs) {
  const Tensor& key = in[AttentionProblem::random_key];
  return key.defined() ? apply_op(dropout_op, {x, key}, attrs.dropout) : x;
}

TensorList decompose_blocked_attention(Inputs in, const Attrs& settings) {
  const auto& attrs = settings.as<BlockedAttentionAttrs>();
  const Tensor scores = attention_scores(in[0], in[1], in[3], attrs.is_causal != 0, attrs.scale);
  const Tensor largest = clamp_min(amax(scores, -1, true), -FLT_MAX);
  return {matmul(with_attention_dropout(attention_weights(scores), in, attrs), in[2]),
          cat({largest, clamp_min(sum(exp(scores - largest), -1, true), 1)}, -1)};
}

/// It computes the weights again, so that they have a history. A plan merges them with the forward pass's.
TensorList decompose_blocked_attention_backward(Inputs in, const Attrs& settings) {
  const auto& attrs = settings.as<BlockedAttentionAttrs>();
  const Tensor& grad = in[AttentionProblem::grad];
  const Tensor weights =
      attention_weights(attention_scores(in[0], in[1], in[3], attrs.is_causal != 0, attrs.scale));
  Tensor value_grad = matmul(transpose(with_attention_dropout(weights, in, attrs), -2, -1), grad);
  const Tensor g = with_attention_dropout(matmul(grad, transpose(in[2], -2, -1)), in, attrs);
  const Tensor score_grad =
      needs_history({weights, g})
          ? weights * (g - sum(weights * g, -1, true))
          : apply_op(softmax_backward_op, {weights, g}, SoftmaxAttrs{g.dim() - 1, SoftmaxKind::masked});
  return {matmul(score_grad, in[1]) * attrs.scale, matmul(transpose(score_grad, -2, -1), in[0] * attrs.scale),
          std::move(value_grad)};
}

constexpr Op blocked_attention_backward_op{.name = "blocked_attention_backward",
                                           .check = check_blocked_attention_backward,
                                           .choose = choose_blocked_attention<true>,
                                           .decompose = decompose_blocked_attention_backward,
                                           .strided = true};

void differentiate_blocked_attention(Backward& b) {
  TensorList gradients = apply_all(
      blocked_attention_backward_op,
      {b.input(0), b.input(1), b.input(2), b.input(3), b.input(4), b.result(0), b.result(1), b.grad()},
      b.attrs());
  for (size_t i = 0; i < 3; ++i) {
    if (b.wants(i)) b.set(i, std::move(gradients[i]));
  }
}

constexpr Op blocked_attention_op{.name = "blocked_attention",
                                  .check = check_blocked_attention,
                                  .choose = choose_blocked_attention<false>,
                                  .decompose = decompose_blocked_attention,
                                  .backward = differentiate_blocked_attention,
                                  .saves_inputs = bits(0, 1, 2, 3, 4),
                                  .saves_results = bits(0, 1),
                                  .auxiliary_results = bits(1),
                                  .strided = true,
                                  .result_may_change = true};
const OpRegistration blocked_attention_ops{&blocked_attention_op, &blocked_attention_backward_op};

}  // namespace

bool suits_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  if (query.device() != Device::cpu || query.dtype() == DType::f64 || needs_history({mask})) return false;
  if (query.numel() == 0 || key.numel() == 0 || value.numel() == 0) return false;
  // Values with more heads than the scores would have each score computed again.
  const Shape heads = broadcast_shapes("attention", heads_of(query.shape()), heads_of(key.shape()));
  if (broadcast_shapes("attention", heads, heads_of(value.shape())) != heads) return false;
  // Few queries would leave lanes idle. Scores that stay in L1, or are smaller than their factors, do not
  // repay computing them twice. In each case the whole scores' memory is linear too.
  constexpr int64_t half = AttentionProblem::tile / 2;
  const int64_t queries = query.size(-2), keys = key.size(-2);
  return queries >= half &&
         queries * keys >= std::max(half * AttentionProblem::tile, (queries + keys) * query.size(-1));
}

Tensor attend_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                        const AttentionAttrs& attrs) {
  return apply_op(blocked_attention_op,
                  {widened(query), widened(key), widened(value),
                   mask.defined() && mask.dtype() != DType::boolean ? mask.to(DType::f32) : mask,
                   attrs.dropout_p > 0 ? next_key() : Tensor()},
                  BlockedAttentionAttrs{attrs.scale, dropout_attrs(attrs.dropout_p), attrs.is_causal})
      .to(query.dtype());
}

}  // namespace spool::detail
