// CSR from the user's arrays or from a dense matrix, and the way back to arrays.
#include <spool/ops/nonzero.hpp>
#include <spool/ops/sparse.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <numeric>

#include "core/internal/compiler.hpp"
#include "core/internal/dtypes.hpp"
#include "ops/internal/checks.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

void check_csr_shapes(const Call& call, ResultTypes& /*results*/) {
  const Form& form = call.attrs.as<Form>();
  if (call.in(0).shape != form.extent_shape()) {
    fail(call.name(), "{} rows need a row_ptr of shape {}, got {}", form.shape[0], form.extent_shape(),
         call.in(0).shape);
  }
  if (call.in(1).rank() != 1 || call.in(1).shape != call.in(2).shape) {
    fail(call.name(), "cols and values must be vectors of one length, got {} and {}", call.in(1).shape,
         call.in(2).shape);
  }
}

void choose_check_csr(const Call& call, Kernel& kernel) {
  const Shape& shape = call.attrs.as<Form>().shape;
  kernel.set([rows = shape[0], size = shape[1], entries = call.in(1).numel](const Buffers& b) -> Fault {
    const CsrRules rules;
    const int64_t* row_ptr = b.in<int64_t>(0);
    const int64_t* cols = b.in<int64_t>(1);
    if (row_ptr[0] != 0) return {nullptr, rules.starts_at_zero, row_ptr[0]};
    if (const int64_t* drop = std::is_sorted_until(row_ptr, row_ptr + rows + 1); drop <= row_ptr + rows) {
      return {nullptr, rules.rows_ascend, drop[0], drop[-1]};
    }
    if (row_ptr[rows] != entries) return {nullptr, rules.ends_at_count, row_ptr[rows], entries};
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t e = row_ptr[row], previous = -1; e < row_ptr[row + 1]; previous = cols[e++]) {
        if (cols[e] < 0 || cols[e] >= size) return {nullptr, rules.column_in_range, cols[e], size};
        if (cols[e] <= previous) return {nullptr, rules.columns_ascend, cols[e], previous};
      }
    }
    return {};
  });
}

void check_coordinates(const Call& call, ResultTypes& results) {
  const Shape& shape = call.in(0).shape;
  if (shape.rank() != 1 || call.in(1).shape != shape || call.in(2).shape != shape) {
    fail(call.name(), "rows, cols and values must be vectors of one length, got {}, {} and {}", shape,
         call.in(1).shape, call.in(2).shape);
  }
  const Form& form = call.attrs.as<Form>();
  results.add(form.extent_shape(), DType::i64);
  results.add({std::min(shape[0], form.max_entries())}, DType::i64);
  results.add(shape, DType::i64);
}

void choose_coordinates(const Call& call, Kernel& kernel) {
  const Shape& shape = call.attrs.as<Form>().shape;
  const int64_t count = call.in(0).numel;
  kernel.scratch_bytes = (count + sort_scratch(count)) * size_of(DType::i64);
  kernel.set([count, height = shape[0], width = shape[1]](const Buffers& b) {
    const int64_t* rows = b.in<int64_t>(0);
    const int64_t* cols = b.in<int64_t>(1);
    auto* order = static_cast<int64_t*>(b.scratch);
    std::iota(order, order + count, int64_t{0});
    sort_by_key(order, count, cols, width, order + count);
    sort_by_key(order, count, rows, height, order + count);
    int64_t* row_ptr = b.out<int64_t>(0);
    std::fill_n(row_ptr, height + 1, 0);
    for (int64_t i = 0, entries = 0; i < count; ++i) {
      const int64_t e = order[i];
      if (i == 0 || rows[e] != rows[order[i - 1]] || cols[e] != cols[order[i - 1]]) {
        ++row_ptr[rows[e] + 1];
        b.out<int64_t>(1)[entries++] = cols[e];
      }
      b.out<int64_t>(2)[e] = entries - 1;
    }
    std::partial_sum(row_ptr, row_ptr + height + 1, row_ptr);
  });
}

void check_pack(const Call& call, ResultTypes& results) {
  const Operand& x = call.in(0);
  const int64_t given = call.attrs.as<CountedAttrs>().capacity;
  add_csr_parts(results, x.shape[0], given == by_bound ? x.numel : given, x.dtype);
}

