// The check on indices, gather, spread, scatter_reduce, nonzero and argsort, in any dtype.
#pragma once

#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/reduce.hpp"
#include "targets/cuda/kernels/arrange.cuh"

namespace spool::detail::gpu {
namespace {

void run_check_range(Job& job) {
  const auto range = job.call.attrs.as<RangeAttrs>();
  const Indices values(job, 0);
  check_each(job, job.call.in(0).numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t value = values[i];
    const bool fits =
        (value >= 0 && value <= range.size - range.run) || (range.has_ignored != 0 && value == range.ignored);
    return Fault{range.who, fits ? nullptr : range.rule, value, range.size};
  });
}

void run_gather(Job& job) {
  const auto attrs = job.call.attrs.as<GatherAttrs>();
  const Operand& source = job.call.in(0);
  const Shape shape = source.shape.replaced(attrs.dim, job.call.in(1).numel);
  Shape along_index = shape;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) along_index[dim] = dim == attrs.dim ? 1 : 0;
  const Walk walk(shape, {source.strides.replaced(attrs.dim, 0), along_index});
  const int64_t slot_stride = source.strides[attrs.dim];
  const Elements x = input_of(job, 0), out = result_of(job);
  const Indices indices(job, 1);
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const Walk::Offsets at = walk(i);
    const int64_t index = indices[at.of[1]];
    out.set_bits(i, index == attrs.skipped ? 0 : x.bits(at.of[0] + index * slot_stride));
  });
}

void run_spread(Job& job) {
  const auto& attrs = job.call.attrs.as<SpreadAttrs>();
  const AroundDim around(job.call.in(0).shape, attrs.dim);
  const Indices to(job, 2);
  const int64_t run = attrs.run, skipped = attrs.skipped, count = job.call.in(2).numel;
  const Groups groups = group_by(job, count * run, [=] SPOOL_DEVICE(int64_t i) {
    return to[i / run] == skipped ? Groups::left_out : to[i / run] + i % run;
  });
  for_each(job, around.outer * groups.count * around.inner,
           GroupedWrites{groups, input_of(job, 1), result_of(job), around.inner, attrs.accumulate != 0,
                         job.call.has(3) ? job.call.in(1).shape[attrs.dim] : count, around.size,
                         Indices(job, 3), run});
}

void run_scatter_reduce(Job& job) {
  const auto& attrs = job.call.attrs.as<ScatterReduceAttrs>();
  const auto reduce = static_cast<Reduce>(attrs.reduce);
  const AroundDim around(job.call.in(0).shape, attrs.dim);
  const int64_t size = around.size, inner = around.inner, count = job.call.in(2).numel;
  const Indices to(job, 2);
  const Groups groups = group_by(job, count, [=] SPOOL_DEVICE(int64_t i) { return to[i]; });
  const Elements x = input_of(job, 0), source = input_of(job, 1), out = result_of(job);
  // One thread reduces all that goes to an element, in order.
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t at) {
    const int64_t slot = at / inner % size, first = at / inner / size * count;
    out.set_bits(at, x.bits(at));
    for (int64_t i = groups.count_below(slot); i < count && groups.key(i) == slot; ++i) {
      const int64_t from = (first + groups.place(i)) * inner + at % inner;
      if (out.dtype == DType::i64) {
        const int64_t a = out.get<int64_t>(at), b = source.get<int64_t>(from);
        out.set(at, reduce == Reduce::amax   ? formulas::maximum_i64(a, b)
                    : reduce == Reduce::amin ? formulas::minimum_i64(a, b)
                                             : formulas::mul_i64(a, b));
      } else {
        const double a = out.get<double>(at), b = source.get<double>(from);
        out.set(at, reduce == Reduce::amax   ? formulas::maximum_f64(a, b)
                    : reduce == Reduce::amin ? formulas::minimum_f64(a, b)
                                             : a * b);
      }
    }
  });
}

constexpr int64_t flags_per_word = 64;
constexpr int64_t words_per_block = nonzero_block / flags_per_word;

