// Exchange with Eigen: dense matrices both ways without a copy, and sparse ones by copying.
// A write through Eigen is not seen by the check that a tensor saved for backward() is unchanged.
#pragma once
#include <spool/core/from_memory.hpp>
#include <spool/ops/sparse.hpp>

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <limits>

namespace spool {

namespace detail {

template <class T>
constexpr DType eigen_dtype() {
  if constexpr (std::is_same_v<T, Eigen::half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<T, Eigen::bfloat16>) {
    return DType::bf16;
  } else {
    return dtype_of<T>();
  }
}

/// The first element of a dense tensor of any strides, checked for dtype and rank.
void* eigen_data(const char* who, const Tensor& x, DType dtype, int64_t rank, bool writable);
/// Contiguous host arrays with values of `dtype`. Refuses a size or a count beyond `max_index`.
CsrArrays eigen_arrays(const Tensor& x, DType dtype, int64_t max_index);

template <class T, class Matrix>
using ConstLike = std::conditional_t<std::is_const_v<T>, const Matrix, Matrix>;

}  // namespace detail

/// A tensor over the memory of a matrix, array, map or block, which must outlive it. What is a vector at
/// compile time gives one dim. What is const gives a read-only tensor.
template <class Dense, class Plain = std::remove_cvref_t<Dense>>
requires std::is_base_of_v<Eigen::DenseBase<Plain>, Plain> Tensor borrow(Dense&& dense) {
  static_assert((Plain::Flags & Eigen::DirectAccessBit) != 0,
                "an expression has no memory: evaluate it first");
  static_assert(std::is_lvalue_reference_v<Dense> || !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
                "a temporary matrix would be gone before the tensor");
  const Shape shape = Plain::IsVectorAtCompileTime ? Shape{dense.size()} : Shape{dense.rows(), dense.cols()};
  const Shape strides =
      Plain::IsVectorAtCompileTime ? Shape{dense.innerStride()} : Shape{dense.rowStride(), dense.colStride()};
  constexpr bool read_only = std::is_const_v<std::remove_pointer_t<decltype(dense.data())>>;
  return detail::borrow_memory(dense.data(), detail::eigen_dtype<typename Plain::Scalar>(), shape, &strides,
                               read_only);
}

/// What eigen_matrix() gives.
template <class T>
using EigenMatrixMap =
    Eigen::Map<detail::ConstLike<
                   T, Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>,
               Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;
/// What eigen_vector() gives.
template <class T>
using EigenVectorMap =
    Eigen::Map<detail::ConstLike<T, Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, 1>>,
               Eigen::Unaligned, Eigen::InnerStride<>>;

/// A map over the memory of a tensor of any strides, which must outlive it. T is checked against the dtype;
/// make it const for a read-only tensor.
template <class T>
EigenMatrixMap<T> eigen_matrix(const Tensor& x) {
  constexpr DType dtype = detail::eigen_dtype<std::remove_const_t<T>>();
  T* data = static_cast<T*>(detail::eigen_data("eigen_matrix", x, dtype, 2, !std::is_const_v<T>));
  return {data, x.size(0), x.size(1), {x.strides()[0], x.strides()[1]}};
}
/// As eigen_matrix(), for a tensor of one dim.
template <class T>
EigenVectorMap<T> eigen_vector(const Tensor& x) {
  constexpr DType dtype = detail::eigen_dtype<std::remove_const_t<T>>();
  T* data = static_cast<T*>(detail::eigen_data("eigen_vector", x, dtype, 1, !std::is_const_v<T>));
  return {data, x.size(0), Eigen::InnerStride<>(x.strides()[0])};
}

/// A CSR copy of a sparse matrix or expression, in either storage order, compressed or not.
template <class Sparse>
Tensor sparse_csr(const Eigen::SparseMatrixBase<Sparse>& matrix) {
  using Scalar = typename Sparse::Scalar;
  Eigen::SparseMatrix<Scalar, Eigen::RowMajor, int64_t> rows = matrix;
  rows.makeCompressed();
  const Shape entries{rows.nonZeros()};
  return sparse_csr(
      borrow(rows.outerIndexPtr(), {rows.rows() + 1}), borrow(rows.innerIndexPtr(), entries),
      detail::borrow_memory(rows.valuePtr(), detail::eigen_dtype<Scalar>(), entries, nullptr, true),
      {rows.rows(), rows.cols()});
}

/// A copy of a CSR tensor, with its values converted to T.
template <class T, int order = Eigen::RowMajor, class Index = int>
Eigen::SparseMatrix<T, order, Index> eigen_sparse(const Tensor& x) {
  const CsrArrays arrays =
      detail::eigen_arrays(x, detail::eigen_dtype<T>(), std::numeric_limits<Index>::max());
  const auto row_ptr = arrays.row_ptr.to_vector<Index>();
  const auto cols = arrays.cols.to_vector<Index>();
  return Eigen::Map<const Eigen::SparseMatrix<T, Eigen::RowMajor, Index>>(
      x.size(0), x.size(1), arrays.cols.numel(), row_ptr.data(), cols.data(),
      eigen_vector<const T>(arrays.values).data());
}

}  // namespace spool