/// An element is zero if it has none of the `significant` bits.
template <class T>
void pack_rows(const Buffers& b, int64_t width, T significant, Share share) {
  constexpr int64_t chunk = 16;  // Of a fixed size, which the compiler turns into vector code.
  int64_t* cols = b.out<int64_t>(1);
  T* values = b.out<T>(2);
  int64_t next = share.next;
  for (int64_t row = share.begin; row < share.end; ++row) {
    const T* x = b.in<T>(0) + row * width;
    for (int64_t start = 0; start < width; start += chunk) {
      if (start + chunk <= width) {
        T found = 0;
        for (int64_t i = 0; i < chunk; ++i)
          found = static_cast<T>(found + ((x[start + i] & significant) != 0));
        if (found == 0 || next >= share.limit) {
          next += static_cast<int64_t>(found);
          continue;
        }
      }
      for (int64_t col = start, end = std::min(start + chunk, width); col < end; ++col) {
        const T value = x[col];
        if (next < share.limit) {
          cols[next] = col;
          values[next] = value;
        }
        next += (value & significant) != 0;
      }
    }
    b.out<int64_t>()[row + 1] = next;
  }
}

void choose_pack(const Call& call, Kernel& kernel) {
  const Operand& x = call.in(0);
  const RowTargets targets(call, x.shape[0], x.numel / 2);
  kernel.scratch_bytes = targets.scratch_bytes();
  visit_bits(x.dtype, [&]<class T>(T) {
    const auto significant = static_cast<T>(static_cast<T>(~T{}) >> (is_floating(x.dtype) ? 1 : 0));
    kernel.set([=, width = x.shape[1]](const Buffers& b) {
      build_rows(
          targets, b, b.out<int64_t>(), [&](int64_t row) { return row * width; },
          [&](Share share) { pack_rows(b, width, significant, share); });
    });
  });
}

TensorList compose_to_sparse(Inputs inputs, const Attrs& /*attrs*/) {
  return from_parts({Layout::csr, inputs[0].shape()}, apply_counted(pack_op, {inputs[0].contiguous()}, {}));
}
void to_sparse_backward(Backward& b) { b.set(0, b.grad()); }
constexpr Op to_sparse_op = composed_op("to_sparse", compose_to_sparse, to_sparse_backward);

Form checked_form(const char* who, const Shape& shape, Inputs arrays) {
  if (shape.rank() != 2 || shape[0] < 0 || shape[1] < 0)
    fail(who, "needs the shape of a matrix, got {}", shape);
  int64_t elements = shape[0];
  if (!multiply_within_range(elements, shape[1]) || shape[0] == INT64_MAX) {
    fail(who, "shape {} is too large", shape);
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    require_defined(who, arrays[i]);
    if (arrays[i].is_sparse()) fail(who, "needs dense arrays; call to_dense() first");
    const DType dtype = arrays[i].dtype();
    if (i < 2 && dtype != DType::i32 && dtype != DType::i64)
      fail(who, "indices must be i32 or i64, got {}", dtype);
  }
  return {Layout::csr, shape};
}

/// What the kernels rely on having been checked must be out of the user's reach.
Tensor private_copy(const Tensor& indices) {
  return (indices.dtype() == DType::i64 ? indices.clone() : indices.to(DType::i64)).contiguous();
}

/// Without the capacity that a compiled step leaves unused.
SparseSlices stored_entries(const char* who, const Tensor& x) {
  const SparseParts& parts = impl(x).parts;
  const int64_t count = entry_count(who, parts.extent);
  return {parts.dim, slice(parts.indices, 0, 0, count).clone(), slice(values(x), 0, 0, count)};
}

}  // namespace

constexpr Op check_csr_op{.name = "sparse_csr",
                          .check = check_csr_shapes,
                          .choose = choose_check_csr,
                          .keeps_half = true,
                          .can_fail = true,
                          .any_length = true};
constexpr Op sort_coordinates_op{.name = "sparse_coo",
                                 .check = check_coordinates,
                                 .choose = choose_coordinates,
                                 .keeps_half = true,
                                 .any_length = true};
