// The processes that train one model together, as far as fit() must know them.
#pragma once
#include <cstdint>
#include <functional>
#include <span>

namespace spool::detail {

/// All replicas hold the same data and weights; each takes its own rows of every batch. The defaults are one
/// alone.
struct Replicas {
  int64_t rank = 0;
  int64_t count = 1;
  /// Replaces each value by its sum over all replicas.
  std::function<void(std::span<double>)> sum = [](std::span<double>) {};
  /// Is told, before each step, this replica's share of the batch: the weight of its gradients in their mean.
  std::function<void(double)> set_share = [](double) {};
};

/// What a fit() on this thread works with. A back end for several processes overwrites it.
inline thread_local Replicas thread_replicas;

}  // namespace spool::detail
