// The sparse forms of ops, for public functions and the tape to call when an operand is sparse.
// All are differentiable unless they write in place, and all can be recorded whatever the count of entries.
// The indices of a sliced tensor ascend, as the columns of a CSR row do; index parts are never written to.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail::sparse {

/// Two operands of one sparse layout give that layout; any other mix gives a dense result. A dense operand
/// must not be smaller than the sparse one, since that would densify it unasked.
Tensor add(const Tensor& a, const Tensor& b);
Tensor sub(const Tensor& a, const Tensor& b);
/// The result is sparse. A dense operand may be broadcast, as a 0-d one is.
Tensor mul(const Tensor& a, const Tensor& b);
/// Only a sparse `a` by a dense `b`.
Tensor div(const Tensor& a, const Tensor& b);
Tensor scale(const Tensor& x, Number factor);

/// The stored values, [capacity, ...], sharing x's memory. Give them to elementwise ops only.
Tensor values(const Tensor& x);
/// A tensor with the pattern of `like`, and these values.
Tensor with_values(const Tensor& like, const Tensor& values);
/// The elements of `x`, which has any layout and may be broadcast if dense, at the stored places of `like`.
Tensor values_at(const Tensor& x, const Tensor& like);

Tensor relu(const Tensor& x);
/// `slopes` has the dtype of `x`, and one element or one per column.
Tensor prelu(const Tensor& x, const Tensor& slopes);
/// At least one operand is sparse.
Tensor relu_backward(const Tensor& x, const Tensor& dout);

/// At least one operand is CSR. The result is dense unless both are; `bias` may be undefined.
Tensor matmul(const Tensor& a, const Tensor& b);
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// Dense. No dims means all of them.
Tensor sum(const Tensor& x, const DimList& dims, bool keepdim);
/// Of the stored entries, as a 0-d tensor of x's dtype (f32 for f16 and bf16), without history.
Tensor sum_of_squares(const Tensor& x);

/// Swaps the dims of a matrix.
Tensor transpose(const Tensor& x);
/// Bounds as slice() has clamped them. These two copy.
Tensor slice_rows(const Tensor& x, int64_t start, int64_t end, int64_t step);
Tensor gather_rows(const Tensor& x, const Tensor& index);

/// `dense += x` in place. It records no history: see check_writable().
void add_into(const Tensor& dense, const Tensor& x);
/// `target += x` for a sparse target that has a place for each entry of `x`. Makes all the checks itself.
Tensor add_within_pattern(const char* who, const Tensor& target, const Tensor& x);

/// Row `i` is the sum of `weights[e]` (or 1, if undefined) times slice `cols[e]` of `table` along `dim`, for
/// `e` in [row_ptr[i], row_ptr[i + 1]). Indices are i64, already checked. The table's gradient is sliced.
Tensor weighted_sums(const Tensor& table, int64_t dim, const Tensor& row_ptr, const Tensor& cols,
                     const Tensor& weights);

/// The sliced gradient of a table whose rows were read at `ids` (i32 or i64, any shape, already checked).
/// `row_grads` has one row per id. Repeated ids are summed in their order; `padding_idx` is left out.
Tensor rows_gradient(const Shape& table_shape, const Tensor& ids, const Tensor& row_grads,
                     int64_t padding_idx = -1);
/// The same for weighted sums over bags: id `e` in [row_ptr[i], row_ptr[i + 1]) receives
/// `weights[e] * bag_grads[i]`. `row_ptr` is [bags + 1], already checked; `weights` may be undefined.
Tensor bags_gradient(const Shape& table_shape, const Tensor& row_ptr, const Tensor& ids,
                     const Tensor& weights, const Tensor& bag_grads, int64_t padding_idx = -1);

}  // namespace spool::detail::sparse