SPOOL_DEVICE int64_t count_flags(const int64_t* words, int64_t first, int64_t end) {
  int64_t count = 0;
  for (int64_t word = first; word < end; ++word) count += bits::popcount(static_cast<uint64_t>(words[word]));
  return count;
}

void run_flag_nonzero(Job& job) {
  const Elements x = input_of(job, 0);
  const int64_t count = job.call.in(0).numel, word_count = job.call.out(0).numel,
                blocks = job.call.out(1).numel;
  int64_t *words = job.out<int64_t>(0), *found_before = job.out<int64_t>(1), *found = job.out<int64_t>(2);
  auto* counts = job.scratch<int64_t>(blocks + 1);
  for_each(job, word_count, [=] SPOOL_DEVICE(int64_t word) {
    uint64_t flags = 0;
    for (int64_t bit = 0, i = word * flags_per_word; bit < flags_per_word && i < count; ++bit, ++i)
      flags |= uint64_t{x.is_nonzero(i)} << bit;
    words[word] = static_cast<int64_t>(flags);
  });
  for_each(job, blocks, [=] SPOOL_DEVICE(int64_t block) {
    counts[block] =
        count_flags(words, block * words_per_block, std::min((block + 1) * words_per_block, word_count));
  });
  sum_earlier(job, counts, blocks);
  for_each(job, blocks + 1, [=] SPOOL_DEVICE(int64_t block) {
    *(block < blocks ? found_before + block : found) = counts[block];
  });
}

void run_coordinates(Job& job) {
  const auto& attrs = job.call.attrs.as<CoordinatesAttrs>();
  const int64_t *words = job.in<int64_t>(0), *found_before = job.in<int64_t>(1);
  int64_t* out = job.out<int64_t>();
  const int64_t size = attrs.size, rank = attrs.shape.rank();
  std::array<int64_t, Shape::max_rank> sizes{};
  std::copy(attrs.shape.begin(), attrs.shape.end(), sizes.begin());
  fill_with(job, result_of(job), size * rank, static_cast<uint64_t>(attrs.fill));
  for_each(job, job.call.in(0).numel, [=] SPOOL_DEVICE(int64_t word) {
    auto flags = static_cast<uint64_t>(words[word]);
    if (flags == 0) return;
    int64_t row =
        found_before[word / words_per_block] + count_flags(words, word - word % words_per_block, word);
    for (; flags != 0 && row < size; flags &= flags - 1, ++row) {
      int64_t rest = word * flags_per_word + bits::countr_zero(flags);
      for (int64_t dim = rank - 1; dim >= 0; --dim) {
        out[row * rank + dim] = rest % sizes[static_cast<size_t>(dim)];
        rest /= sizes[static_cast<size_t>(dim)];
      }
    }
  });
}

void run_argsort(Job& job) {
  const auto attrs = job.call.attrs.as<ArgsortAttrs>();
  const Lines lines(job.call.in(0).shape, attrs.dim), fronts(job.call.out().shape, attrs.dim);
  const Elements x = input_of(job, 0);
  int64_t* out = job.out<int64_t>();
  const int64_t count = job.call.in(0).numel;
  auto* entries = job.scratch<Keyed>(count);
  for_each(job, count, [=] SPOOL_DEVICE(int64_t i) {
    const uint64_t key = x.order(lines.at(i / lines.size, i % lines.size));
    entries[i] = {attrs.descending != 0 ? ~key : key, i % lines.size};
  });
  const Keyed* sorted = sort_segments(job, entries, count, lines.size);
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t line = i / fronts.size, rank = i % fronts.size;
    out[fronts.at(line, rank)] = sorted[line * lines.size + rank].place;
  });
}

constexpr KernelRow indexing_kernels[] = {
    {&check_range_op, run_check_range},      {&gather_op, run_gather},           {&spread_op, run_spread},
    {&flag_nonzero_op, run_flag_nonzero},    {&coordinates_op, run_coordinates}, {&argsort_op, run_argsort},
    {&scatter_reduce_op, run_scatter_reduce}};

}  // namespace
}  // namespace spool::detail::gpu