constexpr Op pack_op{.name = "sparse_pack",
                     .check = check_pack,
                     .choose = choose_pack,
                     .keeps_half = true,
                     .any_length = true};
const OpRegistration sparse_construct_ops{&check_csr_op, &sort_coordinates_op, &pack_op, &to_sparse_op};

}  // namespace spool::detail::sparse

namespace spool {

using namespace detail;
using namespace detail::sparse;

Tensor sparse_csr(const Tensor& row_ptr, const Tensor& cols, const Tensor& values, const Shape& shape) {
  const Form form = checked_form("sparse_csr", shape, {row_ptr, cols, values});
  const Pattern pattern{form, private_copy(row_ptr), private_copy(cols)};
  const Tensor copied = values.clone();
  apply_op(check_csr_op, {pattern.extent, pattern.indices, copied}, form);
  return assemble(pattern, copied);
}

Tensor sparse_coo(const Tensor& rows, const Tensor& cols, const Tensor& values, const Shape& shape) {
  const Form form = checked_form("sparse_coo", shape, {rows, cols, values});
  check_indices("sparse_coo", rows, shape[0]);
  check_indices("sparse_coo", cols, shape[1]);
  TensorList parts = apply_all(sort_coordinates_op, {rows.to(DType::i64), cols.to(DType::i64), values}, form);
  trim(parts[1], parts[0]);
  const Tensor addends = is_floating(values.dtype()) ? values : values.to(DType::i64);
  const Tensor sums = apply_op(add_entries_op, {addends, parts[2], Tensor(), parts[1]});
  return assemble({form, parts[0], parts[1]}, sums.to(values.dtype()));
}

Tensor sparse_mask(const Tensor& x, const Tensor& mask) {
  require_defined("sparse_mask", x);
  require_defined("sparse_mask", mask);
  if (!mask.is_sparse()) fail("sparse_mask", "the mask must be sparse; call to_sparse() on it first");
  if (x.shape() != mask.shape()) fail("sparse_mask", "shapes differ: {} and {}", x.shape(), mask.shape());
  return with_values(mask, x.is_sparse() ? values_at(x, mask).clone() : values_at(x, mask));
}

Tensor compact(const Tensor& x, double max_density) {
  require_defined("compact", x);
  if (!(max_density >= 0 && max_density <= 1))
    fail("compact", "max_density must be from 0 to 1, got {}", max_density);
  if (recording()) values_of("compact", x, "use to_sparse() or to_dense()");
  if (x.dim() != 2) return x.to_dense();
  const bool few = static_cast<double>(x.nnz()) <= max_density * static_cast<double>(x.numel());
  return few ? x.to_sparse() : x.to_dense();
}

bool is_csr(const Tensor& x) { return x.is_sparse() && impl(x).layout == Layout::csr; }

CsrArrays csr_arrays(const Tensor& x) {
  require_csr("csr_arrays", x);
  const SparseSlices entries = stored_entries("csr_arrays", x);
  return {impl(x).parts.extent.clone(), entries.indices, entries.values};
}

SparseSlices sparse_slices(const Tensor& x) {
  require_defined("sparse_slices", x);
  if (impl(x).layout != Layout::sliced) {
    fail("sparse_slices", "needs a sliced gradient, got a {} tensor", x.is_sparse() ? "CSR" : "dense");
  }
  return stored_entries("sparse_slices", x);
}

int64_t Tensor::nnz() const {
  require_defined("nnz", *this);
  if (recording()) values_of("nnz", *this);
  if (!is_sparse()) return count_nonzero(*this).item<int64_t>();
  const Pattern pattern = pattern_of(*this);
  return pattern.form.values_shape(entry_count("nnz", pattern.extent)).numel();
}

Tensor Tensor::to_sparse() const {
  require_defined("to_sparse", *this);
  if (dim() != 2) fail("to_sparse", "needs a matrix, got shape {}", shape());
  return is_csr(*this) ? *this : apply_op(to_sparse_op, {to_dense()});
}

Tensor Tensor::to_dense() const {
  require_defined("to_dense", *this);
  return is_sparse() ? sum_to(*this, shape()) : *this;
}

}  // namespace spool
