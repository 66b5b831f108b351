// The same entries in other places: transposes, and picks of rows.
#include <spool/ops/create.hpp>

#include <algorithm>
#include <numeric>

#include "ops/internal/checks.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

void check_transpose(const Call& call, ResultTypes& results) {
  add_csr_parts(results, call.attrs.as<Form>().shape[1], call.in(1).numel, DType::i64);
}

// A counting sort. Each new row's start is kept one place up, and has become its end once it is filled.
void choose_transpose(const Call& call, Kernel& kernel) {
  const Shape& shape = call.attrs.as<Form>().shape;
  kernel.set([height = shape[0], width = shape[1]](const Buffers& b) {
    const int64_t* row_ptr = b.in<int64_t>(0);
    const int64_t* cols = b.in<int64_t>(1);
    int64_t* next = b.out<int64_t>(0) + 1;
    std::fill_n(next - 1, width + 1, 0);
    for (int64_t e = 0; e < row_ptr[height]; ++e) ++next[cols[e]];
    for (int64_t col = 0, start = 0; col < width; ++col) {
      const int64_t entries = std::exchange(next[col], start);
      start += entries;
    }
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t e = row_ptr[row]; e < row_ptr[row + 1]; ++e) {
        const int64_t place = next[cols[e]]++;
        b.out<int64_t>(1)[place] = row;
        b.out<int64_t>(2)[place] = e;
      }
    }
  });
}

void check_pick_rows(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<CountedAttrs>();
  const int64_t picks = call.in(2).numel;
  const int64_t entries = call.in(1).numel;
  const int64_t bound =
      capped_product(picks, std::min(entries, attrs.cols), attrs.distinct_rows != 0 ? entries : INT64_MAX);
  add_csr_parts(results, picks, attrs.capacity == by_bound ? bound : attrs.capacity, DType::i64);
}

void choose_pick_rows(const Call& call, Kernel& kernel) {
  kernel.set([picks = call.in(2).numel, copies = call.out(1).numel > 0,
              workers = workers_for(call.out(1).numel)](const Buffers& b) {
    const int64_t* from_ptr = b.in<int64_t>(0);
    const int64_t* rows = b.in<int64_t>(2);
    int64_t* row_ptr = b.out<int64_t>(0);
    row_ptr[0] = 0;
    for (int64_t i = 0; i < picks; ++i)
      row_ptr[i + 1] = row_ptr[i] + from_ptr[rows[i] + 1] - from_ptr[rows[i]];
    if (!copies) return;
    share_rows(workers, picks, row_ptr, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t start = from_ptr[rows[i]];
        std::copy_n(b.in<int64_t>(1) + start, row_ptr[i + 1] - row_ptr[i], b.out<int64_t>(1) + row_ptr[i]);
        std::iota(b.out<int64_t>(2) + row_ptr[i], b.out<int64_t>(2) + row_ptr[i + 1], start);
      }
    });
  });
}

/// `parts` holds a new pattern, and the positions of its entries in `x`.
Tensor rearranged(const Tensor& x, const Shape& shape, const TensorList& parts) {
  const Pattern pattern{{Layout::csr, shape}, parts[0], parts[1]};
  return assemble(pattern, take_entries(x, parts[2], pattern));
}

Tensor pick_rows(const Tensor& x, const Tensor& rows, bool distinct) {
  const Pattern from = pattern_of(x);
  const CountedAttrs attrs{.cols = x.size(1), .distinct_rows = distinct};
  return rearranged(x, {rows.numel(), x.size(1)},
                    apply_counted(pick_rows_op, {from.extent, from.indices, rows}, attrs));
}

}  // namespace

constexpr Op transpose_pattern_op = entries_op("sparse_transpose", check_transpose, choose_transpose);
constexpr Op pick_rows_op = entries_op("sparse_pick_rows", check_pick_rows, choose_pick_rows);
const OpRegistration sparse_arrange_ops{&transpose_pattern_op, &pick_rows_op};

Tensor transpose(const Tensor& x) {
  if (x.dim() != 2) fail("transpose", "has no sparse kernel for shape {}; call to_dense() first", x.shape());
  const Pattern from = pattern_of(x);
  const Shape shape{x.size(1), x.size(0)};
  if (!from.form.is_csr()) {
    return assemble({{Layout::sliced, shape, 1 - from.form.dim}, from.extent, from.indices}, values(x));
  }
  return rearranged(x, shape, apply_trimmed(transpose_pattern_op, {from.extent, from.indices}, from.form));
}

Tensor slice_rows(const Tensor& x, int64_t start, int64_t end, int64_t step) {
  require_csr("slice", x);
  return pick_rows(x, arange(start, end, step).to(x.device()), true);
}

Tensor gather_rows(const Tensor& x, const Tensor& index) {
  require_csr("gather", x);
  if (index.dim() != 1)
    fail("gather", "the rows of a CSR tensor need a vector of indices, got shape {}", index.shape());
  check_indices("gather", index, x.size(0));
  return pick_rows(x, index.to(DType::i64), false);
}

}  // namespace spool::detail::sparse
