// Linear algebra on the last two dims; those before them are a batch. On the CPU only.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool::linalg {

/// The x with `a x = b`, where `b` is [..., n, k], [n], or has the shape of `a` without its last dim.
Tensor solve(const Tensor& a, const Tensor& b);

/// The options of solve_triangular().
struct SolveTriangularOptions {
  bool upper;                  ///< Which triangle of `a` is read.
  bool left = true;            ///< False solves `x a = b`.
  bool unitriangular = false;  ///< Takes the diagonal for ones.
};
/// Solves `a x = b` for a triangular `a`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, SolveTriangularOptions options);

/// The inverse.
Tensor inv(const Tensor& a);
/// The determinant.
Tensor det(const Tensor& a);

/// What slogdet() gives.
struct SlogdetResult {
  Tensor sign;       ///< Of the determinant.
  Tensor logabsdet;  ///< The logarithm of its size.
};
/// Of a singular matrix, 0 and -inf.
SlogdetResult slogdet(const Tensor& a);

/// For the functions of symmetric matrices.
struct TriangleOptions {
  bool upper = false;  ///< Which triangle of a symmetric matrix is read. Its gradient is symmetric.
};
/// The lower triangular L with `a = L L^T`, or with `upper` its transpose.
Tensor cholesky(const Tensor& a, TriangleOptions options = {});

/// What eigh() gives.
struct EighResult {
  Tensor eigenvalues;   ///< Ascending.
  Tensor eigenvectors;  ///< In the columns, each with either sign.
};
/// The eigenvalues and eigenvectors of a symmetric matrix.
EighResult eigh(const Tensor& a, TriangleOptions options = {});
/// Its eigenvalues alone.
Tensor eigvalsh(const Tensor& a, TriangleOptions options = {});

/// Whether Q is square (complete), or has only the columns that R needs.
enum class QrMode { reduced, complete };
/// The options of qr().
struct QrOptions {
  QrMode mode = QrMode::reduced;  ///< With `complete`, Q is square, and a tall matrix has no gradient.
};
/// What qr() gives.
struct QrResult {
  Tensor Q;  ///< Has orthonormal columns.
  Tensor R;  ///< Upper triangular.
};
/// Factorizes `a = Q R`.
QrResult qr(const Tensor& a, QrOptions options = {});

/// The options of svd().
struct SvdOptions {
  bool full_matrices = true;  ///< Makes U and Vh square. The vectors that this adds pass no gradient.
};
/// What svd() gives.
struct SvdResult {
  Tensor U;   ///< The left singular vectors, as columns.
  Tensor S;   ///< Descending.
  Tensor Vh;  ///< The right ones, as rows.
};
/// Factorizes `a = U diag(S) Vh`.
SvdResult svd(const Tensor& a, SvdOptions options = {});
/// The singular values alone.
Tensor svdvals(const Tensor& a);

/// The options of lstsq().
struct LstsqOptions {
  /// Singular values up to this share of the largest count as 0. By default epsilon times the longer side.
  std::optional<double> rcond = {};
};
/// What lstsq() gives.
struct LstsqResult {
  Tensor solution;  ///< The `x` that brings `a x` nearest to `b`.
  Tensor rank;      ///< i64
};
/// The shortest x that minimises `|a x - b|`, with `b` as in solve().
LstsqResult lstsq(const Tensor& a, const Tensor& b, LstsqOptions options = {});

}  // namespace spool::linalg
