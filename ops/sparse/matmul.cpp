// matmul and linear with a CSR operand, and the product of two CSR matrices.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

void check_csr_product(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<CountedAttrs>();
  const int64_t rows = call.in(0).numel - 1;
  const int64_t longest_row = std::min(call.in(4).numel, attrs.cols);
  const int64_t bound = capped_product(std::min(rows, call.in(1).numel), longest_row, INT64_MAX);
  add_csr_parts(results, rows, attrs.capacity == by_bound ? bound : attrs.capacity, call.in(2).dtype);
}

/// Gustavson's method. `scratch` holds three arrays as long as a dense row.
template <class T>
void multiply_rows(const Buffers& b, int64_t width, int64_t* scratch, Share share) {
  const int64_t* a_ptr = b.in<int64_t>(0);
  const int64_t* b_ptr = b.in<int64_t>(3);
  const int64_t* b_cols = b.in<int64_t>(4);
  const T* b_values = b.in<T>(5);
  int64_t* last_row_with = scratch;
  int64_t* touched = scratch + width;
  T* sums = reinterpret_cast<T*>(scratch + 2 * width);
  std::fill_n(last_row_with, width, -1);
  int64_t next = share.next;
  for (int64_t row = share.begin; row < share.end; ++row) {
    int64_t count = 0;
    for (int64_t i = a_ptr[row]; i < a_ptr[row + 1]; ++i) {
      const int64_t inner = b.in<int64_t>(1)[i];
      const T weight = b.in<T>(2)[i];
      for (int64_t j = b_ptr[inner]; j < b_ptr[inner + 1]; ++j) {
        const int64_t col = b_cols[j];
        if (std::exchange(last_row_with[col], row) != row) {
          touched[count++] = col;
          sums[col] = 0;
        }
        sums[col] += weight * b_values[j];
      }
    }
    if (next < share.limit) {
      std::sort(touched, touched + count);
      std::copy_n(touched, count, b.out<int64_t>(1) + next);
      for (int64_t i = 0; i < count; ++i) b.out<T>(2)[next + i] = sums[touched[i]];
    }
    next += count;
    b.out<int64_t>()[row + 1] = next;
  }
}

void choose_csr_product(const Call& call, Kernel& kernel) {
  const int64_t width = call.attrs.as<CountedAttrs>().cols;
  const int64_t mean_row = call.in(4).numel / call.in(3).numel + 1;
  RowTargets targets(call, call.in(0).numel - 1, 8 * call.in(1).numel * mean_row);
  targets.work_bounds_entries = false;
  kernel.scratch_bytes = targets.scratch_bytes() + 3 * width * targets.workers * size_of(DType::i64);
  const auto multiply = call.in(2).dtype == DType::f64 ? multiply_rows<double> : multiply_rows<float>;
  kernel.set([=](const Buffers& b) {
    int64_t* scratch = static_cast<int64_t*>(b.scratch) + targets.scratch_bytes() / size_of(DType::i64);
    build_rows(
        targets, b, b.out<int64_t>(), [&](int64_t row) { return b.in<int64_t>(0)[row]; },
        [&](Share share) { multiply(b, width, scratch + 3 * width * share.worker, share); });
  });
}

TensorList compose_product(Inputs inputs, const Attrs& /*attrs*/) {
  const SparseParts& a = impl(inputs[0]).parts;
  const SparseParts& b = impl(inputs[1]).parts;
  const Shape shape{inputs[0].size(0), inputs[1].size(1)};
  return from_parts(
      {Layout::csr, shape},
      apply_counted(csr_product_op, {a.extent, a.indices, a.values, b.extent, b.indices, b.values},
                    {.cols = shape[1]}));
}

void product_backward(Backward& b) {
  const Tensor left = b.input(0);
  const Tensor right = b.input(1);
  const Tensor gradient = impl(b.grad()).layout == Layout::sliced ? b.grad().to_dense() : b.grad();
  if (b.wants(0)) b.set(0, restricted(linear(gradient, right, {}), pattern_of(left)));
  if (b.wants(1)) b.set(1, restricted(matmul(transpose(left), gradient), pattern_of(right)));
}

constexpr Op product_op = composed_op("sparse_matmul", compose_product, product_backward, bits(0, 1));

/// Dim `inner` of `b` is the one that is summed over.
void check_operands(const char* who, const Tensor& a, const Tensor& b, int64_t inner) {
  if (a.is_sparse()) require_csr(who, a);
  if (b.is_sparse()) require_csr(who, b);
  require_floating(who, a.dtype());
  if (a.dtype() != b.dtype()) fail(who, "dtypes differ: {} and {}", a.dtype(), b.dtype());
  if (a.dim() == 0 || b.dim() == 0 || a.size(-1) != b.size(inner)) {
    fail(who, "inner sizes differ: {} x {}", a.shape(), b.shape());
  }
}

/// `x` times the vector or matrix `table`, summed over its dim `inner`.
Tensor csr_times_dense(const Tensor& x, const Tensor& table, int64_t inner) {
  const SparseParts& parts = impl(x).parts;
  return weighted_sums(table, inner, parts.extent, parts.indices, values(x));
}

/// `x` [..., in] times the transpose of `weight` [out, in].
Tensor dense_times_transposed_csr(const Tensor& x, const Tensor& weight) {
  const Shape leading = x.shape().erased(x.dim() - 1);
  const Tensor columns = spool::transpose(reshape(x, {leading.numel(), x.size(-1)}), 0, 1);
  const Tensor product = spool::transpose(csr_times_dense(weight, columns, 0), 0, 1).contiguous();
  return reshape(product, leading.inserted(leading.rank(), weight.size(0)));
}

}  // namespace

constexpr Op csr_product_op = entries_op("sparse_csr_product", check_csr_product, choose_csr_product);
const OpRegistration sparse_matmul_ops{&csr_product_op, &product_op};

Tensor matmul(const Tensor& a, const Tensor& b) {
  const int64_t inner = std::max<int64_t>(b.dim() - 2, 0);
  check_operands("matmul", a, b, inner);
  if (!a.is_sparse()) return dense_times_transposed_csr(a, transpose(b));
  if (b.is_sparse()) return apply_op(product_op, {a, b});
  if (inner == 0) return csr_times_dense(a, b, 0);
  // A batch of matrices is one wide matrix.
  const Tensor inner_first = spool::transpose(b, 0, inner);
  const Shape shape = inner_first.shape();
  const Tensor product = csr_times_dense(a, reshape(inner_first, {shape[0], shape.erased(0).numel()}), 0);
  return spool::transpose(reshape(product, shape.replaced(0, a.size(0))), 0, inner).contiguous();
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.dim() != 2) fail("linear", "the weight must be a matrix, got shape {}", weight.shape());
  check_operands("linear", x, weight, 1);
  if (bias.defined() &&
      (bias.is_sparse() || bias.shape() != Shape{weight.size(0)} || bias.dtype() != x.dtype())) {
    fail("linear", "a weight of shape {} needs a dense {} bias of shape [{}], got {} {}", weight.shape(),
         x.dtype(), weight.size(0), bias.dtype(), bias.shape());
  }
  const Tensor product = !weight.is_sparse() ? csr_times_dense(x, weight, 1)
                         : !x.is_sparse()    ? dense_times_transposed_csr(x, weight)
                                             : apply_op(product_op, {x, transpose(weight)});
  return bias.defined() ? product.to_dense() + bias : product;
}

}  // namespace spool::detail::sparse
