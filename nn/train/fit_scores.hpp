// fit()'s loss and metrics. Each is a mean, and enters that of an epoch, or of all replicas, with its
// divisor.
#pragma once
#include <spool/nn/fit.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/loss.hpp>

#include "nn/internal/replicas.hpp"

namespace spool::detail {

/// For the loss and then each metric, two numbers: the sum of its values times their weights, and the
/// weights'.
struct ScoreSums {
  size_t size() const { return pairs.size() / 2; }
  double total(size_t score) const { return pairs[2 * score]; }
  double weight(size_t score) const { return pairs[2 * score + 1]; }
  double mean(size_t score) const { return total(score) / weight(score); }
  void add(const ScoreSums& more) {
    for (size_t i = 0; i < pairs.size(); ++i) pairs[i] += more.pairs[i];
  }

  std::vector<double> pairs;
};

class Scorer {
 public:
  struct Scores {
    Tensor objective;  ///< Averaged over the replicas, its gradient is that of the whole batch's loss.
    /// The loss, then the metrics: one number, or two where a loss over labels has told its divisor.
    std::vector<Tensor> results;
  };

  Scorer(const FitOptions& options, bool has_default_loss, const Replicas& replicas)
      : options_(options), has_default_loss_(has_default_loss), replicas_(replicas) {}

  /// Makes the next two apply to this replica's part of a batch.
  void begin_batch(const ReplicaShard& shard) const;
  /// May be part of a compiled step.
  Scores score(const Tensor& output, const Tensor& y) const;
  /// Over all replicas.
  ScoreSums sums(const std::vector<Tensor>& results, const ReplicaShard& shard) const;

 private:
  struct Score {
    Tensor value;
    Tensor divisor;  ///< Undefined unless the function took the mean of a loss over labels.
  };
  Score evaluate(const std::string& name, const ScoreFunction& function, const Tensor& output,
                 const Tensor& target) const;
  Tensor own_divisor(const Tensor& labels, const CrossEntropyOptions& options) const;

  const FitOptions& options_;
  bool has_default_loss_;
  const Replicas& replicas_;
  // Of this replica's shard, as tensors so that a compiled step follows them.
  Tensor share_ = ones({}, DType::f64);
  Tensor has_labels_ = ones({}, DType::f64);
  Tensor loss_factor_ = ones({}, DType::f64);
};

}  // namespace spool::detail
