// Linear algebra on the last two dims; those before them are a batch. On the CPU only.
#pragma once
#include <spool/core/tensor.hpp>

#include <optional>

namespace spool::linalg {

/// The x with `a x = b`, where `b` is [..., n, k], [n], or has the shape of `a` without its last dim.
Tensor solve(const Tensor& a, const Tensor& b);

struct SolveTriangularOptions {
  bool upper;                  ///< Which triangle of `a` is read.
  bool left = true;            ///< False solves `x a = b`.
  bool unitriangular = false;  ///< Takes the diagonal for ones.
};
Tensor solve_triangular(const Tensor& a, const Tensor& b, SolveTriangularOptions options);

Tensor inv(const Tensor& a);
Tensor det(const Tensor& a);

struct SlogdetResult {
  Tensor sign;
  Tensor logabsdet;
};
/// Of a singular matrix, 0 and -inf.
SlogdetResult slogdet(const Tensor& a);

struct TriangleOptions {
  bool upper = false;  ///< Which triangle of a symmetric matrix is read. Its gradient is symmetric.
};
/// The lower triangular L with `a = L L^T`, or with `upper` its transpose.
Tensor cholesky(const Tensor& a, TriangleOptions options = {});

struct EighResult {
  Tensor eigenvalues;   ///< Ascending.
  Tensor eigenvectors;  ///< In the columns, each with either sign.
};
EighResult eigh(const Tensor& a, TriangleOptions options = {});
Tensor eigvalsh(const Tensor& a, TriangleOptions options = {});

enum class QrMode { reduced, complete };
struct QrOptions {
  QrMode mode = QrMode::reduced;  ///< With `complete`, Q is square, and a tall matrix has no gradient.
};
struct QrResult {
  Tensor Q;
  Tensor R;
};
QrResult qr(const Tensor& a, QrOptions options = {});

struct SvdOptions {
  bool full_matrices = true;  ///< Makes U and Vh square. The vectors that this adds pass no gradient.
};
struct SvdResult {
  Tensor U;
  Tensor S;  ///< Descending.
  Tensor Vh;
};
SvdResult svd(const Tensor& a, SvdOptions options = {});
Tensor svdvals(const Tensor& a);

struct LstsqOptions {
  /// Singular values up to this share of the largest count as 0. By default epsilon times the longer side.
  std::optional<double> rcond = {};
};
struct LstsqResult {
  Tensor solution;
  Tensor rank;  ///< i64
};
/// The shortest x that minimises `|a x - b|`, with `b` as in solve().
LstsqResult lstsq(const Tensor& a, const Tensor& b, LstsqOptions options = {});

}  // namespace spool::linalg
