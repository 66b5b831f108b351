// Which samples make a batch, and the threads that load batches ahead.
#include <spool/core/settings.hpp>
#include <spool/nn/loader.hpp>
#include <spool/ops/views.hpp>

#include <bit>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/internal/context.hpp"
#include "core/internal/parallel.hpp"
#include "core/internal/random_state.hpp"
#include "nn/internal/replicas.hpp"
#include "nn/modules/option_checks.hpp"

namespace spool::detail {
namespace {

constexpr const char* loader_name = "DataLoader";

/// A new key for each value, by SplitMix64's mixing.
uint64_t subkey(uint64_t key, uint64_t value) {
  uint64_t bits = key + (value + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// An element of a random permutation of [0, count), without a table: a Feistel network permutes the next
/// power of 4, and is applied until it lands inside. Tiny networks would favour some orders.
uint64_t shuffled_index(uint64_t place, uint64_t count, uint64_t key) {
  const int half = std::max(static_cast<int>(std::bit_width(count - 1) + 1) / 2, 3);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < 8; ++round) {
      const uint64_t low = place & mask;
      place = (low << half) | (((place >> half) ^ subkey(subkey(key, round), low)) & mask);
    }
  } while (place >= count);
  return place;
}

std::vector<Tensor> stacked_samples(const std::vector<std::vector<Tensor>>& samples) {
  std::vector<Tensor> batch;
  std::vector<Tensor> column(samples.size());
  for (size_t field = 0; field < samples[0].size(); ++field) {
    for (size_t row = 0; row < samples.size(); ++row) {
      if (samples[row].size() != samples[0].size())
        fail(loader_name, "one sample has {} tensors, and another {}", samples[0].size(),
             samples[row].size());
      column[row] = samples[row][field];
      if (column[row].shape() == column[0].shape()) continue;
      fail(loader_name, "tensor {} is {} in one sample and {} in another; pad them in a collate_fn", field,
           column[0].shape(), column[row].shape());
    }
    batch.push_back(stack(column));
  }
  return batch;
}

int64_t common_rows(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail(loader_name, "got no tensors");
  for (const Tensor& tensor : tensors) {
    if (tensor.dim() == 0 || tensor.size(0) != tensors[0].size(0))
      fail(loader_name, "the tensors need the same rows, got {} and {}", tensors[0].shape(), tensor.shape());
  }
  return tensors[0].size(0);
}

}  // namespace

/// One loop over an epoch. The workers take turns, and so each has its own slots of a ring.
class Prefetcher {
 public:
  explicit Prefetcher(const LoaderEpoch& epoch)
      : epoch_(epoch),
        workers_(std::min(epoch.loader_.options_.num_workers, epoch.size())),
        slots_(
            static_cast<size_t>(workers_ * std::min(epoch.loader_.options_.prefetch_factor, epoch.size()))) {}

  ~Prefetcher() {
    announce([&] { stopping_ = true; });
    for (std::thread& thread : threads_) thread.join();
  }

  /// Empty after the last.
  std::vector<Tensor> next() {
    if (taken_ == epoch_.size()) return {};
    std::vector<Tensor> batch = workers_ == 0 ? load(taken_) : take();
    const int64_t number = epoch_.start_ + taken_;
    announce([&] { ++taken_; });
    const LoaderShard& shard = epoch_.shard_;
    if (shard.on_batch)
      shard.on_batch(
          static_cast<double>(ReplicaRows(epoch_.loader_.rows_of(number), shard.rank, shard.count).count));
    return batch;
  }

 private:
  struct Slot {
    int64_t turn = -1;
    std::vector<Tensor> batch;
    std::exception_ptr error;
  };

  std::vector<Tensor> load(int64_t turn) const {
    return epoch_.loader_.load(epoch_.number_, epoch_.start_ + turn, epoch_.shard_);
  }
  Slot& slot_of(int64_t turn) { return slots_[static_cast<size_t>(turn) % slots_.size()]; }

