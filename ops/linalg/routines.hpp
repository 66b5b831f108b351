// The kernels of linear algebra. All inputs have one batch shape, and all compute in f64.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

struct LinalgAttrs {
  const char* who;
  int64_t upper = 0;
  int64_t unit_diagonal = 0;
  int64_t vectors = 0;  ///< Of eigh and svd: they follow the values among the results.
  int64_t full = 0;     ///< Q or U is square.
};

void choose_solve(const Call& call, Kernel& kernel);
void choose_solve_triangular(const Call& call, Kernel& kernel);
/// The determinant, its sign, and the logarithm of its magnitude.
void choose_determinant(const Call& call, Kernel& kernel);
void choose_cofactors(const Call& call, Kernel& kernel);
void choose_cholesky(const Call& call, Kernel& kernel);
void choose_eigh(const Call& call, Kernel& kernel);
void choose_qr(const Call& call, Kernel& kernel);
/// S, U and Vh of matrices that are not wide.
void choose_svd(const Call& call, Kernel& kernel);

}  // namespace spool::detail
