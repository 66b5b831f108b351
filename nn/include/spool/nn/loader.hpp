// Batches from a source of your own, for data that does not fit in memory. A sample is a list of tensors, and
// so is a batch. See docs/guide/data.md.
#pragma once
#include <spool/core/tensor.hpp>

#include <functional>
#include <memory>

namespace spool {

/// The options of DataLoader.
struct LoaderOptions {
  int64_t batch_size = 1;  ///< The rows in a batch.
  bool shuffle = false;    ///< Each epoch has a new order.
  bool drop_last = false;  ///< Leave out a smaller last batch.
  uint64_t seed = 0;       ///< Of the order, and of the random numbers that the source and `collate_fn` draw.
  int64_t num_workers = 0;      ///< Threads that load ahead. With 0 the caller's thread loads.
  int64_t prefetch_factor = 2;  ///< The batches that each may have ready.
  /// Makes a batch of samples. By default each of their tensors is stacked along a new dim 0.
  std::function<std::vector<Tensor>(const std::vector<std::vector<Tensor>>&)> collate_fn = {};
};

namespace detail {

class Prefetcher;

/// The part of each batch that one of several processes loads.
struct LoaderShard {
  int64_t rank = 0;
  int64_t count = 1;
  /// Is told that part's rows as it is handed out. With 0, the part holds one that counts for nothing.
  std::function<void(double)> on_batch = {};
};

}  // namespace detail

class LoaderEpoch;

/// Keeps nothing for each sample, and has no state: a batch depends on the seed, the epoch and its number.
class DataLoader {
 public:
  /// `source` gives the sample of an index in [0, samples). Workers call it at the same time.
  DataLoader(int64_t samples, std::function<std::vector<Tensor>(int64_t index)> source,
             LoaderOptions options = {});
  /// Over the rows of dense tensors.
  DataLoader(const std::vector<Tensor>& tensors, LoaderOptions options);

  /// The batches of that epoch, without the first `start`: `for (const std::vector<Tensor>& batch :
  /// loader.epoch(3))`.
  LoaderEpoch epoch(int64_t number, int64_t start = 0) const;
  /// One of them, loaded on this thread.
  std::vector<Tensor> batch(int64_t epoch, int64_t number) const { return load(epoch, number, {}); }

  /// The batches in an epoch.
  int64_t size() const;
  /// How many there are.
  int64_t samples() const { return samples_; }
  /// As they were given.
  const LoaderOptions& options() const { return options_; }

 private:
  friend class detail::Prefetcher;
  int64_t rows_of(int64_t batch) const;
  std::vector<Tensor> load(int64_t epoch, int64_t batch, const detail::LoaderShard& shard) const;

  int64_t samples_;
  std::function<std::vector<Tensor>(int64_t)> source_;
  LoaderOptions options_;
};

/// A range of batches. Each loop over it has its own workers, which end with it. What the source throws
/// reaches the loop in place of the batch that it was for.
class LoaderEpoch {
 public:
  struct End {};  ///< What an iterator equals after the last batch.
  /// Goes through the batches once.
  class Iterator {
   public:
    explicit Iterator(const LoaderEpoch& epoch);
    /// The current batch.
    const std::vector<Tensor>& operator*() const { return batch_; }
    /// Moves to the next batch.
    Iterator& operator++();
    /// Whether the batches have ended.
    bool operator==(End /*end*/) const { return batch_.empty(); }

   private:
    std::shared_ptr<detail::Prefetcher> prefetcher_;
    std::vector<Tensor> batch_;
  };

  LoaderEpoch(DataLoader loader, int64_t number, int64_t start, detail::LoaderShard shard = {});
  /// For range-for.
  Iterator begin() const { return Iterator(*this); }
  /// For range-for.
  End end() const { return {}; }
  /// How many batches a loop gives.
  int64_t size() const { return loader_.size() - start_; }

 private:
  friend class detail::Prefetcher;
  DataLoader loader_;
  int64_t number_;
  int64_t start_;
  detail::LoaderShard shard_;
};

}  // namespace spool
