// The ops with a kernel behind sparse tensors. They see only dense parts, and all of them take any length.
// `extent` is a pattern's row_ptr or count; its last element is the number of entries that mean something.
// A `position` names an entry of another tensor, or is -1 for none. All indices are i64.
#pragma once
#include "core/internal/op.hpp"
#include "core/internal/tensor_impl.hpp"

namespace spool::detail::sparse {

/// All that an op's settings say about a sparse tensor.
struct Form {
  Form(Layout kind, const Shape& sizes, int64_t along = 0)
      : shape(sizes), layout(static_cast<int64_t>(kind)), dim(along) {}
  bool is_csr() const { return layout == static_cast<int64_t>(Layout::csr); }
  /// The most entries that it can have.
  int64_t max_entries() const { return is_csr() ? shape.numel() : shape[dim]; }
  Shape extent_shape() const { return is_csr() ? Shape{shape[0] + 1} : Shape{}; }
  Shape values_shape(int64_t capacity) const {
    return is_csr() ? Shape{capacity} : shape.erased(dim).inserted(0, capacity);
  }
  bool operator==(const Form&) const = default;

  Shape shape;
  int64_t layout;
  int64_t dim;
};

inline void print_setting(std::string& text, const Form& form) {
  detail::print_setting(text, form.shape);
  detail::print_setting(text, Shape{form.layout, form.dim});
}

/// Of the ops whose results may be far smaller than their bound. Eager code runs them with a capacity of 0,
/// which only counts, and then with the count. A recording always gives `by_bound`.
inline constexpr int64_t by_bound = -1;
struct CountedAttrs {
  int64_t capacity = by_bound;
  int64_t cols = 0;
  int64_t distinct_rows = 0;  ///< For pick_rows_op: no row is picked twice.
};

/// (row_ptr, cols, values) -> nothing, or a Fault. Form.
extern const Op check_csr_op;
/// Its faults, in the order in which they are looked for.
struct CsrRules {
  const char* starts_at_zero = "row_ptr must start at 0, got {}";
  const char* rows_ascend = "row_ptr must not decrease, got {} after {}";
  const char* ends_at_count = "row_ptr ends at {}, but there are {} entries";
  const char* column_in_range = "column {} is out of range for size {}";
  const char* columns_ascend = "columns must ascend within a row, got {} after {}";
};
/// (rows, cols, values) -> (row_ptr, cols, the position that each coordinate goes to). Form.
extern const Op sort_coordinates_op;
/// (dense) -> (row_ptr, cols, values) of what is not zero. CountedAttrs.
extern const Op pack_op;

/// (row_ptr, cols) -> (row_ptr, cols, positions). Form, of the input.
extern const Op transpose_pattern_op;
/// (row_ptr, cols, rows) -> (row_ptr, cols, positions). CountedAttrs.
extern const Op pick_rows_op;

enum class Keep : int64_t { either, both, first };
struct MergeAttrs {
  Form form;
  Keep keep;
};
/// (extent, indices, extent, indices) -> (extent, indices, positions in the first, positions in the second).
extern const Op merge_op;

/// (values, positions, extent or absent, source indices) -> `out[e] = values[positions[e]]`, or 0.
extern const Op take_entries_op;
/// The adjoint, with the same inputs: `out[positions[e]] += values[e]`, as long as the source indices.
extern const Op add_entries_op;

/// (dense in any strides, extent, indices) -> its values at the pattern, which it is broadcast to. Form.
extern const Op sample_op;
/// The adjoint, in place: (dense, extent, indices, values). Form.
extern const Op scatter_op;
/// (values, extent) -> the sum of the entries, or of their squares. An int64_t: whether to square.
extern const Op total_op;

/// (dense x in any strides, row_ptr, cols, dout), (dense dout, row_ptr, cols, x), and the three parts of x
/// and of dout -> (row_ptr, cols, values).
extern const Op relu_backward_dense_csr_op;
extern const Op relu_backward_csr_dense_op;
extern const Op relu_backward_csr_csr_op;

// In the next three, the `table` is a vector, or a matrix in any strides. Its slices along one dim are what
// `cols` refers to, and the first two have that dim as their settings, an int64_t.

/// (table, row_ptr, cols, weights or absent) -> `out[row] = sum of weights[e] * table[cols[e]]`.
extern const Op weighted_sums_op;
/// (table, row_ptr, cols, rows) -> `out[e] = dot(rows[row], table[cols[e]])`.
extern const Op sampled_dots_op;
struct SpreadAttrs {
  Form table;
  int64_t skipped;  ///< A slice that receives nothing, or -1.
};
/// (rows, row_ptr or absent, cols, weights or absent) -> the parts of a sliced tensor with
/// `table[cols[e]] += weights[e] * rows[row]`. Without row_ptr, entry `e` has row `e`.
extern const Op spread_rows_op;

/// The three parts of each operand -> (row_ptr, cols, values). CountedAttrs.
extern const Op csr_product_op;

}  // namespace spool::detail::sparse
