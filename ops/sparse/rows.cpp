#include "ops/sparse/rows.hpp"

#include <algorithm>
#include <bit>

namespace spool::detail::sparse {
namespace {

/// The counts of so wide a digit take half of the first-level cache.
constexpr int max_digit_bits = 11;

/// A row costs as much as an entry, so that empty rows are shared out too.
int64_t first_row_of(int64_t share, int64_t shares, int64_t rows, Callback<int64_t, int64_t> work_before) {
  if (share == shares) return rows;
  const int64_t goal = (work_before(rows) + rows) / shares * share;
  int64_t low = 0;
  for (int64_t high = rows; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (work_before(middle) + middle < goal) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

int bits_of(int64_t value) { return 64 - std::countl_zero(static_cast<uint64_t>(value)); }

}  // namespace

void share_rows(int workers, int64_t rows, const int64_t* row_ptr, Callback<void, int64_t, int64_t> body) {
  if (workers == 1) return body(0, rows);
  const auto entries_before = [row_ptr](int64_t row) { return row_ptr[row]; };
  parallel_for(workers, workers, [&](int64_t first, int64_t last, int) {
    body(first_row_of(first, workers, rows, entries_before),
         first_row_of(last, workers, rows, entries_before));
  });
}

RowTargets::RowTargets(const Call& call, int64_t row_count, int64_t nanoseconds)
    : rows(row_count), capacity(call.out(1).numel), workers(row_count > 1 ? workers_for(nanoseconds) : 1) {
  for (size_t i = 1; i < call.results.size(); ++i) element_bytes[i] = size_of(call.out(i).dtype);
}

void build_rows(const RowTargets& targets, const Buffers& buffers, int64_t* row_ptr,
                Callback<int64_t, int64_t> work_before, Callback<void, Share> fill) {
  row_ptr[0] = 0;
  const int workers = targets.workers;
  if (workers == 1) return fill({0, targets.rows, 0, targets.capacity, 0});

  const std::span shares(static_cast<Share*>(buffers.scratch), static_cast<size_t>(workers));
  const auto fill_all = [&] {
    parallel_for(workers, workers, [&](int64_t first, int64_t last, int) {
      for (int64_t i = first; i < last; ++i) fill(shares[static_cast<size_t>(i)]);
    });
  };
  const auto entries_of = [&](const Share& share) {
    return share.begin == share.end ? 0 : row_ptr[share.end] - share.next;
  };
  const bool has_room = targets.work_bounds_entries && work_before(targets.rows) <= targets.capacity;
  for (int i = 0; i < workers; ++i) {
    const int64_t begin = first_row_of(i, workers, targets.rows, work_before);
    const int64_t end = first_row_of(i + 1, workers, targets.rows, work_before);
    shares[static_cast<size_t>(i)] = {begin, end, has_room ? work_before(begin) : 0,
                                      has_room ? work_before(end) : 0, i};
  }
  fill_all();
  if (!has_room && targets.capacity > 0) {  // That pass only counted.
    int64_t next = 0;
    for (Share& share : shares) {
      share.limit = next + entries_of(share);
      share.next = std::exchange(next, share.limit);
    }
    return fill_all();
  }

  int64_t next = 0;
  for (const Share& share : shares) {  // Closes the gaps between the shares.
    const int64_t entries = entries_of(share);
    if (share.next != next) {
      for (int64_t row = share.begin; row < share.end; ++row) row_ptr[row + 1] += next - share.next;
      for (size_t i = 1; has_room && i < max_results && targets.element_bytes[i] > 0; ++i) {
        const int64_t bytes = targets.element_bytes[i];
        std::byte* array = buffers.out<std::byte>(i);
        std::copy_n(array + share.next * bytes, entries * bytes, array + next * bytes);
      }
    }
    next += entries;
  }
}

int64_t sort_scratch(int64_t count) { return count + (int64_t{1} << max_digit_bits); }

// A radix sort, with digits no wider than `count` can pay for.
void sort_by_key(int64_t* order, int64_t count, const int64_t* keys, int64_t size, int64_t* scratch) {
  if (count < 2 || size < 2) return;
  const int key_bits = bits_of(size - 1);
  const int widest = std::clamp(bits_of(count), 4, max_digit_bits);
  const int passes = (key_bits + widest - 1) / widest;
  const int digit_bits = (key_bits + passes - 1) / passes;
  const int64_t mask = (int64_t{1} << digit_bits) - 1;
  int64_t* const starts = scratch + count;
  int64_t* from = order;
  int64_t* to = scratch;
  for (int shift = 0; shift < key_bits; shift += digit_bits) {
    std::fill_n(starts, mask + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++starts[(keys[i] >> shift) & mask];
    for (int64_t digit = 0, next = 0; digit <= mask; ++digit) {
      const int64_t ties = std::exchange(starts[digit], next);
      next += ties;
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = from[i];
      to[starts[(keys[position] >> shift) & mask]++] = position;
    }
    std::swap(from, to);
  }
  if (from != order) std::copy_n(from, count, order);
}

}  // namespace spool::detail::sparse
