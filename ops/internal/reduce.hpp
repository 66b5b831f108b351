// The reductions that have kernels, and argsort. Each takes one contiguous input, and gives one result.
#pragma once
#include "core/internal/op.hpp"

namespace spool::detail {

/// Reduces the adjacent dims [first, end). Other sets of dims take several ops.
struct ReduceAttrs {
  int64_t first;
  int64_t end;
  int64_t keepdim;
};
/// The input as [outer, size, inner], where `size` is what is reduced.
AroundDim around_reduced(const Shape& shape, const ReduceAttrs& attrs);

/// Integers and booleans give i64.
extern const Op sum_op;
extern const Op mean_op;
/// NaN wins. The reduced size is not 0, here and in the next two.
extern const Op amax_op;
extern const Op amin_op;
/// The i64 place, within the reduced dims, of the first NaN or else the first extreme.
extern const Op argmax_op;
extern const Op argmin_op;

struct CumsumAttrs {
  int64_t dim;
  int64_t reverse;  ///< Sums from the end of the dim.
};
/// On f32, f64 or i64.
extern const Op cumsum_op;

/// A checked set of dims.
class DimSet {
 public:
  /// An empty list means all dims.
  DimSet(const char* who, const DimList& dims, int64_t rank);
  explicit DimSet(const ReduceAttrs& run) : mask_((1U << run.end) - (1U << run.first)) {}
  bool has(int64_t dim) const { return dim >= 0 && (mask_ >> dim & 1U) != 0; }
  /// How many elements of `shape` go into each result.
  int64_t count(const Shape& shape) const;
  Shape reduced(const Shape& shape, bool keepdim) const;
  /// The last adjacent dims of the set that lie before `end`; none if `first == end`.
  ReduceAttrs run_before(int64_t end, bool keepdim) const;

 private:
  uint32_t mask_ = 0;
};

/// f16 and bf16 as f32, so that a function made of several ops rounds only once, at its end.
Tensor widened(const Tensor& x);

struct ArgsortAttrs {
  int64_t dim;
  int64_t count;  ///< How many places to give, from the front of the order.
  int64_t descending;
};
/// From a contiguous tensor of at least one dim, the i64 places that order it along `dim`. Ties keep their
/// order, and NaN is larger than any number.
extern const Op argsort_op;

}  // namespace spool::detail