  template <class Change>
  void announce(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }
  /// False if the loop has ended.
  template <class Condition>
  bool wait_for(const Condition& condition) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || condition(); });
    return !stopping_;
  }

  /// A copy, so that each thread frees what it allocated. Memory that went one way would pile up in the
  /// cache of the thread that frees it.
  std::vector<Tensor> take() {
    while (std::ssize(threads_) < workers_)
      threads_.emplace_back(&Prefetcher::work, this, std::ssize(threads_));
    const Slot& slot = slot_of(taken_);
    wait_for([&] { return slot.turn == taken_; });
    if (slot.error) std::rethrow_exception(slot.error);
    const NoGrad no_grad;
    std::vector<Tensor> batch = slot.batch;
    for (Tensor& tensor : batch) tensor = tensor.clone();
    return batch;
  }

  void work(int64_t worker) {
    const SerialScope no_helpers;
    for (int64_t turn = worker; turn < epoch_.size(); turn += workers_) {
      if (!wait_for([&] { return turn < taken_ + std::ssize(slots_); })) break;
      Slot& slot = slot_of(turn);
      try {
        slot.batch.clear();
        slot.batch = load(turn);
      } catch (...) {
        slot.error = std::current_exception();
      }
      announce([&] { slot.turn = turn; });
      if (slot.error) break;
    }
    wait_for([] { return false; });
    for (int64_t turn = worker; turn < std::ssize(slots_); turn += workers_) slot_of(turn).batch.clear();
  }

  const LoaderEpoch epoch_;
  const int64_t workers_;
  std::vector<Slot> slots_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;  ///< Guards the slots' turns and the next two.
  int64_t taken_ = 0;
  bool stopping_ = false;
  std::condition_variable changed_;
};

}  // namespace spool::detail

namespace spool {

using namespace detail;

DataLoader::DataLoader(int64_t samples, std::function<std::vector<Tensor>(int64_t)> source,
                       LoaderOptions options)
    : samples_(require_at_least(loader_name, "samples", samples, 0)),
      source_(std::move(source)),
      options_(std::move(options)) {
  if (!source_) fail(loader_name, "got no source");
  require_at_least(loader_name, "batch_size", options_.batch_size, 1);
  require_at_least(loader_name, "num_workers", options_.num_workers, 0);
  require_at_least(loader_name, "prefetch_factor", options_.prefetch_factor, 1);
}

DataLoader::DataLoader(const std::vector<Tensor>& tensors, LoaderOptions options)
    : DataLoader(
          common_rows(tensors),
          [tensors](int64_t row) {
            std::vector<Tensor> sample = tensors;
            for (Tensor& tensor : sample) tensor = select(tensor, 0, row);
            return sample;
          },
          std::move(options)) {}

int64_t DataLoader::size() const {
  return samples_ / options_.batch_size +
         (samples_ % options_.batch_size != 0 && !options_.drop_last ? 1 : 0);
}

int64_t DataLoader::rows_of(int64_t batch) const {
  return std::min(options_.batch_size, samples_ - batch * options_.batch_size);
}

std::vector<Tensor> DataLoader::load(int64_t epoch, int64_t batch, const LoaderShard& shard) const {
  if (recording()) fail(loader_name, "a compiled step would not load again; pass it the batch");
  if (batch < 0 || batch >= size()) fail(loader_name, "there is no batch {} among {}", batch, size());
  const NoGrad no_grad;
  int64_t* random = random_state_data();
  const ScopedValue restore_seed(random[0], 0);
  const ScopedValue restore_draws(random[1], 0);
  const ScopedValue same_for_all(random_stream_of_replica, 0);
  const uint64_t key = subkey(subkey(options_.seed, 0), static_cast<uint64_t>(epoch));
  const ReplicaRows rows(rows_of(batch), shard.rank, shard.count);
  const int64_t first = batch * options_.batch_size + rows.begin;
  std::vector<std::vector<Tensor>> samples;
  for (auto place = static_cast<uint64_t>(first); std::ssize(samples) < rows.end - rows.begin; ++place) {
    const uint64_t index =
        options_.shuffle ? shuffled_index(place, static_cast<uint64_t>(samples_), subkey(key, 0)) : place;
    manual_seed(subkey(subkey(key, 1), index));
    samples.push_back(source_(static_cast<int64_t>(index)));
  }
  manual_seed(subkey(subkey(key, 2), static_cast<uint64_t>(first)));
  std::vector<Tensor> collated =
      options_.collate_fn ? options_.collate_fn(samples) : stacked_samples(samples);
  if (collated.empty() || !std::ranges::all_of(collated, &Tensor::defined))
    fail(loader_name, "batch {} has no tensor, or an undefined one", batch);
  return collated;
}

LoaderEpoch DataLoader::epoch(int64_t number, int64_t start) const { return {*this, number, start}; }

LoaderEpoch::LoaderEpoch(DataLoader loader, int64_t number, int64_t start, LoaderShard shard)
    : loader_(std::move(loader)), number_(number), start_(start), shard_(std::move(shard)) {
  if (start < 0 || start > loader_.size())
    fail(loader_name, "start {} is out of range for {} batches", start, loader_.size());
}

LoaderEpoch::Iterator::Iterator(const LoaderEpoch& epoch)
    : prefetcher_(std::make_shared<Prefetcher>(epoch)), batch_(prefetcher_->next()) {}

LoaderEpoch::Iterator& LoaderEpoch::Iterator::operator++() {
  batch_ = prefetcher_->next();
  return *this;
}

}  // namespace spool
