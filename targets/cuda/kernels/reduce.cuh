// Sums, extremes and running sums, in any dtype.
#pragma once
#include "ops/internal/reduce.hpp"
#include "targets/cuda/kernels/fold.cuh"

namespace spool::detail::gpu {
namespace {

Lines reduced_lines(const Call& call) {
  return Lines(around_reduced(call.in(0).shape, call.attrs.as<ReduceAttrs>()));
}

void run_sum(Job& job) {
  const Lines lines = reduced_lines(job.call);
  const Elements x = input_of(job, 0);
  const Elements out = result_of(job);
  const double divisor = &job.call.op == &mean_op ? static_cast<double>(lines.size) : 1;
  if (x.dtype == DType::f32) {
    fold_lines<Sum>(
        job, lines.count, lines.size, lines.width(),
        [=] SPOOL_DEVICE(int64_t line, int64_t i) { return Sum{x.at<float>(lines.at(line, i))}; },
        [=] SPOOL_DEVICE(int64_t line, const Sum& sum) {
          out.at<float>(line) = static_cast<float>(sum.value / divisor);
        });
    return;
  }
  fold_lines<AnySum>(
      job, lines.count, lines.size, lines.width(),
      [=] SPOOL_DEVICE(int64_t line, int64_t i) { return AnySum::of(x, lines.at(line, i)); },
      [=] SPOOL_DEVICE(int64_t line, const AnySum& sum) {
        AnySum{sum.real / divisor, sum.whole}.store(out, line);
      });
}

void run_extreme(Job& job) {
  const Lines lines = reduced_lines(job.call);
  const Elements x = input_of(job, 0);
  const Elements out = result_of(job);
  const Op* op = &job.call.op;
  const bool largest = op == &amax_op || op == &argmax_op;
  const bool gives_place = op == &argmax_op || op == &argmin_op;
  fold_lines<Best>(
      job, lines.count, lines.size, lines.width(),
      [=] SPOOL_DEVICE(int64_t line, int64_t i) {
        const uint64_t key = x.order(lines.at(line, i));
        return Best{largest || (is_floating(x.dtype) && key == Elements::nan_order) ? key : ~key, i};
      },
      [=] SPOOL_DEVICE(int64_t line, const Best& best) {
        out.set_bits(line,
                     gives_place ? static_cast<uint64_t>(best.place) : x.bits(lines.at(line, best.place)));
      });
}

/// Each thread scans one chunk of a line, starting from the totals of the chunks before it.
void run_cumsum(Job& job) {
  const Lines lines(job.call.in(0).shape, job.call.attrs.as<CumsumAttrs>().dim);
  const bool reverse = job.call.attrs.as<CumsumAttrs>().reverse != 0;
  const Elements x = input_of(job, 0);
  const Elements out = result_of(job);
  const int64_t chunk = std::max<int64_t>(64, std::llround(std::sqrt(lines.size)));
  const int64_t tasks = lines.count * parts_of(lines.size, chunk);
  AnySum* totals = job.scratch<AnySum>(tasks);
  for (const bool writes : {false, true}) {
    for_each(job, writes ? tasks : tasks - lines.count, [=] SPOOL_DEVICE(int64_t task) {
      const int64_t line = task % lines.count;
      const int64_t first = task / lines.count * chunk;
      AnySum total;
      SPOOL_ROLLED
      for (int64_t earlier = line; writes && earlier < task; earlier += lines.count)
        total.add(totals[earlier]);
      SPOOL_ROLLED
      for (int64_t i = first; i < first + chunk && i < lines.size; ++i) {
        const int64_t at = lines.at(line, reverse ? lines.size - 1 - i : i);
        total.add(AnySum::of(x, at));
        if (writes) total.store(out, at);
      }
      if (!writes) totals[task] = total;
    });
  }
}

constexpr KernelRow reduce_kernels[] = {
    {&sum_op, run_sum},      {&mean_op, run_sum},       {&cumsum_op, run_cumsum}, {&amax_op, run_extreme},
    {&amin_op, run_extreme}, {&argmax_op, run_extreme}, {&argmin_op, run_extreme}};

}  // namespace
}  // namespace spool::detail::gpu
