// Orderings along one dim. All are stable, and count NaN as larger than any number.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// As in `auto [values, indices] = sort(x)`. The values have a gradient; the indices are i64.
struct ValuesAndIndices {
  Tensor values;   ///< What was chosen.
  Tensor indices;  ///< Where along the dim each stood, as i64.
};

/// Orders each line along `dim`. Equal values keep their order.
ValuesAndIndices sort(const Tensor& x, int64_t dim = -1, bool descending = false);
/// The indices of sort().
Tensor argsort(const Tensor& x, int64_t dim = -1, bool descending = false);
/// The `k` largest or smallest, the most extreme first.
ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim = -1, bool largest = true);

/// The extremes along `dim`, and where they first occur. Only that element receives the gradient.
ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim = false);
ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim = false);

/// A flag comes after the dim, and the larger of a tensor and a number is clamp_min().
void sort(const Tensor& x, detail::NoDim auto, bool = false) = delete;
void argsort(const Tensor& x, detail::NoDim auto, bool = false) = delete;
void topk(const Tensor& x, int64_t k, detail::NoDim auto, bool = false) = delete;
void max(const Tensor& x, detail::NoDim auto, bool = false) = delete;
void min(const Tensor& x, detail::NoDim auto, bool = false) = delete;

}  // namespace spool
