// A CSR matrix against a dense table: three ops, of which any two give the gradients of the third.
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <numeric>

#include "core/internal/dtypes.hpp"
#include "ops/internal/kernels/sizes.hpp"
#include "ops/sparse/kernels/sparse.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

/// Input 0, as `size` slices of `width` elements.
struct Table {
  explicit Table(const Call& call) {
    const Operand& table = call.in(0);
    const int64_t dim = call.attrs.as<int64_t>();
    size = table.shape[dim];
    slice_stride = table.strides[dim];
    if (table.rank() == 1) return;
    width = table.shape[1 - dim];
    element_stride = table.strides[1 - dim];
  }
  int64_t size;
  int64_t slice_stride;
  int64_t width = 1;
  int64_t element_stride = 1;
};

/// Slices that lie far apart are a cache miss each, whatever their width.
int workers_for_slices(int64_t entries, int64_t width) { return workers_for(entries * (4 + width / 8)); }

bool outgrows_cache(const Operand& table) { return table.numel * size_of(table.dtype) > kernels::l2_least; }

void check_weighted_sums(const Call& call, ResultTypes& results) {
  const Shape slice = call.in(0).shape.erased(call.attrs.as<int64_t>());
  results.add(slice.inserted(0, call.in(1).numel - 1), call.in(0).dtype);
}

template <class T>
void pack_slices(const Table& table, const T* from, T* to, int workers) {
  constexpr int64_t tile = kernels::cache_line / 4;  // Each line that is read is used up at once.
  parallel_for(workers, divide_up(table.size, tile), [&](int64_t begin, int64_t end, int) {
    for (int64_t first = begin * tile; first < end * tile; first += tile) {
      const int64_t last = std::min(first + tile, table.size);
      for (int64_t i = 0; i < table.width; ++i) {
        for (int64_t slice = first; slice < last; ++slice) {
          to[slice * table.width + i] = from[slice * table.slice_stride + i * table.element_stride];
        }
      }
    }
  });
}

void choose_weighted_sums(const Call& call, Kernel& kernel) {
  const Table table(call);
  const int64_t rows = call.in(1).numel - 1;
  const int64_t entries = call.in(2).numel;
  // Slices with gaps are read where they lie, unless each is used often enough to pay for a copy.
  const bool packs = table.width > 1 && table.element_stride != 1 && entries >= 2 * table.size;
  const bool by_element = !packs && (table.width == 1 || table.element_stride != 1);
  const int workers = workers_for_slices(entries + rows, by_element ? 8 * table.width : table.width);
  const bool prefetch = outgrows_cache(call.in(0));
  kernel.multiply_adds = entries * table.width;
  if (packs) kernel.scratch_bytes = call.in(0).numel * size_of(call.in(0).dtype);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    const auto& functions = kernels::sparse_kernels(T{});
    const auto run = by_element ? functions.weighted_sums_by_element : functions.weighted_sums;
    kernel.set([=, weighted = call.has(3)](const Buffers& b) {
      if (packs) pack_slices(table, b.in<T>(0), static_cast<T*>(b.scratch), workers);
      const kernels::WeightedSums<T> job{.out = b.out<T>(),
                                         .row_ptr = b.in<int64_t>(1),
                                         .slices = b.in<int64_t>(2),
                                         .weights = weighted ? b.in<T>(3) : nullptr,
                                         .table = packs ? static_cast<const T*>(b.scratch) : b.in<T>(0),
                                         .slice_stride = packs ? table.width : table.slice_stride,
                                         .element_stride = table.element_stride,
                                         .width = table.width,
                                         .prefetch = prefetch};
      share_rows(workers, rows, job.row_ptr, [&](int64_t begin, int64_t end) { run(job, begin, end); });
    });
  });
}

void check_sampled_dots(const Call& call, ResultTypes& results) {
  results.add(call.in(2).shape, call.in(0).dtype);
}

void choose_sampled_dots(const Call& call, Kernel& kernel) {
  const Table table(call);
  const int64_t rows = call.in(1).numel - 1;
  const int64_t capacity = call.in(2).numel;
  const int workers = workers_for_slices(capacity, table.width);
  kernel.multiply_adds = capacity * table.width;
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=, dot = kernels::sparse_kernels(T{}).dot](const Buffers& b) {
      const int64_t* row_ptr = b.in<int64_t>(1);
      T* out = b.out<T>();
      std::fill_n(out, row_ptr[0], T{});  // Bags need not cover every id.
      std::fill(out + row_ptr[rows], out + capacity, T{});
      share_rows(workers, rows, row_ptr, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const T* left = b.in<T>(3) + row * table.width;
          for (int64_t e = row_ptr[row]; e < row_ptr[row + 1]; ++e) {
            const T* right = b.in<T>(0) + b.in<int64_t>(2)[e] * table.slice_stride;
            T sum = table.element_stride == 1 ? dot(left, right, table.width) : T{};
            for (int64_t i = 0; table.element_stride != 1 && i < table.width; ++i) {
              sum += left[i] * right[i * table.element_stride];
            }
            out[e] = sum;
          }
        }
      });
    });
  });
}

