// Totals over lines of any length, and the checks that are built on them. The order of the additions follows
// from the shape alone, so every run gives the same bits.
#pragma once
#include "targets/cuda/kernels/elements.cuh"

namespace spool::detail::gpu {

// A total starts as its default value, and `add` gives the same whichever of the two comes first.

struct Sum {
  SPOOL_DEVICE void add(const Sum& other) { value += other.value; }
  double value = 0;
};

struct TwoSums {
  SPOOL_DEVICE void add(const TwoSums& other) {
    first += other.first;
    second += other.second;
  }
  double first = 0;
  double second = 0;
};

/// Of elements in any dtype. Integers wrap around.
struct AnySum {
  SPOOL_DEVICE static AnySum of(const Elements& x, int64_t i) {
    return is_floating(x.dtype) ? AnySum{x.get<double>(i), 0}
                                : AnySum{0, static_cast<uint64_t>(x.get<int64_t>(i))};
  }
  SPOOL_DEVICE void add(const AnySum& other) {
    real += other.real;
    whole += other.whole;
  }
  SPOOL_DEVICE void store(const Elements& to, int64_t i) const {
    is_floating(to.dtype) ? to.set(i, real) : to.set(i, static_cast<int64_t>(whole));
  }
  double real = 0;
  uint64_t whole = 0;
};

/// The first place with the highest key.
struct Best {
  static constexpr int64_t nowhere = INT64_MAX;
  SPOOL_DEVICE void add(const Best& other) {
    if (other.key > key || (other.key == key && other.place < place)) *this = other;
  }
  uint64_t key = 0;
  int64_t place = nowhere;
};

/// One pass of fold_lines(). A long line is cut into chunks, whose totals a second pass adds up.
template <class Total, class PartAt, class Finish>
struct FoldPass {
  SPOOL_DEVICE void operator()(const Team& team, int64_t task) const {
    const int64_t line = chunks == 1 ? task : task % lines;
    const int64_t first = chunks == 1 ? 0 : task / lines * chunk;
    const int64_t count = std::min(chunk, size - first);
    const Total total = earlier != nullptr
                            ? team.fold(count, [&](int64_t i) { return earlier[i * lines + line]; })
                            : team.fold(count, [&](int64_t i) { return part_at(line, first + i); });
    if (team.lane != 0) return;
    if (chunks == 1) {
      finish(line, total);
    } else {
      later[task] = total;
    }
  }
  PartAt part_at;
  Finish finish;
  int64_t lines, size, chunk, chunks;
  const Total* earlier;
  Total* later;
};

/// Calls `finish(line, total)` with the total of `part_at(line, i)` over each i below `size`.
template <class Total, class PartAt, class Finish>
void fold_lines(Job& job, int64_t lines, int64_t size, int width, const PartAt& part_at,
                const Finish& finish) {
  using Pass = FoldPass<Total, PartAt, Finish>;
  width = std::min(width, warp_lanes);  // The chunks bring in the other warps.
  const int64_t most_chunks = parts_of(threads_to_fill_gpu, std::max<int64_t>(lines, 1) * width);
  const int64_t chunk = std::max(int64_t{32} * width, parts_of(size, most_chunks));
  const int64_t chunks = parts_of(size, chunk);
  if (chunks <= 1)
    return for_each_team(job, lines, width, Pass{part_at, finish, lines, size, size, 1, nullptr, nullptr});
  Total* parts = job.scratch<Total>(lines * chunks);
  for_each_team(job, lines * chunks, width,
                Pass{part_at, finish, lines, size, chunk, chunks, nullptr, parts});
  for_each_team(job, lines, team_width(lines, chunks, false),
                Pass{part_at, finish, lines, chunks, chunks, 1, parts, nullptr});
}

/// The same for one line.
template <class Total, class PartAt, class Finish>
void fold_all(Job& job, int64_t size, const PartAt& part_at, const Finish& finish) {
  fold_lines<Total>(job, 1, size, team_width(1, size), part_at, finish);
}

/// Reports the first `fault_at(i)` that is one, as the CPU would.
template <class FaultAt>
void check_each(Job& job, int64_t count, const FaultAt& fault_at) {
  Status* status = job.status;
  const char* op_name = job.call.name();
  fold_all<Best>(
      job, count,
      [=] SPOOL_DEVICE(int64_t /*line*/, int64_t i) {
        return fault_at(i).rule != nullptr ? Best{1, i} : Best{};
      },
      [=] SPOOL_DEVICE(int64_t /*line*/, const Best& first) {
        if (first.place == Best::nowhere) return;
        status->fault = fault_at(first.place);
        if (status->fault.who == nullptr) status->fault.who = op_name;
        status->verdict = failed;
      });
}

}  // namespace spool::detail::gpu
