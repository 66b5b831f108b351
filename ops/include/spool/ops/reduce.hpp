// Reductions. `dims` is one dim or a list; an empty list means all of them. With `keepdim` the reduced dims
// stay, with size 1.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// Integers and booleans give i64.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const DimList& dims, bool keepdim = false);
/// The mean over `dims`, or over all.
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const DimList& dims, bool keepdim = false);

/// NaN wins. Tied elements share the gradient evenly.
Tensor amax(const Tensor& x, const DimList& dims = {}, bool keepdim = false);
/// The least value over `dims`, or over all.
Tensor amin(const Tensor& x, const DimList& dims = {}, bool keepdim = false);
Tensor max(const Tensor& x);
/// The least value, and along a dim its place too.
Tensor min(const Tensor& x);

/// The i64 place of the first extreme, or of the first NaN. Without `dim`, in the flattened tensor.
Tensor argmax(const Tensor& x);
Tensor argmax(const Tensor& x, int64_t dim, bool keepdim = false);
/// The place of the least value.
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, int64_t dim, bool keepdim = false);
void argmax(const Tensor& x, detail::NoDim auto, bool = false) = delete;
void argmin(const Tensor& x, detail::NoDim auto, bool = false) = delete;

/// The options of var() and stddev().
struct VarianceOptions {
  double correction = 1;  ///< Subtracted from the count in the divisor: 0 gives the population's variance.
  bool keepdim = false;   ///< The reduced dims stay, with a size of 1.
};
/// The variance over `dims`, or over all.
Tensor var(const Tensor& x, const DimList& dims = {}, VarianceOptions options = {});
/// PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Tensor& x, const DimList& dims = {}, VarianceOptions options = {});

/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const DimList& dims, bool keepdim = false);

/// Whether any or all elements are not zero, as booleans.
Tensor any(const Tensor& x, const DimList& dims = {}, bool keepdim = false);
/// Whether no element over `dims` is 0.
Tensor all(const Tensor& x, const DimList& dims = {}, bool keepdim = false);

/// Running sums along `dim`. Integers and booleans give i64.
Tensor cumsum(const Tensor& x, int64_t dim);

/// Products, and running ones. Integers and booleans give i64.
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const DimList& dims, bool keepdim = false);
/// The running product along `dim`.
Tensor cumprod(const Tensor& x, int64_t dim);

/// The vector p-norm, for any `p`, 0 and the infinities included. Its gradient at a zero vector is 0.
Tensor norm(const Tensor& x, double p = 2, const DimList& dims = {}, bool keepdim = false);

/// The options of normalize().
struct NormalizeOptions {
  double p = 2;        ///< Which norm.
  int64_t dim = 1;     ///< The dim of the vectors.
  double eps = 1e-12;  ///< Keeps the divisor from 0.
};
/// x / max(norm(x), eps) along one dim.
Tensor normalize(const Tensor& x, NormalizeOptions options = {});

/// From rows [..., n, size] and [..., m, size], the p-norms [..., n, m] of their differences.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);

/// The options of cosine_similarity().
struct CosineSimilarityOptions {
  int64_t dim = 1;    ///< The dim of the vectors.
  double eps = 1e-8;  ///< The least that each norm counts as.
};
/// The cosine of the angle between vectors along one dim. The two are broadcast.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, CosineSimilarityOptions options = {});

}  // namespace spool
