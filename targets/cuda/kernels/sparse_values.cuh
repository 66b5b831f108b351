// The ops that move a sparse tensor's values, and its products with a dense table.
#pragma once
#include "targets/cuda/kernels/patterns.cuh"

namespace spool::detail::gpu {
namespace {

/// The positions of take_entries_op and add_entries_op, which are -1 beyond the extent.
struct Positions {
  explicit Positions(const Job& job)
      : given(job.in<int64_t>(1)),
        count(job.call.has(2) ? job.in<int64_t>(2) + job.call.in(2).numel - 1 : nullptr),
        width(job.call.in(0).shape.erased(0).numel()) {}
  SPOOL_DEVICE int64_t operator()(int64_t entry) const {
    return count == nullptr || entry < *count ? given[entry] : -1;
  }
  const int64_t* given;
  const int64_t* count;
  int64_t width;
};

void run_take_entries(Job& job) {
  const Positions positions(job);
  const Elements from = input_of(job, 0), to = result_of(job);
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t position = positions(i / positions.width);
    to.set_bits(i, position < 0 ? 0 : from.bits(position * positions.width + i % positions.width));
  });
}

void run_add_entries(Job& job) {
  const Positions positions(job);
  fill_with(job, result_of(job), job.call.out().numel);
  const Groups groups = group_by(job, job.call.in(1).numel, positions);
  for_each(job, groups.count * positions.width,
           GroupedWrites{groups, input_of(job, 0), result_of(job), positions.width});
}

/// From a value of the pattern in inputs 1 and 2 to its element of the dense input 0, or to -1 beyond the
/// extent.
struct DensePlaces {
  static DensePlaces of(const Job& job) {
    const auto& form = job.call.attrs.as<sparse::Form>();
    const Shape strides = broadcast_strides(job.call.in(0), form.shape);
    const Rows rows(job, 1, 2);
    if (form.is_csr()) return {rows, Walk({}, {}), 1, strides[0], strides[1]};
    const Shape slice = form.shape.erased(form.dim);
    return {rows, Walk(slice, {strides.erased(form.dim)}), slice.numel(), 0, strides[form.dim]};
  }
  SPOOL_DEVICE int64_t operator()(int64_t value) const {
    const int64_t entry = value / width;
    if (!rows.holds(entry)) return -1;
    return rows.row_of(entry) * row_stride + rows.indices[entry] * index_stride +
           within_slice(value % width).of[0];
  }
  Rows rows;
  Walk within_slice;
  int64_t width, row_stride, index_stride;
};

void run_sample(Job& job) {
  const DensePlaces places = DensePlaces::of(job);
  const Elements dense = input_of(job, 0), out = result_of(job);
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t element = places(i);
    out.set_bits(i, element < 0 ? 0 : dense.bits(element));
  });
}

void run_scatter(Job& job) {
  const DensePlaces places = DensePlaces::of(job);
  const Elements values = input_of(job, 3), dense = result_of(job);
  const int64_t count = places.rows.capacity * places.width;
  if (job.call.in(0).shape !=
      job.call.attrs.as<sparse::Form>().shape) {  // Several values meet at an element.
    const Groups groups = group_by(job, count, places);
    return for_each(job, count, GroupedWrites{groups, values, dense});
  }
  for_each(job, count, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t element = places(i);
    if (element < 0) return;
    AnySum sum = AnySum::of(dense, element);
    sum.add(AnySum::of(values, i));
    sum.store(dense, element);
  });
}

void run_total(Job& job) {
  const Elements values = input_of(job, 0), out = result_of(job);
  const int64_t* count = job.in<int64_t>(1) + job.call.in(1).numel - 1;
  const int64_t width = job.call.in(0).shape.erased(0).numel();
  const bool squares = job.call.attrs.as<int64_t>() != 0;
  fold_all<Sum>(
      job, job.call.in(0).numel,
      [=] SPOOL_DEVICE(int64_t /*line*/, int64_t i) {
        const double value = i < *count * width ? values.get<double>(i) : 0;
        return Sum{squares ? value * value : value};
      },
      [=] SPOOL_DEVICE(int64_t /*line*/, const Sum& sum) { out.set(0, sum.value); });
}

/// A vector, or a matrix in any strides, as the slices along one dim.
struct Table {
  Table(const Job& job, size_t input, int64_t dim) : data(job.in<float>(input)) {
    const Operand& table = job.call.in(input);
    slice_stride = table.strides[dim];
    if (table.rank() == 1) return;
    width = table.shape[1 - dim];
    element_stride = table.strides[1 - dim];
  }
  SPOOL_DEVICE float at(int64_t slice, int64_t i) const {
    return data[slice * slice_stride + i * element_stride];
  }
  const float* data;
  int64_t slice_stride = 0, width = 1, element_stride = 1;
};

