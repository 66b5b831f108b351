// What the ops on batches of matrices share.
#pragma once
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"

namespace spool::detail {

inline Tensor transposed_matrices(const Tensor& x) { return transpose(x, -2, -1); }

inline Shape batch_of_matrices(const Shape& shape) {
  return shape.erased(shape.rank() - 1).erased(shape.rank() - 2);
}

inline Shape matrices_shape(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// One identity, as wide as the matrices of `x`.
inline Tensor identity_for(const Tensor& x) { return eye(x.size(-1), x.dtype()).to(x.device()); }

inline void require_matrices(const char* who, const Tensor& a) {
  require_defined(who, a);
  require_floating(who, a.dtype());
  if (a.is_sparse()) fail(who, "needs a dense tensor; call to_dense() first");
  if (a.dim() < 2) fail(who, "needs a matrix or a batch of them, got {}", a.shape());
}

inline void require_square_matrices(const char* who, const Tensor& a) {
  require_matrices(who, a);
  if (a.size(-1) != a.size(-2)) fail(who, "needs square matrices, got {}", a.shape());
}

/// Checks `b` against `a`. True if it holds vectors, by PyTorch's rule.
bool check_right_sides(const char* who, const Tensor& a, const Tensor& b, bool may_be_vectors = true);

}  // namespace spool::detail
