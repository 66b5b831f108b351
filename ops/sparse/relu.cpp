// The rectifiers on sparse tensors, and relu_backward's three sparse kernels. Whether an entry is kept cannot
// be predicted, so each one is written, and then counted or not.
#include <spool/ops/activations.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "ops/sparse/pattern.hpp"
#include "ops/sparse/rows.hpp"

namespace spool::detail::sparse {
namespace {

void check_one_csr(const Call& call, ResultTypes& results) {
  add_csr_parts(results, call.in(1).numel - 1, call.in(2).numel, call.in(0).dtype);
}

/// Filters the entries of the CSR operand. There is room for all of them, so `share.limit` is never reached.
template <class T, bool x_is_dense>
void filter_rows(const Buffers& b, int64_t row_stride, int64_t col_stride, Share share) {
  const int64_t* row_ptr = b.in<int64_t>(1);
  const int64_t* cols = b.in<int64_t>(2);
  const T* stored = b.in<T>(3);
  int64_t* out_cols = b.out<int64_t>(1);
  T* out_values = b.out<T>(2);
  int64_t next = share.next;
  for (int64_t row = share.begin; row < share.end; ++row) {
    const T* dense = b.in<T>(0) + row * row_stride;
    for (int64_t e = row_ptr[row], end = row_ptr[row + 1]; e < end; ++e) {
      const int64_t col = cols[e];
      const T x = x_is_dense ? dense[col * col_stride] : stored[e];
      const T dout = x_is_dense ? stored[e] : dense[col * col_stride];
      out_cols[next] = col;
      out_values[next] = dout;
      next += int64_t{x > 0} & int64_t{dout != 0};
    }
    b.out<int64_t>()[row + 1] = next;
  }
}

template <bool x_is_dense>
void choose_one_csr(const Call& call, Kernel& kernel) {
  const Operand& dense = call.in(0);
  const RowTargets targets(call, dense.shape[0], 3 * call.in(2).numel);
  kernel.scratch_bytes = targets.scratch_bytes();
  const auto filter =
      dense.dtype == DType::f64 ? filter_rows<double, x_is_dense> : filter_rows<float, x_is_dense>;
  kernel.set([=, row_stride = dense.strides[0], col_stride = dense.strides[1]](const Buffers& b) {
    const int64_t* row_ptr = b.in<int64_t>(1);
    if (row_ptr[targets.rows] == 0) {
      std::fill_n(b.out<int64_t>(), targets.rows + 1, 0);
      return;
    }
    build_rows(
        targets, b, b.out<int64_t>(), [&](int64_t row) { return row_ptr[row]; },
        [&](Share share) { filter(b, row_stride, col_stride, share); });
  });
}

// Half of both operands' entries is at least the lesser count in every share, so none has to count first.
void check_two_csr(const Call& call, ResultTypes& results) {
  const int64_t x_entries = call.in(1).numel;
  const int64_t dout_entries = call.in(4).numel;
  add_csr_parts(results, call.in(0).numel - 1,
                std::min(x_entries, dout_entries) == 0 ? 0 : (x_entries + dout_entries) / 2,
                call.in(2).dtype);
}

/// A step of the merge waits for the one before it, unless both sides are known to have `one_pattern`.
template <class T, bool one_pattern>
void intersect_rows(const Buffers& b, Share share) {
  const int64_t* x_ptr = b.in<int64_t>(0);
  const int64_t* x_cols = b.in<int64_t>(1);
  const T* x = b.in<T>(2);
  const int64_t* dout_ptr = b.in<int64_t>(3);
  const int64_t* dout_cols = b.in<int64_t>(4);
  const T* dout = b.in<T>(5);
  int64_t* out_cols = b.out<int64_t>(1);
  T* out_values = b.out<T>(2);
  int64_t next = share.next;
  for (int64_t row = share.begin; row < share.end; ++row) {
    const int64_t x_end = x_ptr[row + 1];
    const int64_t dout_end = dout_ptr[row + 1];
    // With an entry left on both sides, fewer than the lesser count are kept so far: there is room.
    for (int64_t i = x_ptr[row], j = dout_ptr[row]; i < x_end && j < dout_end;) {
      const int64_t x_col = x_cols[i];
      const int64_t dout_col = dout_cols[j];
      const T value = dout[j];
      out_cols[next] = x_col;
      out_values[next] = value;
      next += int64_t{x_col == dout_col} & int64_t{x[i] > 0} & int64_t{value != 0};
      i += one_pattern || x_col <= dout_col;
      j += one_pattern || dout_col <= x_col;
    }
    b.out<int64_t>()[row + 1] = next;
  }
}

void choose_two_csr(const Call& call, Kernel& kernel) {
  const RowTargets targets(call, call.in(0).numel - 1, 6 * call.out(1).numel);
  kernel.scratch_bytes = targets.scratch_bytes();
  const auto merges = visit_floating(call.in(2).dtype, []<class T>(T) {
    return std::array{&intersect_rows<T, false>, &intersect_rows<T, true>};
  });
  kernel.set([=](const Buffers& b) {
    const int64_t* x_ptr = b.in<int64_t>(0);
    const int64_t* dout_ptr = b.in<int64_t>(3);
    if (x_ptr[targets.rows] == 0 || dout_ptr[targets.rows] == 0) {
      std::fill_n(b.out<int64_t>(), targets.rows + 1, 0);
      return;
    }
    const auto intersect = x_ptr == dout_ptr && b.inputs[1] == b.inputs[4] ? merges[1] : merges[0];
    build_rows(
        targets, b, b.out<int64_t>(), [&](int64_t row) { return (x_ptr[row] + dout_ptr[row]) / 2; },
        [&](Share share) { intersect(b, share); });
  });
}

TensorList compose_relu_backward(Inputs inputs, const Attrs& /*attrs*/) {
  const SparseParts& x = impl(inputs[0]).parts;
  const SparseParts& dout = impl(inputs[1]).parts;
  const Form form(Layout::csr, inputs[0].shape());
  if (!inputs[0].is_sparse()) {
    return from_parts(
        form, apply_trimmed(relu_backward_dense_csr_op, {inputs[0], dout.extent, dout.indices, dout.values}));
  }
  if (!inputs[1].is_sparse()) {
    return from_parts(form,
                      apply_trimmed(relu_backward_csr_dense_op, {inputs[1], x.extent, x.indices, x.values}));
  }
  return from_parts(form, apply_trimmed(relu_backward_csr_csr_op, {x.extent, x.indices, x.values, dout.extent,
                                                                   dout.indices, dout.values}));
}

// (x, dout, and dout's extent and indices if it is sparse)
void relu_backward_backward(Backward& b) {
  if (!b.wants(1)) return;
  const Tensor gradient = spool::relu_backward(b.input(0), b.grad());
  b.set(1, b.has(2) ? restricted(gradient, {{Layout::csr, b.shape(1)}, b.input(2), b.input(3)}) : gradient);
}

constexpr Op relu_backward_op =
    composed_op("sparse_relu_backward", compose_relu_backward, relu_backward_backward, bits(0, 2, 3));

TensorList compose_relu(Inputs inputs, const Attrs& /*attrs*/) {
  return {with_values(inputs[0], spool::relu(values(inputs[0])))};
}
void relu_rule(Backward& b) { b.set(0, sparse::relu_backward(b.result(), b.grad())); }
constexpr Op relu_op{.name = "sparse_relu",
                     .decompose = compose_relu,
                     .backward = relu_rule,
                     .saves_results = bits(0),
                     .keeps_half = true,
                     .sparse = true};

}  // namespace

constexpr Op relu_backward_dense_csr_op{.name = "relu_backward_dense_csr",
                                        .check = check_one_csr,
                                        .choose = choose_one_csr<true>,
                                        .strided = true,
                                        .any_length = true};
constexpr Op relu_backward_csr_dense_op{.name = "relu_backward_csr_dense",
                                        .check = check_one_csr,
                                        .choose = choose_one_csr<false>,
                                        .strided = true,
                                        .any_length = true};
constexpr Op relu_backward_csr_csr_op = entries_op("relu_backward_csr_csr", check_two_csr, choose_two_csr);
const OpRegistration sparse_relu_ops{&relu_op, &relu_backward_op, &relu_backward_dense_csr_op,
                                     &relu_backward_csr_dense_op, &relu_backward_csr_csr_op};

Tensor relu(const Tensor& x) { return apply_op(relu_op, {x}); }

Tensor prelu(const Tensor& x, const Tensor& slopes) {
  require_csr("prelu", x);
  const Tensor stored = values(x);
  return with_values(x, where(stored > 0, stored, stored * values_at(slopes, x)));
}

Tensor relu_backward(const Tensor& x, const Tensor& dout) {
  const Shape shape = broadcast_shapes("relu_backward", x.shape(), dout.shape());
  const DType dtype = result_dtype({x, dout});
  require_floating("relu_backward", dtype);
  const auto conformed = [&](const Tensor& operand) {
    if (operand.shape() == shape) return operand.to(dtype);
    if (!operand.is_sparse()) return expand(operand.to(dtype), shape);
    fail("relu_backward", "cannot broadcast a sparse tensor of shape {} to {}; call to_dense() first",
         operand.shape(), shape);
  };
  const Tensor input = conformed(x);
  const Tensor gradient = conformed(dout);
  // A gradient that is zero by chance still has a derivative, so higher derivatives need its entry kept.
  const bool keeps_zeros = context.differentiating != nullptr && needs_history({gradient});
  const bool sliced = impl(x).layout == Layout::sliced || impl(dout).layout == Layout::sliced;
  if (keeps_zeros || sliced) {
    const Pattern pattern = pattern_of(x.is_sparse() ? input : gradient);
    return assemble(pattern, spool::relu_backward(values_at(input, pattern), values_at(gradient, pattern)));
  }
  const SparseParts& parts = impl(gradient).parts;
  return apply_op(relu_backward_op, {input, gradient, parts.extent, parts.indices});
}

}  // namespace spool::detail::sparse