// The next three are also behind embedding_bag, whose padding is the index `skipped`. Weights may be null.

void sum_slices(Job& job, const Rows& rows, const float* weights, const Table& table, int64_t skipped) {
  float* out = job.out<float>();
  job.multiply_adds = rows.capacity * table.width;
  for_each(job, rows.count * table.width, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t row = i / table.width, column = i % table.width;
    float total = 0;
    for (int64_t entry = rows.start(row), end = rows.start(row + 1); entry < end; ++entry) {
      const int64_t slice = rows.indices[entry];
      if (slice != skipped) total += (weights != nullptr ? weights[entry] : 1) * table.at(slice, column);
    }
    out[i] = total;
  });
}

void dot_slices(Job& job, const Rows& rows, const float* factors, const Table& table, int64_t skipped) {
  float* out = job.out<float>();
  job.multiply_adds = rows.capacity * table.width;
  for_each_team(job, rows.capacity, team_width(rows.capacity, table.width),
                [=] SPOOL_DEVICE(const Team& team, int64_t entry) {
                  Sum dot;
                  if (rows.holds(entry) && rows.indices[entry] != skipped) {
                    const float* factor = factors + rows.row_of(entry) * table.width;
                    dot = team.fold(table.width, [&](int64_t i) {
                      return Sum{factor[i] * table.at(rows.indices[entry], i)};
                    });
                  }
                  if (team.lane == 0) out[entry] = static_cast<float>(dot.value);
                });
}

/// Adds up, for each group of entries, `weights[entry] * factors[its row]`.
struct SpreadRows {
  SPOOL_DEVICE void operator()(int64_t task) const {
    const int64_t start = task / width, column = task % width;
    if (!groups.starts_at(start)) return;
    float total = 0;
    for (int64_t i = start, end = groups.end_of(start); i < end; ++i) {
      const int64_t entry = groups.place(i);
      const int64_t row = rows.extent != nullptr ? rows.row_of(entry) : entry;
      total += (weights != nullptr ? weights[entry] : 1) * factors[row * width + column];
    }
    out[(slots != nullptr ? slots[start] : groups.key(start)) * width + column] = total;
  }
  Groups groups;
  Rows rows;
  const float *weights, *factors;
  int64_t width;
  float* out;
  const int64_t* slots = nullptr;  ///< Where in `out` each group goes, if not to its key.
};

void run_weighted_sums(Job& job) {
  sum_slices(job, Rows(job, 1, 2), job.in<float>(3), Table(job, 0, job.call.attrs.as<int64_t>()), -1);
}

void run_sampled_dots(Job& job) {
  dot_slices(job, Rows(job, 1, 2), job.in<float>(3), Table(job, 0, job.call.attrs.as<int64_t>()), -1);
}

void run_spread_rows(Job& job) {
  const auto& attrs = job.call.attrs.as<sparse::SpreadAttrs>();
  const float* factors = job.in<float>(0);
  const Rows rows(job, 1, 2);
  const int64_t width = attrs.table.values_shape(1).numel();
  int64_t *count = job.out<int64_t>(0), *indices = job.out<int64_t>(1);
  const Groups groups = group_entries(job, rows, attrs.skipped);
  const Compaction distinct = number_groups(job, groups);
  job.multiply_adds = rows.capacity * width;
  for_each(job, groups.count + 1, [=] SPOOL_DEVICE(int64_t i) {
    if (i == groups.count) {
      *count = distinct.kept_before[i];
    } else if (distinct.keeps(i)) {
      indices[distinct.kept_before[i]] = groups.key(i);
    }
  });
  for_each(
      job, groups.count * width,
      SpreadRows{groups, rows, job.in<float>(3), factors, width, job.out<float>(2), distinct.kept_before});
}

constexpr KernelRow sparse_value_kernels[] = {{&sparse::take_entries_op, run_take_entries},
                                              {&sparse::add_entries_op, run_add_entries},
                                              {&sparse::sample_op, run_sample},
                                              {&sparse::scatter_op, run_scatter},
                                              {&sparse::total_op, run_total},
                                              {&sparse::weighted_sums_op, run_weighted_sums},
                                              {&sparse::sampled_dots_op, run_sampled_dots},
                                              {&sparse::spread_rows_op, run_spread_rows}};

}  // namespace
}  // namespace spool::detail::gpu
