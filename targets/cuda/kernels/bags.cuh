// embedding_bag. Its bags are the rows of a pattern.
#pragma once
#include "ops/internal/embedding.hpp"
#include "targets/cuda/kernels/sparse_values.cuh"

namespace spool::detail::gpu {
namespace {

void run_bag_bounds(Job& job) {
  const int64_t padding = job.call.attrs.as<BagBoundsAttrs>().padding;
  const Indices ids(job, 0), offsets(job, 1);
  const int64_t id_count = job.call.in(0).numel, offset_count = job.call.in(1).numel,
                bags = job.call.out(1).numel;
  int64_t *bounds = job.out<int64_t>(0), *divisors = job.out<int64_t>(1);
  const OffsetRules rules;
  const char* who = bag_sum_op.name;
  check_each(job, offset_count, [=] SPOOL_DEVICE(int64_t i) {
    if (i == 0) return Fault{who, offsets[0] != 0 ? rules.starts_at_zero : nullptr, offsets[0]};
    if (offsets[i] > id_count) return Fault{who, rules.within_ids, offsets[i], id_count};
    return Fault{who, offsets[i] < offsets[i - 1] ? rules.ascend : nullptr, offsets[i], offsets[i - 1]};
  });
  for_each(job, bags + 1, [=] SPOOL_DEVICE(int64_t bag) {
    const auto bound = [&](int64_t i) { return i < offset_count ? offsets[i] : bags > 0 ? id_count : 0; };
    bounds[bag] = bound(bag);
    if (bag == bags) return;
    int64_t size = 0;
    for (int64_t i = bound(bag), end = bound(bag + 1); i < end; ++i) size += ids[i] != padding ? 1 : 0;
    divisors[bag] = size > 0 ? size : 1;
  });
}

int64_t padding_of(const Job& job) { return job.call.attrs.as<BagAttrs>().padding; }

void run_bag_sum(Job& job) {
  sum_slices(job, Rows(job, 1, 0), job.in<float>(3), Table(job, 2, 0), padding_of(job));
}

void run_bag_dots(Job& job) {
  dot_slices(job, Rows(job, 1, 0), job.in<float>(3), Table(job, 2, 0), padding_of(job));
}

void run_bag_spread(Job& job) {
  const float* grads = job.in<float>(2);
  const Rows bags(job, 1, 0);
  const int64_t width = job.call.out().shape[1];
  fill_with(job, result_of(job), job.call.out().numel);
  const Groups groups = group_entries(job, bags, padding_of(job));
  for_each(job, groups.count * width,
           SpreadRows{groups, bags, job.in<float>(3), grads, width, job.out<float>()});
}

void run_bag_max(Job& job) {
  const Rows bags(job, 1, 0);
  const Table table(job, 2, 0);
  const int64_t padding = padding_of(job);
  float* out = job.out<float>(0);
  int64_t* positions = job.out<int64_t>(1);
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t bag = i / table.width, column = i % table.width;
    float best = 0;
    int64_t position = -1;
    for (int64_t entry = bags.start(bag); entry < bags.start(bag + 1) && !isnan(best); ++entry) {
      const int64_t id = bags.indices[entry];
      if (id == padding || (position >= 0 && table.at(id, column) <= best)) continue;
      best = table.at(id, column);
      position = id * table.width + column;
    }
    out[i] = best;
    positions[i] = position;
  });
}

constexpr KernelRow bag_kernels[] = {{&bag_bounds_op, run_bag_bounds},
                                     {&bag_sum_op, run_bag_sum},
                                     {&bag_dots_op, run_bag_dots},
                                     {&bag_spread_op, run_bag_spread},
                                     {&bag_max_op, run_bag_max}};

}  // namespace
}  // namespace spool::detail::gpu
