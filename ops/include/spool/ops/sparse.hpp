// Sparse tensors: CSR matrices, and the gradients that hold only some slices of a weight. See
// docs/reference/sparse.md.
#pragma once
#include <spool/core/from_memory.hpp>
#include <spool/core/tensor.hpp>

namespace spool {

/// A matrix from its CSR arrays, which are checked and copied. Columns ascend within a row.
Tensor sparse_csr(const Tensor& row_ptr, const Tensor& cols, const Tensor& values, const Shape& shape);
/// A CSR matrix from coordinates in any order. Duplicates are summed.
Tensor sparse_coo(const Tensor& rows, const Tensor& cols, const Tensor& values, const Shape& shape);
/// Both, from vectors or braced lists.
template <class Index = int64_t, class Value = float>
Tensor sparse_csr(const std::vector<Index>& row_ptr, const std::vector<Index>& cols,
                  const std::vector<Value>& values, const Shape& shape) {
  return sparse_csr(tensor(row_ptr), tensor(cols), tensor(values), shape);
}
template <class Index = int64_t, class Value = float>
Tensor sparse_coo(const std::vector<Index>& rows, const std::vector<Index>& cols,
                  const std::vector<Value>& values, const Shape& shape) {
  return sparse_coo(tensor(rows), tensor(cols), tensor(values), shape);
}
/// The elements of `x` at the stored places of `mask`, with its layout.
Tensor sparse_mask(const Tensor& x, const Tensor& mask);

/// `x` as CSR if it is a matrix of which at most `max_density` is not zero, and otherwise dense.
Tensor compact(const Tensor& x, double max_density = 0.1);

/// The i64 indices are copies. The values share the tensor's memory, and carry its gradient.
struct CsrArrays {
  Tensor row_ptr;  ///< Where each row starts, and the last one ends.
  Tensor cols;     ///< The column of each entry.
  Tensor values;   ///< The value of each entry.
};
/// Whether `x` is a sparse matrix, stored row by row.
bool is_csr(const Tensor& x);
/// The arrays of a CSR tensor.
CsrArrays csr_arrays(const Tensor& x);

/// What a sparse gradient of a dense weight holds: `values[i]` is sub-tensor `indices[i]` along `dim`.
struct SparseSlices {
  int64_t dim = 0;  ///< The dim along which only some slices are stored.
  Tensor indices;   ///< Ascending.
  Tensor values;    ///< Those slices, in the order of the indices.
};
/// The parts of a sliced tensor, such as a table's gradient.
SparseSlices sparse_slices(const Tensor& x);

}  // namespace spool
