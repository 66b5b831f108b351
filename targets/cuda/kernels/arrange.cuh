// Scans and sorts made of plain launches. Thrust's own wait for the device, which no graph can capture.
#pragma once
#include "targets/cuda/kernels/fold.cuh"
#include "targets/cuda/kernels/rows.cuh"

namespace spool::detail::gpu {
namespace {

/// Replaces each of `count` numbers by the sum of those before it, and puts the sum of all behind them.
void sum_earlier(Job& job, int64_t* numbers, int64_t count) {
  constexpr int64_t chunk = 32;
  const int64_t chunks = count / chunk + 1;
  int64_t* starts = nullptr;
  if (chunks > 1) {
    starts = job.scratch<int64_t>(chunks);
    for_each(job, chunks - 1, [=] SPOOL_DEVICE(int64_t part) {
      int64_t total = 0;
      for (int64_t i = 0; i < chunk; ++i) total += numbers[part * chunk + i];
      starts[part] = total;
    });
    sum_earlier(job, starts, chunks - 1);
  }
  for_each(job, chunks, [=] SPOOL_DEVICE(int64_t part) {
    int64_t total = starts != nullptr ? starts[part] : 0;
    for (int64_t i = part * chunk; i < (part + 1) * chunk && i <= count; ++i) {
      const int64_t own = i < count ? numbers[i] : 0;
      numbers[i] = total;
      total += own;
    }
  });
}

/// Where the elements go that a compaction keeps.
struct Compaction {
  SPOOL_DEVICE bool keeps(int64_t i) const { return kept_before[i + 1] != kept_before[i]; }
  const int64_t* kept_before;  ///< For each element, and for the end.
};

template <class Keeps>
Compaction compact_by(Job& job, int64_t count, const Keeps& keeps) {
  auto* counts = job.scratch<int64_t>(count + 1);
  for_each(job, count, [=] SPOOL_DEVICE(int64_t i) { counts[i] = keeps(i) ? 1 : 0; });
  sum_earlier(job, counts, count);
  return {counts};
}

struct Keyed {
  SPOOL_DEVICE bool operator<(const Keyed& other) const {
    return key != other.key ? key < other.key : place < other.place;
  }
  uint64_t key;
  int64_t place;
};

/// A merge sort of each `segment` entries, in which every entry counts its own way to its new place.
const Keyed* sort_segments(Job& job, Keyed* entries, int64_t count, int64_t segment) {
  constexpr int64_t first_run = 64;
  auto* other = job.scratch<Keyed>(count);
  for (int64_t run = first_run; run == first_run || run / 2 < segment; run *= 2) {
    const Keyed* from = entries;
    Keyed* to = other;
    for_each(job, count, [=] SPOOL_DEVICE(int64_t i) {
      const int64_t first = i - i % segment % run;
      const int64_t end = std::min(first + run, i - i % segment + segment);
      const int64_t middle = std::min(first + run / 2, end);
      const Keyed own = from[i];
      const auto is_before = [&](int64_t j) { return from[j] < own; };
      int64_t place = first;
      if (run == first_run) {
        for (int64_t j = first; j < end; ++j) place += is_before(j) ? 1 : 0;
      } else {
        place = i - middle +
                (i < middle ? first_not(middle, end, is_before) : first_not(first, middle, is_before));
      }
      to[place] = own;
    });
    std::swap(entries, other);
  }
  return entries;
}

/// Places by ascending key. Those of one key form a group, and keep their order.
struct Groups {
  static constexpr int64_t left_out = -1;  ///< This key sorts last, and forms no group.

  SPOOL_DEVICE int64_t key(int64_t i) const { return static_cast<int64_t>(sorted[i].key); }
  SPOOL_DEVICE int64_t place(int64_t i) const { return sorted[i].place; }
  SPOOL_DEVICE bool starts_at(int64_t i) const {
    return key(i) != left_out && (i == 0 || key(i - 1) != key(i));
  }
  SPOOL_DEVICE int64_t count_below(int64_t limit) const {
    return first_not(0, count, [&](int64_t i) { return sorted[i].key < static_cast<uint64_t>(limit); });
  }
  SPOOL_DEVICE int64_t end_of(int64_t start) const {
    int64_t end = start + 1;
    while (end < count && key(end) == key(start)) ++end;
    return end;
  }

  const Keyed* sorted;
  int64_t count;
};

template <class KeyAt>
Groups group_by(Job& job, int64_t count, const KeyAt& key_at) {
  auto* entries = job.scratch<Keyed>(count);
  for_each(job, count, [=] SPOOL_DEVICE(int64_t i) { entries[i] = {static_cast<uint64_t>(key_at(i)), i}; });
  return {sort_segments(job, entries, count, count), count};
}

/// Numbers the groups, by where they start.
Compaction number_groups(Job& job, const Groups& groups) {
  return compact_by(job, groups.count, [=] SPOOL_DEVICE(int64_t i) { return groups.starts_at(i); });
}

/// Writes slices of `from` into `to`, both [outer, their size, inner]. A group's key is the slice of `to`.
struct GroupedWrites {
  // One thread makes all the writes to an element, in order, so repeated indices give the same bits each
  // time.
  SPOOL_DEVICE void operator()(int64_t task) const {
    const int64_t column = task % inner, start = task / inner % groups.count,
                  slab = task / inner / groups.count;
    if (!groups.starts_at(start)) return;
    const auto source = [&](int64_t i) {
      const int64_t place = groups.place(i);
      return (slab * from_size + (sources.data != nullptr ? sources[place / run] + place % run : place)) *
                 inner +
             column;
    };
    const int64_t target = (slab * to_size + groups.key(start)) * inner + column;
    const int64_t end = groups.end_of(start);
    if (!accumulates) return to.set_bits(target, from.bits(source(end - 1)));
    AnySum total = AnySum::of(to, target);
    for (int64_t i = start; i < end; ++i) total.add(AnySum::of(from, source(i)));
    total.store(to, target);
  }

  Groups groups;
  Elements from, to;
  int64_t inner = 1;
  bool accumulates = true;
  int64_t from_size = 0, to_size = 0;  ///< They matter only if there is more than one slab.
  Indices sources = {};  ///< Where each run of places starts in `from`, if not at its own place.
  int64_t run = 1;
};

}  // namespace
}  // namespace spool::detail::gpu
