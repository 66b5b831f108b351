#pragma once
#include <algorithm>

#include "core/internal/parallel.hpp"
#include "ops/internal/conv/blocks.hpp"
#include "ops/sparse/kernels/sparse.hpp"

namespace spool::detail {

/// A weight's gradient is summed in a few shares of the batch, which are then added in order. Their number
/// is bounded, and does not depend on the workers, so neither do the bits.
template <class T>
class GradientShares {
 public:
  /// The sums lie in scratch from byte `scratch_start` on.
  GradientShares(int64_t items, int64_t elements, int64_t scratch_start)
      : items_(items),
        elements_(elements),
        count_(std::clamp<int64_t>(items, 1, std::clamp<int64_t>(all_sums / (elements + 1), 4, 16))),
        stride_(whole_lines(elements * int64_t{sizeof(T)})),
        start_(scratch_start) {}

  int64_t elements() const { return elements_; }
  int64_t scratch_end() const { return start_ + count_ * stride_; }

  /// `make_adder(worker)` gives a function `add(item, sum)`. Returns the total.
  template <class MakeAdder>
  const T* sum(int workers, void* scratch, const MakeAdder& make_adder) const {
    const auto sum_of = [&](int64_t share) {
      return reinterpret_cast<T*>(static_cast<std::byte*>(scratch) + start_ + share * stride_);
    };
    parallel_for(workers, count_, [&](int64_t begin, int64_t end, int worker) {
      auto add = make_adder(worker);
      for (int64_t share = begin; share < end; ++share) {
        std::fill_n(sum_of(share), elements_, T{0});
        const int64_t last = items_ * (share + 1) / count_;
        for (int64_t item = items_ * share / count_; item < last; ++item) add(item, sum_of(share));
      }
    });
    const auto add_into = kernels::sparse_kernels(T{}).add;
    for (int64_t share = 1; share < count_; ++share) add_into(sum_of(0), sum_of(share), elements_);
    return sum_of(0);
  }

 private:
  /// More shares serve more threads, but each is cleared and added up, so a large weight gets fewer.
  static constexpr int64_t all_sums = 1 << 19;

  int64_t items_;
  int64_t elements_;
  int64_t count_;
  int64_t stride_;
  int64_t start_;
};

}  // namespace spool::detail
