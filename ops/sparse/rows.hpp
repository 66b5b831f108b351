// What the kernels on patterns share: cutting rows among threads, building rows, and sorting indices.
#pragma once
#include <array>

#include "core/internal/op.hpp"
#include "core/internal/parallel.hpp"

namespace spool::detail::sparse {

/// A lambda without its type, so that what calls it is compiled once. It must not outlive the lambda.
template <class Result, class... Arguments>
class Callback {
 public:
  template <class Body>
  Callback(const Body& body)
      : body_(&body), call_([](const void* erased, Arguments... arguments) {
          return (*static_cast<const Body*>(erased))(arguments...);
        }) {}
  Result operator()(Arguments... arguments) const { return call_(body_, arguments...); }

 private:
  const void* body_;
  Result (*call_)(const void*, Arguments...);
};

/// Calls body(begin, end) on shares of the rows that hold about as many entries each.
void share_rows(int workers, int64_t rows, const int64_t* row_ptr, Callback<void, int64_t, int64_t> body);

/// Declares a row_ptr, the columns, and one more array by entry.
inline void add_csr_parts(ResultTypes& results, int64_t rows, int64_t capacity, DType dtype) {
  results.add({rows + 1}, DType::i64);
  results.add({capacity}, DType::i64);
  results.add({capacity}, dtype);
}

/// Where a kernel puts rows whose lengths it does not know in advance.
struct RowTargets {
  /// Results 0, 1, ... of the call are the extent and then the arrays by entry.
  RowTargets(const Call& call, int64_t row_count, int64_t nanoseconds);
  /// Of the kernel's scratch, build_rows() takes this much at the start.
  int64_t scratch_bytes() const { return 64 * (int64_t{workers} + 1); }

  int64_t rows;
  int64_t capacity;
  int workers;
  std::array<int64_t, max_results> element_bytes{};
  /// Whether the work of any run of rows is also a bound on their entries, which may save counting them.
  bool work_bounds_entries = true;
};

/// Rows [begin, end), to be written from entry `next` on. Entries from `limit` on are only counted.
struct Share {
  int64_t begin, end, next, limit;
  int worker;
};
/// `work_before(row)` ascends, and decides the shares. `fill(share)` sets row_ptr[row + 1] for its rows.
void build_rows(const RowTargets& targets, const Buffers& buffers, int64_t* row_ptr,
                Callback<int64_t, int64_t> work_before, Callback<void, Share> fill);

/// Sorts `order`, a permutation of [0, count), by `keys[position]`, which lie in [0, size). Ties keep their
/// order. Its time and scratch grow with `count`, and hardly with `size`.
void sort_by_key(int64_t* order, int64_t count, const int64_t* keys, int64_t size, int64_t* scratch);
/// In elements.
int64_t sort_scratch(int64_t count);

/// The product, or `limit` if that is smaller.
inline int64_t capped_product(int64_t a, int64_t b, int64_t limit) {
  return b != 0 && a > limit / b ? limit : a * b;
}

}  // namespace spool::detail::sparse
