// The processes that train one model together, as far as fit() and the layers must know them.
#pragma once
#include <spool/ops/norm.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>

namespace spool::detail {

/// One replica's part of a batch. If all its labels are ignored, others stand in, so that no score is 0 / 0.
struct ReplicaShard {
  std::vector<Tensor> tensors;  ///< The inputs, then the target.
  double share;                 ///< Of the batch's rows.
  /// The labels other than -100, counted in units: its own, and the whole batch's.
  double labelled;
  double all_labelled;
  /// The labels of a row, as the sums in a checkpoint of version 1 have it; 1 where rows may differ in
  /// length.
  double unit;
};

/// All replicas hold the same data and weights; each takes its own rows of every batch. The defaults are one
/// alone.
struct Replicas {
  ReplicaShard shard_of(const Tensor& x, const Tensor& y) const;
  /// From a part of `rows` rows that only this replica has loaded. Collective.
  ReplicaShard shard_of_own(std::vector<Tensor> tensors, double rows) const;

  int64_t rank = 0;
  int64_t count = 1;
  /// Replaces each value by its sum over all replicas.
  std::function<void(std::span<double>)> sum = [](std::span<double>) {};
  /// Is told, before each step, this replica's share of the batch: the weight of its gradients in their mean.
  std::function<void(double)> set_share = [](double) {};
  /// Is called in training, and takes its statistics over all replicas.
  decltype(&spool::batch_norm) batch_norm = spool::batch_norm;
  /// Gives each replica's tensor, stacked in the order of their ranks and without history.
  Tensor (*gather)(const Tensor&) = nullptr;
  /// Gives every replica the random state of the first.
  void (*share_random_state)() = [] {};
};

/// One replica's rows of a batch. Where it has none it takes one that counts for nothing, since it must join
/// in every step.
struct ReplicaRows {
  ReplicaRows(int64_t rows, int64_t rank, int64_t replicas)
      : begin(rows * rank / replicas),
        count(rows * (rank + 1) / replicas - begin),
        end(begin + std::max<int64_t>(count, 1)) {}
  int64_t begin, count, end;
};

/// What a fit() on this thread works with. A back end for several processes overwrites it.
inline thread_local Replicas thread_replicas;

}  // namespace spool::detail
