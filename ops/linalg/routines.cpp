// Eigen compiles slowly, so each decomposition is instantiated once, and the routines share what they can.
#include "ops/linalg/routines.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/private_eigen.hpp"
// Only after that header.
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

namespace spool::detail {
namespace {

using Matrix = Eigen::MatrixXd;
using Lu = Eigen::PartialPivLU<Matrix>;

/// One element of the batch. A routine may overwrite its inputs.
struct Problem {
  Matrix a;
  Matrix b;
  Matrix results[3];
};
/// Gives null, or the rule of a Fault, whose value is the place in the batch.
using Routine = const char* (*)(const LinalgAttrs&, Problem&);

constexpr const char* singular = "the matrix is singular (batch element {})";
constexpr const char* indefinite = "the matrix is not positive definite (batch element {})";
constexpr const char* not_finite = "the matrix holds a NaN or an infinity (batch element {})";
constexpr const char* no_convergence = "the iteration does not converge (batch element {})";
constexpr const char* no_memory = "out of memory (batch element {})";

/// Whether a pivot is no more than the rounding error of the sum that it came from. Unlike a comparison with
/// the largest pivot, this lets a badly scaled matrix pass.
bool is_singular(const Matrix& lu) {
  for (int64_t k = 0; k < lu.rows(); ++k) {
    double terms = 0;
    for (int64_t j = 0; j < k; ++j) terms += std::abs(lu(k, j) * lu(j, k));
    if (lu(k, k) == 0 || std::abs(lu(k, k)) < static_cast<double>(k) * DBL_EPSILON * terms) return true;
  }
  return false;
}

void substitute_back(const Matrix& upper, Matrix& x) {
  if (x.size() > 0) upper.triangularView<Eigen::Upper>().solveInPlace(x);
}

/// `factors` are those of `lu`, perhaps with other pivots.
Matrix solved(const Lu& lu, const Matrix& factors, const Matrix& b) {
  Matrix x(b.rows(), b.cols());
  if (x.size() == 0) return x;
  for (int64_t i = 0; i < b.rows(); ++i) x.row(lu.permutationP().indices()[i]) = b.row(i);
  factors.triangularView<Eigen::UnitLower>().solveInPlace(x);
  substitute_back(factors, x);
  return x;
}

const char* solve(const LinalgAttrs& /*attrs*/, Problem& p) {
  const Lu lu(p.a);
  if (is_singular(lu.matrixLU())) return singular;
  p.results[0] = solved(lu, lu.matrixLU(), p.b);
  return nullptr;
}

const char* solve_triangular(const LinalgAttrs& attrs, Problem& p) {
  for (int64_t k = 0; k < p.a.rows(); ++k) {
    if (attrs.unit_diagonal != 0) p.a(k, k) = 1;
    if (p.a(k, k) == 0) return singular;
  }
  // Read backwards, a lower triangle is an upper one.
  const auto turn = [&](Matrix& m) {
    if (attrs.upper == 0) std::reverse(m.data(), m.data() + m.size());
  };
  turn(p.a);
  turn(p.b);
  substitute_back(p.a, p.b);
  turn(p.b);
  p.results[0].swap(p.b);
  return nullptr;
}

/// As a fraction and a power of two, so that no partial product overflows.
struct Determinant {
  Determinant(const Lu& lu, const Matrix& factors)
      : fraction(static_cast<double>(lu.permutationP().determinant())) {
    for (int64_t k = 0; k < factors.rows(); ++k) {
      int more = 0;
      fraction = std::frexp(fraction * factors(k, k), &more);
      exponent += more;
    }
  }
  double value() const { return std::ldexp(fraction, exponent); }

