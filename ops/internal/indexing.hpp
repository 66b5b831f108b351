// The kernel ops behind indexing and nonzero. None checks the values of its indices: see checks.hpp.
#pragma once
#include <spool/ops/indexing.hpp>

#include "core/internal/op.hpp"

namespace spool::detail {

/// No checked index has this value, so by default `skipped` affects only indices that the library made.
inline constexpr int64_t no_index = -1;

struct GatherAttrs {
  int64_t dim;
  int64_t skipped = no_index;  ///< This index gives zeros.
};
/// Inputs: x, in strides that let the dims before `dim`, and those after it, be walked as one; a contiguous
/// index. Result: `out[i] = x[index[i]]`, in any dtype.
extern const Op gather_op;

struct SpreadAttrs {
  const char* who;
  int64_t dim;
  int64_t accumulate;          ///< Adds, which f16 and bf16 cannot; otherwise the last write wins.
  int64_t run = 1;             ///< Above 1 only with `from`.
  int64_t skipped = no_index;  ///< Nothing is written for this value of `to`.
};
/// Inputs: x, which it updates; collection; to; optionally from. For each i in order and each `c < run`,
/// writes `collection[from[i] + c]` to `x[to[i] + c]`. Without `from`, collection is shaped as gather_op's
/// result.
extern const Op spread_op;

struct ScatterReduceAttrs {
  int64_t dim;
  int64_t reduce;  ///< A Reduce: prod, amax or amin.
};
/// Inputs: x and a source, both f32, f64 or i64; an i64 vector `to`. Result: x with each `source[i]`, in
/// order, reduced into `x[to[i]]`. NaN wins.
extern const Op scatter_reduce_op;

/// The writes of scatter() and its kin, checked, as writes of whole sub-tensors: `source[i]` goes to
/// `x[to[i]]`.
struct Scattering {
  Scattering(const char* who, const Tensor& target, int64_t along, const Tensor& index, const Tensor& values);

  Tensor x;  ///< The target, perhaps flattened.
  Tensor source;
  Tensor to;
  int64_t dim = 0;
};

/// gather_op on tensors of any strides.
Tensor gather_unchecked(const Tensor& x, const Tensor& index, const GatherAttrs& attrs);
/// Its adjoint, for an x of `shape`.
Tensor gather_adjoint(const Shape& shape, const Tensor& collection, const Tensor& index,
                      const GatherAttrs& attrs);

/// `shape` with all of `index_shape` in the place of `dim`.
Shape gathered_shape(const char* who, const Shape& shape, const Shape& index_shape, int64_t dim);
/// `dim` counted from the start; refuses a scalar, which has no sub-tensors.
int64_t indexed_dim(const char* who, const Tensor& x, int64_t dim);

/// Elements are counted, and their coordinates written, in blocks of this many: a multiple of 64. It only
/// sets how finely threads share the work.
inline constexpr int64_t nonzero_block = 8192;

/// Input: x. Results, all i64: one flag bit per element, 64 to a word from the lowest bit up; for each block,
/// how many flags are set in those before it; as a scalar, how many are set in all.
extern const Op flag_nonzero_op;

struct CoordinatesAttrs {
  Shape shape;  ///< Of x.
  int64_t size;
  int64_t fill;
};
/// Inputs: the three results above. Result: i64 [size, rank], the coordinates of the first flags, then
/// `fill`.
extern const Op coordinates_op;

}  // namespace spool::detail