void check_spread_rows(const Call& call, ResultTypes& results) {
  const Form& table = call.attrs.as<SpreadAttrs>().table;
  const int64_t capacity = std::min(call.in(2).numel, table.max_entries());
  results.add({}, DType::i64);
  results.add({capacity}, DType::i64);
  results.add(table.values_shape(capacity), call.in(0).dtype);
}

/// The entries of a call of spread_rows_op, grouped by the slice that they go to, in the kernel's scratch.
template <class T>
struct Groups {
  static int64_t scratch_bytes(int64_t capacity) {
    return (3 * capacity + sort_scratch(capacity)) * size_of(DType::i64);
  }

  /// `rows` is -1 if there is no row_ptr. Sets the result's count and indices.
  Groups(const Buffers& b, int64_t capacity, int64_t rows, bool weighted, int64_t size, int64_t skipped)
      : sources(static_cast<int64_t*>(b.scratch)),
        weights(weighted ? reinterpret_cast<T*>(sources + capacity) : nullptr),
        group_ptr(sources + 3 * capacity) {
    const int64_t* row_ptr = b.in<int64_t>(1);
    const int64_t first = rows < 0 ? 0 : row_ptr[0];
    const int64_t count = rows < 0 ? capacity : row_ptr[rows] - first;
    const int64_t* slices = b.in<int64_t>(2) + first;
    int64_t* order = sources;
    std::iota(order, order + count, int64_t{0});
    sort_by_key(order, count, slices, size, group_ptr);

    int64_t* indices = b.out<int64_t>(1);
    int64_t* const ends = group_ptr;
    int64_t groups = 0;
    int64_t kept = 0;
    ends[0] = 0;
    for (int64_t i = 0, previous = -1; i < count; ++i) {
      const int64_t e = order[i];
      const int64_t slice = slices[e];
      if (slice == skipped) continue;
      groups += slice != std::exchange(previous, slice);
      indices[groups - 1] = slice;
      order[kept++] = e;
      ends[groups] = kept;
    }
    *b.out<int64_t>() = groups;

    if (weighted) {
      const T* given = b.in<T>(3) + first;
      std::transform(order, order + kept, weights, [given](int64_t e) { return given[e]; });
    }
    if (rows < 0) return;
    int64_t* row_of = sources + 2 * capacity;
    for (int64_t row = 0; row < rows; ++row)
      std::fill(row_of + (row_ptr[row] - first), row_of + (row_ptr[row + 1] - first), row);
    std::transform(order, order + kept, sources, [row_of](int64_t e) { return row_of[e]; });
  }

  int64_t* sources;  ///< The row that each entry comes from.
  T* weights;
  int64_t* group_ptr;
};

// Sorting the entries by slice turns this into weighted sums, in which each slice is written once.
void choose_spread_rows(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<SpreadAttrs>();
  const int64_t size = attrs.table.max_entries();
  const int64_t width = attrs.table.values_shape(1).numel();
  const int64_t capacity = call.in(2).numel;
  const int64_t rows = call.has(1) ? call.in(1).numel - 1 : -1;
  const int workers = workers_for_slices(capacity, width);
  const bool prefetch = outgrows_cache(call.in(0));
  kernel.multiply_adds = capacity * width;
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    const auto& functions = kernels::sparse_kernels(T{});
    const auto run = width == 1 ? functions.weighted_sums_by_element : functions.weighted_sums;
    kernel.scratch_bytes = Groups<T>::scratch_bytes(capacity);
    kernel.set([=, skipped = attrs.skipped, weighted = call.has(3)](const Buffers& b) {
      const Groups<T> groups(b, capacity, rows, weighted, size, skipped);
      const kernels::WeightedSums<T> job{.out = b.out<T>(2),
                                         .row_ptr = groups.group_ptr,
                                         .slices = groups.sources,
                                         .weights = groups.weights,
                                         .table = b.in<T>(0),
                                         .slice_stride = width,
                                         .width = width,
                                         .prefetch = prefetch};
      share_rows(workers, *b.out<int64_t>(), job.row_ptr,
                 [&](int64_t begin, int64_t end) { run(job, begin, end); });
    });
  });
}

