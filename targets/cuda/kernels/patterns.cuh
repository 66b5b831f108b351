// The ops that check or make a sparse pattern. Each flags or sorts its candidates, and a scan then tells
// every entry its place. ops/internal/sparse/kernel_ops.hpp lists their operands.
#pragma once
#include "ops/internal/sparse/kernel_ops.hpp"
#include "targets/cuda/kernels/arrange.cuh"

namespace spool::detail::gpu {
namespace {

void run_check_csr(Job& job) {
  const Rows rows(job, 0, 1);
  const int64_t size = job.call.attrs.as<sparse::Form>().shape[1];
  const sparse::CsrRules rules;
  check_each(job, rows.count + 2, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t* starts = rows.extent;
    if (i == 0) return Fault{nullptr, starts[0] != 0 ? rules.starts_at_zero : nullptr, starts[0]};
    if (i <= rows.count)
      return Fault{nullptr, starts[i] < starts[i - 1] ? rules.rows_ascend : nullptr, starts[i],
                   starts[i - 1]};
    return Fault{nullptr, starts[i - 1] != rows.capacity ? rules.ends_at_count : nullptr, starts[i - 1],
                 rows.capacity};
  });
  check_each(job, rows.capacity, [=] SPOOL_DEVICE(int64_t entry) {
    const int64_t column = rows.indices[entry];
    if (column < 0 || column >= size) return Fault{nullptr, rules.column_in_range, column, size};
    const int64_t previous = entry > rows.start(rows.row_of(entry)) ? rows.indices[entry - 1] : -1;
    return Fault{nullptr, column <= previous ? rules.columns_ascend : nullptr, column, previous};
  });
}

void run_sort_coordinates(Job& job) {
  const Shape& shape = job.call.attrs.as<sparse::Form>().shape;
  const int64_t width = shape[1];
  const int64_t *rows = job.in<int64_t>(0), *columns = job.in<int64_t>(1);
  int64_t *row_ptr = job.out<int64_t>(0), *out_columns = job.out<int64_t>(1),
          *positions = job.out<int64_t>(2);
  const Groups groups = group_by(job, job.call.in(0).numel,
                                 [=] SPOOL_DEVICE(int64_t i) { return rows[i] * width + columns[i]; });
  const Compaction distinct = number_groups(job, groups);
  const int64_t height = shape[0];
  for_each(job, std::max(groups.count, height + 1), [=] SPOOL_DEVICE(int64_t i) {
    if (i <= height) row_ptr[i] = distinct.kept_before[groups.count_below(i * width)];
    if (i >= groups.count) return;
    const int64_t entry = positions[groups.place(i)] = distinct.kept_before[i + 1] - 1;
    if (distinct.keeps(i)) out_columns[entry] = groups.key(i) % width;
  });
}

void run_pack(Job& job) {
  const Elements x = input_of(job, 0), values = result_of(job, 2);
  const int64_t height = job.call.in(0).shape[0], width = job.call.in(0).shape[1],
                capacity = job.call.out(1).numel;
  int64_t *row_ptr = job.out<int64_t>(0), *columns = job.out<int64_t>(1);
  const Compaction kept =
      compact_by(job, height * width, [=] SPOOL_DEVICE(int64_t i) { return x.is_nonzero(i); });
  for_each(job, std::max(height * width, height + 1), [=] SPOOL_DEVICE(int64_t i) {
    if (i <= height) row_ptr[i] = kept.kept_before[i * width];
    if (i >= height * width || !kept.keeps(i) || kept.kept_before[i] >= capacity) return;
    columns[kept.kept_before[i]] = i % width;
    values.set_bits(kept.kept_before[i], x.bits(i));
  });
}

/// The entries that mean something, by their index.
Groups group_entries(Job& job, const Rows& rows, int64_t skipped = Groups::left_out) {
  return group_by(job, rows.capacity, [=] SPOOL_DEVICE(int64_t entry) {
    return rows.holds(entry) && rows.indices[entry] != skipped ? rows.indices[entry] : Groups::left_out;
  });
}

void run_transpose_pattern(Job& job) {
  const Rows rows(job, 0, 1);
  const int64_t width = job.call.out(0).numel - 1;
  int64_t *row_ptr = job.out<int64_t>(0), *columns = job.out<int64_t>(1), *positions = job.out<int64_t>(2);
  const Groups groups = group_entries(job, rows);
  for_each(job, std::max(groups.count, width + 1), [=] SPOOL_DEVICE(int64_t i) {
    if (i <= width) row_ptr[i] = groups.count_below(i);
    if (i >= groups.count || groups.key(i) == Groups::left_out) return;
    positions[i] = groups.place(i);
    columns[i] = rows.row_of(groups.place(i));
  });
}

void run_pick_rows(Job& job) {
  const Rows rows(job, 0, 1);
  const int64_t* picks = job.in<int64_t>(2);
  const int64_t count = job.call.in(2).numel;
  int64_t *row_ptr = job.out<int64_t>(0), *columns = job.out<int64_t>(1), *positions = job.out<int64_t>(2);
  for_each(job, count,
           [=] SPOOL_DEVICE(int64_t i) { row_ptr[i] = rows.start(picks[i] + 1) - rows.start(picks[i]); });
  sum_earlier(job, row_ptr, count);
  for_each(job, job.call.out(1).numel, [=] SPOOL_DEVICE(int64_t entry) {
    if (entry >= row_ptr[count]) return;
    const int64_t row = first_not(0, count, [&](int64_t i) { return row_ptr[i + 1] <= entry; });
    positions[entry] = rows.start(picks[row]) + entry - row_ptr[row];
    columns[entry] = rows.indices[positions[entry]];
  });
}

/// The candidates are the entries of the first pattern, and behind them those of the second.
void run_merge(Job& job) {
  using sparse::Keep;
  const Keep keep = job.call.attrs.as<sparse::MergeAttrs>().keep;
  const Rows first(job, 0, 1), second(job, 2, 3);
  const int64_t split = first.capacity, count = split + second.capacity;
  int64_t *extent = job.out<int64_t>(0), *indices = job.out<int64_t>(1);
  int64_t *in_first = job.out<int64_t>(2), *in_second = job.out<int64_t>(3);
  const Compaction kept = compact_by(job, count, [=] SPOOL_DEVICE(int64_t i) {
    if (i < split)
      return first.holds(i) && (keep != Keep::both || second.find(first.row_of(i), first.indices[i]) >= 0);
    const int64_t j = i - split;
    return keep == Keep::either && second.holds(j) && first.find(second.row_of(j), second.indices[j]) < 0;
  });
  for_each(job, std::max(count, first.count + 1), [=] SPOOL_DEVICE(int64_t i) {
    const auto kept_before = [&](int64_t of_first, int64_t of_second) {
      return kept.kept_before[of_first] + kept.kept_before[split + of_second] - kept.kept_before[split];
    };
    if (first.is_sliced ? i == 1 : i <= first.count)
      extent[first.is_sliced ? 0 : i] = kept_before(first.start(i), second.start(i));
    if (i >= count || !kept.keeps(i)) return;
    const int64_t row = i < split ? first.row_of(i) : second.row_of(i - split);
    const int64_t index = i < split ? first.indices[i] : second.indices[i - split];
    const int64_t entry = kept_before(first.place_for(row, index), second.place_for(row, index));
    indices[entry] = index;
    in_first[entry] = i < split ? i : -1;
    in_second[entry] = second.find(row, index);
  });
}

/// One side of relu_backward, read at the entries of a pattern.
struct ReluSide {
  SPOOL_DEVICE float at(const Rows& pattern, int64_t entry) const {
    if (owns_pattern) return values[entry];
    const int64_t row = pattern.row_of(entry), column = pattern.indices[entry];
    if (is_dense) return values[row * row_stride + column * column_stride];
    const int64_t own = rows.find(row, column);
    return own >= 0 ? values[own] : 0;
  }
  const float* values;
  Rows rows;
  bool owns_pattern = false;
  bool is_dense = false;
  int64_t row_stride = 0, column_stride = 0;
};

void filter_by_relu(Job& job, const Rows& rows, const ReluSide& x, const ReluSide& dout) {
  int64_t *row_ptr = job.out<int64_t>(0), *columns = job.out<int64_t>(1);
  float* values = job.out<float>(2);
  const Compaction kept = compact_by(job, rows.capacity, [=] SPOOL_DEVICE(int64_t entry) {
    return rows.holds(entry) && formulas::relu_backward_f32(x.at(rows, entry), dout.at(rows, entry)) != 0;
  });
  for_each(job, std::max(rows.capacity, rows.count + 1), [=] SPOOL_DEVICE(int64_t i) {
    if (i <= rows.count) row_ptr[i] = kept.kept_before[rows.start(i)];
    if (i >= rows.capacity || !kept.keeps(i)) return;
    columns[kept.kept_before[i]] = rows.indices[i];
    values[kept.kept_before[i]] = dout.at(rows, i);
  });
}

void run_relu_backward_one_csr(Job& job) {
  const Rows rows(job, 1, 2);
  const Shape& strides = job.call.in(0).strides;
  const ReluSide dense{job.in<float>(0), rows, false, true, strides[0], strides[1]};
  const ReluSide stored{job.in<float>(3), rows, true};
  const bool x_is_dense = &job.call.op == &sparse::relu_backward_dense_csr_op;
  filter_by_relu(job, rows, x_is_dense ? dense : stored, x_is_dense ? stored : dense);
}

void run_relu_backward_two_csr(Job& job) {
  const Rows rows(job, 3, 4);
  filter_by_relu(job, rows, {job.in<float>(2), Rows(job, 0, 1)}, {job.in<float>(5), rows, true});
}

constexpr KernelRow pattern_kernels[] = {{&sparse::check_csr_op, run_check_csr},
                                         {&sparse::sort_coordinates_op, run_sort_coordinates},
                                         {&sparse::pack_op, run_pack},
                                         {&sparse::transpose_pattern_op, run_transpose_pattern},
                                         {&sparse::pick_rows_op, run_pick_rows},
                                         {&sparse::merge_op, run_merge},
                                         {&sparse::relu_backward_dense_csr_op, run_relu_backward_one_csr},
                                         {&sparse::relu_backward_csr_dense_op, run_relu_backward_one_csr},
                                         {&sparse::relu_backward_csr_csr_op, run_relu_backward_two_csr}};

}  // namespace
}  // namespace spool::detail::gpu
