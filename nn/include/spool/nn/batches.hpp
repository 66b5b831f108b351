// A data set in batches: `for (auto [x, y] : batches({images, labels}, {.size = 64, .shuffle = true}))`.
#pragma once
#include <spool/core/tensor.hpp>

#include <array>
#include <optional>

namespace spool {

/// The options of batches().
struct BatchOptions {
  int64_t size = 1;        ///< The rows in a batch.
  bool shuffle = false;    ///< Each loop draws a new order from the thread's random numbers.
  bool drop_last = false;  ///< Leave out a last batch that is smaller than the others.
  int64_t start = 0;       ///< Skip this many batches.
  /// Shuffle by this number alone, and leave the thread's random numbers as they are. With the same seed,
  /// `start` resumes an epoch.
  std::optional<uint64_t> seed = {};
  Tensor rows = {};  ///< Take only these rows, in this order unless shuffled. They may repeat.
};

namespace detail {

class BatchSource {
 public:
  BatchSource(std::span<const Tensor> tensors, const BatchOptions& options);
  int64_t first() const { return options_.start; }
  int64_t last() const { return end_; }
  Tensor draw_order() const;
  void take(const Tensor& order, int64_t batch, std::span<Tensor> out) const;

 private:
  std::vector<Tensor> tensors_;
  BatchOptions options_;
  int64_t rows_ = 0;
  int64_t end_ = 0;
};

}  // namespace detail

/// A range of `std::array<Tensor, count>`. Each batch is a copy of its rows.
template <size_t count, class Source = detail::BatchSource>
class Batches {
 public:
  struct End {};  ///< What an iterator equals after the last batch.
  /// Goes through the batches once.
  class Iterator {
   public:
    explicit Iterator(const Source& source)
        : source_(&source), order_(source.draw_order()), batch_(source.first()) {}
    /// The current batch.
    std::array<Tensor, count> operator*() const {
      std::array<Tensor, count> batch;
      source_->take(order_, batch_, batch);
      return batch;
    }
    /// Moves to the next batch.
    Iterator& operator++() {
      ++batch_;
      return *this;
    }
    /// Whether the batches have ended.
    bool operator==(End /*end*/) const { return batch_ >= source_->last(); }

   private:
    const Source* source_;
    Tensor order_;
    int64_t batch_;
  };

  Batches(std::span<const Tensor, count> tensors, const BatchOptions& options) : source_(tensors, options) {}
  /// For range-for.
  Iterator begin() const { return Iterator(source_); }
  /// For range-for.
  End end() const { return {}; }
  /// How many batches a loop gives.
  int64_t size() const { return source_.last() - source_.first(); }

 private:
  Source source_;
};

/// The tensors, dense or CSR, have the same size along dim 0.
template <size_t count>
Batches<count> batches(const Tensor (&tensors)[count], const BatchOptions& options) {
  return {tensors, options};
}

}  // namespace spool