  double fraction;
  int exponent = 0;
};

const char* determinant(const LinalgAttrs& /*attrs*/, Problem& p) {
  const Lu lu(p.a);
  const Determinant found(lu, lu.matrixLU());
  const double sign = found.fraction > 0 ? 1 : found.fraction < 0 ? -1 : 0;
  p.results[0].setConstant(1, 1, found.value());
  p.results[1].setConstant(1, 1, sign);
  p.results[2].setConstant(1, 1, std::log(std::abs(found.fraction)) + found.exponent * std::log(2.0));
  return nullptr;
}

const char* cofactors(const LinalgAttrs& /*attrs*/, Problem& p) {
  const Lu lu(p.a);
  Matrix factors = lu.matrixLU();
  // Cofactors are polynomials, so a singular matrix has those of one that is a rounding error away.
  double largest = 0;
  for (int64_t i = 0; i < factors.size(); ++i) largest = std::max(largest, std::abs(p.a(i)));
  for (int64_t k = 0; k < factors.rows(); ++k) {
    if (factors(k, k) == 0) factors(k, k) = DBL_EPSILON * (largest > 0 ? largest : DBL_EPSILON);
  }
  const Matrix inverse = solved(lu, factors, Matrix::Identity(p.a.rows(), p.a.rows()));
  p.results[0] = inverse.transpose() * Determinant(lu, factors).value();
  return nullptr;
}

void clear_above_diagonal(Matrix& m) { m.triangularView<Eigen::StrictlyUpper>().setZero(); }

bool is_finite(const Matrix& m) {
  return std::all_of(m.data(), m.data() + m.size(), [](double value) { return std::isfinite(value); });
}

const char* cholesky(const LinalgAttrs& /*attrs*/, Problem& p) {
  clear_above_diagonal(p.a);
  if (!is_finite(p.a)) return not_finite;
  const Eigen::LLT<Matrix> llt(p.a);
  if (llt.info() != Eigen::Success) return indefinite;
  p.results[0] = llt.matrixLLT();
  clear_above_diagonal(p.results[0]);
  return nullptr;
}

const char* eigh(const LinalgAttrs& attrs, Problem& p) {
  if (p.a.size() == 0) return nullptr;
  clear_above_diagonal(p.a);
  if (!is_finite(p.a)) return not_finite;
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(
      p.a, attrs.vectors != 0 ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return no_convergence;
  p.results[0] = solver.eigenvalues();
  if (attrs.vectors != 0) p.results[1] = solver.eigenvectors();
  return nullptr;
}

using Qr = Eigen::HouseholderQR<Matrix>;

Matrix top_of_r(const Qr& factors, int64_t rows) {
  Matrix r = factors.matrixQR().topRows(rows);
  r.triangularView<Eigen::StrictlyLower>().setZero();
  return r;
}

/// Q times the first `columns` of an identity whose top left corner is `corner`.
Matrix q_times(const Qr& factors, const Matrix& corner, int64_t columns) {
  Matrix product = Matrix::Identity(factors.rows(), columns);
  product.topLeftCorner(corner.rows(), corner.cols()) = corner;
  factors.householderQ().applyThisOnTheLeft(product);
  return product;
}

const char* qr(const LinalgAttrs& attrs, Problem& p) {
  const int64_t inner = attrs.full != 0 ? p.a.rows() : std::min(p.a.rows(), p.a.cols());
  const Qr factors(p.a);
  p.results[0] = q_times(factors, {}, inner);
  p.results[1] = top_of_r(factors, inner);
  return nullptr;
}

const char* svd(const LinalgAttrs& attrs, Problem& p) {
  if (!is_finite(p.a)) return not_finite;
  const int64_t n = p.a.cols();
  if (n == 0) {
    p.results[1] = Matrix::Identity(p.a.rows(), attrs.full != 0 ? p.a.rows() : 0);
    return nullptr;
  }
  // Householder's sums of squares must neither overflow nor vanish.
  int exponent = 0;
  std::frexp(p.a.cwiseAbs().maxCoeff(), &exponent);
  const double scale = std::ldexp(1.0, std::clamp(exponent, -1000, 1000));
  p.a /= scale;
  const Qr factors(p.a);
  const Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner> square(
      top_of_r(factors, n), attrs.vectors != 0 ? Eigen::ComputeFullU | Eigen::ComputeFullV : 0);
  p.results[0] = square.singularValues() * scale;
  if (attrs.vectors == 0) return nullptr;
  p.results[1] = q_times(factors, square.matrixU(), attrs.full != 0 ? p.a.rows() : n);
  p.results[2] = square.matrixV().transpose();
  return nullptr;
}

template <class T>
void load(Matrix& m, const T* batch, int64_t at, int64_t rows, int64_t columns) {
  m.resize(rows, columns);
  const T* from = batch + at * m.size();
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) m(i, j) = *from++;
  }
}

template <class T>
void store(const Matrix& m, T* batch, int64_t at) {
  T* to = batch + at * m.size();
  for (int64_t i = 0; i < m.rows(); ++i) {
    for (int64_t j = 0; j < m.cols(); ++j) *to++ = static_cast<T>(m(i, j));
  }
}

/// Runs `routine` on each element of the batch, and reports the first that fails.
void set_routine(Routine routine, const Call& call, Kernel& kernel) {
  const auto attrs = call.attrs.as<LinalgAttrs>();
  const Shape& shape = call.in(0).shape;
  const int64_t rows = shape[shape.rank() - 2], columns = shape.back();
  const int64_t count = shape.erased(shape.rank() - 1).erased(shape.rank() - 2).numel();
  const bool has_sides = call.has(1);
  const int64_t sides = has_sides ? call.in(1).shape.back() : 0;
  const size_t results = call.results.size();
  const int workers = workers_for(count * 300 + call.in(0).numel * (std::min(rows, columns) + sides) / 4);
  kernel.scratch_bytes = workers * int64_t{sizeof(Fault)};
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=](const Buffers& buffers) {
      auto* faults = static_cast<Fault*>(buffers.scratch);
      std::fill_n(faults, workers, Fault());
      parallel_for(workers, count, [&](int64_t at, int64_t end, int worker) {
        try {
          for (Problem problem; at < end; ++at) {
            load(problem.a, buffers.in<T>(0), at, rows, columns);
            if (has_sides) load(problem.b, buffers.in<T>(1), at, rows, sides);
            faults[worker] = {attrs.who, routine(attrs, problem), at};
            if (faults[worker]) return;
            for (size_t i = 0; i < results; ++i) store(problem.results[i], buffers.out<T>(i), at);
          }
        } catch (const std::bad_alloc&) {
          faults[worker] = {attrs.who, no_memory, at};
        }
      });
      return *std::find_if(faults, faults + workers - 1, [](const Fault& f) { return f.rule != nullptr; });
    });
  });
}

}  // namespace

void choose_solve(const Call& call, Kernel& kernel) { set_routine(solve, call, kernel); }
void choose_solve_triangular(const Call& call, Kernel& kernel) {
  set_routine(solve_triangular, call, kernel);
}
void choose_determinant(const Call& call, Kernel& kernel) { set_routine(determinant, call, kernel); }
void choose_cofactors(const Call& call, Kernel& kernel) { set_routine(cofactors, call, kernel); }
void choose_cholesky(const Call& call, Kernel& kernel) { set_routine(cholesky, call, kernel); }
void choose_eigh(const Call& call, Kernel& kernel) { set_routine(eigh, call, kernel); }
void choose_qr(const Call& call, Kernel& kernel) { set_routine(qr, call, kernel); }
void choose_svd(const Call& call, Kernel& kernel) { set_routine(svd, call, kernel); }

}  // namespace spool::detail