Tensor contiguous_if_given(const Tensor& x) { return x.defined() ? x.contiguous() : x; }

Tensor sampled_dots(const Tensor& table, int64_t dim, const Tensor& row_ptr, const Tensor& cols,
                    const Tensor& rows) {
  return apply_op(sampled_dots_op, {table, row_ptr, cols, rows.contiguous()}, dim);
}

TensorList compose_spread(Inputs inputs, const Attrs& attrs) {
  return from_parts(attrs.as<SpreadAttrs>().table, apply_trimmed(spread_rows_op, inputs, attrs));
}

void spread_backward(Backward& b) {
  const auto& [form, skipped] = b.attrs().as<SpreadAttrs>();
  Tensor table = b.grad();
  if (skipped >= 0) {
    Shape column = form.shape;
    std::fill(column.begin() + 1, column.end(), 1);
    table = masked_fill(table, reshape(eq(arange(column[0]), skipped), column).to(table.device()), 0);
  }
  if (!b.has(1)) return b.set(0, reshape(gather(table, b.input(2)), b.shape(0)));
  if (b.wants(0)) b.set(0, weighted_sums(table, form.dim, b.input(1), b.input(2), b.input(3)));
  if (b.wants(3)) b.set(3, sampled_dots(table, form.dim, b.input(1), b.input(2), b.input(0)));
}

// spread_rows_op, with its results as one sliced tensor.
constexpr Op spread_op{.name = "sparse_gradient",
                       .decompose = compose_spread,
                       .backward = spread_backward,
                       .saves_inputs = all_bits};

/// The gradient of the table, input 0, of the op that `b` belongs to.
Tensor table_gradient(const Backward& b, const Tensor& weights, const Tensor& rows) {
  const SpreadAttrs attrs{{Layout::sliced, b.shape(0), b.attrs().as<int64_t>()}, -1};
  return apply_op(spread_op, {rows, b.input(1), b.input(2), weights}, attrs);
}

void weighted_sums_backward(Backward& b) {
  if (b.wants(0)) b.set(0, table_gradient(b, b.input(3), b.grad()));
  if (b.wants(3))
    b.set(3, sampled_dots(b.input(0), b.attrs().as<int64_t>(), b.input(1), b.input(2), b.grad()));
}

void sampled_dots_backward(Backward& b) {
  if (b.wants(0)) b.set(0, table_gradient(b, b.grad(), b.input(3)));
  if (b.wants(3))
    b.set(3, weighted_sums(b.input(0), b.attrs().as<int64_t>(), b.input(1), b.input(2), b.grad()));
}

}  // namespace

constexpr Op weighted_sums_op{.name = "sparse_weighted_sums",
                              .check = check_weighted_sums,
                              .choose = choose_weighted_sums,
                              .backward = weighted_sums_backward,
                              .saves_inputs = all_bits,
                              .strided = true,
                              .any_length = true};
constexpr Op sampled_dots_op{.name = "sparse_sampled_dots",
                             .check = check_sampled_dots,
                             .choose = choose_sampled_dots,
                             .backward = sampled_dots_backward,
                             .saves_inputs = all_bits,
                             .strided = true,
                             .any_length = true};
constexpr Op spread_rows_op = entries_op("sparse_spread_rows", check_spread_rows, choose_spread_rows);
const OpRegistration sparse_products_ops{&weighted_sums_op, &sampled_dots_op, &spread_rows_op, &spread_op};

Tensor weighted_sums(const Tensor& table, int64_t dim, const Tensor& row_ptr, const Tensor& cols,
                     const Tensor& weights) {
  return apply_op(weighted_sums_op,
                  {table, row_ptr.contiguous(), cols.contiguous(), contiguous_if_given(weights)}, dim);
}

Tensor rows_gradient(const Shape& table_shape, const Tensor& ids, const Tensor& row_grads,
                     int64_t padding_idx) {
  return apply_op(spread_op, {row_grads, Tensor(), ids.to(DType::i64), Tensor()},
                  SpreadAttrs{{Layout::sliced, table_shape}, padding_idx});
}

Tensor bags_gradient(const Shape& table_shape, const Tensor& row_ptr, const Tensor& ids,
                     const Tensor& weights, const Tensor& bag_grads, int64_t padding_idx) {
  return apply_op(spread_op,
                  {bag_grads, row_ptr.to(DType::i64).contiguous(), ids.to(DType::i64).contiguous(),
                   weights.defined() ? weights.to(bag_grads.dtype()) : weights},
                  SpreadAttrs{{Layout::sliced, table_shape}, padding_idx});
}

}  // namespace spool::detail::sparse
