// Looking things up in a sparse pattern.
#pragma once
#include "targets/cuda/kernels/elements.cuh"

namespace spool::detail::gpu {

/// The first i in [first, end) for which `is_before(i)` is false, given that it is true up to there alone.
template <class IsBefore>
SPOOL_DEVICE int64_t first_not(int64_t first, int64_t end, const IsBefore& is_before) {
  while (first < end) {
    const int64_t middle = first + (end - first) / 2;
    if (is_before(middle)) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

/// The rows of a CSR pattern, or bags of ids. The indices of a sliced tensor are one row.
struct Rows {
  Rows(const Job& job, size_t extent_input, size_t indices_input)
      : extent(job.in<int64_t>(extent_input)),
        indices(job, indices_input),
        is_sliced(job.call.has(extent_input) && job.call.in(extent_input).rank() == 0),
        count(is_sliced || !job.call.has(extent_input) ? 1 : job.call.in(extent_input).numel - 1),
        capacity(job.call.in(indices_input).numel) {}

  SPOOL_DEVICE int64_t start(int64_t row) const { return !is_sliced ? extent[row] : row > 0 ? *extent : 0; }
  /// Outside these entries, the indices are whatever the memory held.
  SPOOL_DEVICE bool holds(int64_t entry) const {
    return extent == nullptr || (entry >= start(0) && entry < start(count));
  }
  SPOOL_DEVICE int64_t row_of(int64_t entry) const {
    return first_not(0, count, [&](int64_t row) { return start(row + 1) <= entry; });
  }
  /// Where the index is in the row, or would be.
  SPOOL_DEVICE int64_t place_for(int64_t row, int64_t index) const {
    return first_not(start(row), start(row + 1), [&](int64_t entry) { return indices[entry] < index; });
  }
  /// The entry, or -1.
  SPOOL_DEVICE int64_t find(int64_t row, int64_t index) const {
    const int64_t entry = place_for(row, index);
    return entry < start(row + 1) && indices[entry] == index ? entry : -1;
  }

  const int64_t* extent;  ///< Null for a plain list of ids, of which only holds() may be asked.
  Indices indices;
  bool is_sliced;
  int64_t count;
  int64_t capacity;
};

}  // namespace spool::detail::gpu
