#include "nn/train/fit_scores.hpp"

#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <cmath>

#include "core/internal/context.hpp"
#include "core/internal/fail.hpp"
#include "ops/internal/loss.hpp"

namespace spool::detail {
namespace {

Tensor at_least_f32(const Tensor& x) { return x.dtype() == DType::f64 ? x : x.to(DType::f32); }

}  // namespace

void Scorer::begin_batch(const ReplicaShard& shard) const {
  if (replicas_.count == 1) return;
  // Batch norm needs the shares to go by rows, so the loss makes up for labels that weigh more or less.
  replicas_.set_share(shard.share);
  share_.fill_(shard.share);
  has_labels_.fill_(shard.labelled > 0 ? 1 : 0);
  loss_factor_.fill_(shard.labelled > 0 ? shard.labelled / shard.all_labelled / shard.share : 0);
}

/// Each replica takes its share of the whole batch's divisor, so that their losses average to the batch's.
Tensor Scorer::own_divisor(const Tensor& labels, const CrossEntropyOptions& options) const {
  const Tensor flat = reshape(labels, {-1});
  Tensor weights = ne(flat, options.ignore_index);
  if (options.weight.defined()) weights = where(weights, gather(options.weight, where(weights, flat, 0)), 0);
  Tensor divisor = sum(at_least_f32(weights));
  if (replicas_.count == 1) return divisor;
  return sum(replicas_.gather(divisor.to(DType::f64) * has_labels_)) * share_;
}

Scorer::Score Scorer::evaluate(const std::string& name, const ScoreFunction& function, const Tensor& output,
                               const Tensor& target) const {
  Score score;
  const LabelDivisor note_divisor = [&](const Tensor& labels, const CrossEntropyOptions& options) {
    const Tensor divisor = own_divisor(labels, options);
    score.divisor = score.divisor.defined() ? score.divisor + divisor : divisor;
    // A mean over nothing becomes 0, and so does its gradient.
    return where(ne(replicas_.count > 1 ? divisor * has_labels_ : divisor, 0), divisor, HUGE_VAL);
  };
  // The default loss divides by the count of labels, which the shard knows.
  const bool is_known = has_default_loss_ && &function == &options_.loss;
  const ScopedValue noting(label_divisor, is_known ? nullptr : &note_divisor);
  const ScopedValue no_replay(context.replay_enabled, false);  // One would tell no divisor.
  score.value = function(output, target);
  if (score.value.numel() != 1)
    fail("fit", "{} must be one number for a batch, got {}", name, score.value.shape());
  return score;
}

Scorer::Scores Scorer::score(const Tensor& output, const Tensor& y) const {
  const bool lacks_last_dim = is_floating(y.dtype()) && y.dim() == 1 && output.shape() == Shape{y.size(0), 1};
  const Tensor target = lacks_last_dim ? unsqueeze(y, 1) : y;
  const Score loss = evaluate("loss", options_.loss, output, target);
  Scores scores{replicas_.count > 1 && !loss.divisor.defined() ? loss.value * loss_factor_ : loss.value, {}};
  const NoGrad no_grad;
  const auto add = [&](const Score& score) {
    if (!score.divisor.defined()) return scores.results.push_back(score.value);
    const Tensor value = at_least_f32(reshape(score.value, {}));
    scores.results.push_back(stack({value, score.divisor.to(value.dtype())}));
  };
  add(loss);
  for (const Metric& metric : options_.metrics) add(evaluate(metric.name, metric.function, output, target));
  return scores;
}

ScoreSums Scorer::sums(const std::vector<Tensor>& results, const ReplicaShard& shard) const {
  ScoreSums sums;
  for (const Tensor& result : results) {
    const std::vector<double> numbers = result.to(Device::cpu).to_vector<double>();
    const double weight = numbers.size() == 2 ? numbers[1] / shard.unit : shard.labelled;
    sums.pairs.insert(sums.pairs.end(), {weight == 0 ? 0 : numbers[0] * weight, weight});
  }
  replicas_.sum(sums.pairs);
  return sums;
}

}  // namespace spool::detail
