// Reads and writes of sub-tensors by index. Indices are i32 or i64, count from 0, and are always checked.
// Below, `x[i]` is sub-tensor `i` along `dim`. Repeated indices add up in the order in which they are given.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// `out[i] = x[index[i]]`; the whole shape of `index` replaces `dim`. Takes the rows of a CSR tensor too.
Tensor gather(const Tensor& x, const Tensor& index, int64_t dim = 0);
/// PyTorch's gather has another meaning: use take_along_dim(x, index, dim).
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) = delete;
/// `x[index[i]] += collection[i]`, the adjoint of gather().
Tensor spread_for_gather(const Tensor& x, const Tensor& collection, const Tensor& index, int64_t dim = 0);

/// `out[dst_index[i] + c] = x[src_index[i] + c]` for `c < copy_num`. With n indices, `out` has `n * copy_num`
/// slots. Those that are not written are 0, and the last write wins.
Tensor copy_indexed(const Tensor& x, int64_t dim, const Tensor& src_index, const Tensor& dst_index,
                    int64_t copy_num = 1);
/// `x[src_index[i] + c] += collection[coll_index[i] + c]` for `c < copy_num`.
Tensor spread_for_copy_indexed(const Tensor& x, const Tensor& collection, int64_t dim,
                               const Tensor& src_index, const Tensor& coll_index, int64_t copy_num = 1);

/// `x[src_index[i]] = collection[coll_index[i]]`; the last write wins.
Tensor spread(const Tensor& x, const Tensor& collection, int64_t dim, const Tensor& src_index,
              const Tensor& coll_index);

/// These write into their first argument and return it. A source that shares its memory is read first.
Tensor spread_for_gather_(const Tensor& x, const Tensor& collection, const Tensor& index, int64_t dim = 0);
/// spread_for_copy_indexed(), in place.
Tensor spread_for_copy_indexed_(const Tensor& x, const Tensor& collection, int64_t dim,
                                const Tensor& src_index, const Tensor& coll_index, int64_t copy_num = 1);
/// spread(), in place.
Tensor spread_(const Tensor& x, const Tensor& collection, int64_t dim, const Tensor& src_index,
               const Tensor& coll_index);
/// `out` has any length along `dim`, and keeps the slots that are not written.
Tensor copy_indexed_(const Tensor& out, const Tensor& x, int64_t dim, const Tensor& src_index,
                     const Tensor& dst_index, int64_t copy_num = 1);

/// gather() with an index of at most one dim; the result has the rank of `x`.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);

/// One element per index: for dim 1, `out[i][j][k] = x[i][index[i][j][k]][k]`. The two have the same rank,
/// and broadcast along the other dims. Without a dim, both are flattened.
Tensor take_along_dim(const Tensor& x, const Tensor& index, int64_t dim);
Tensor take_along_dim(const Tensor& x, const Tensor& index);
/// The adjoint of take_along_dim(): for dim 1, `x[i][index[i][j][k]][k] += source[i][j][k]`, in a new tensor.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

/// The same with `=` for `+=`; the last write wins.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, Number value);

/// How scatter_reduce() combines the values of one place.
enum class Reduce { sum, prod, mean, amax, amin };
/// The options of scatter_reduce().
struct ScatterReduceOptions {
  bool include_self = true;  ///< Whether an element of `x` takes part, where the index names it.
};
/// The same with any of these reductions. Tied extremes share the gradient, and a mean of integers is
/// floored.
Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Reduce reduce,
                      ScatterReduceOptions options = {});

/// `x[index[i]] += alpha * source[i]` in a new tensor, for an index of at most one dim.
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Number alpha = 1);

/// For each number up to the largest in the vector `x`, its i64 count, or the sum of its `weights`.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, int64_t minlength = 0);

/// The coordinates of row-major positions in `shape`: one i64 tensor like `indices` per dim.
std::vector<Tensor> unravel_index(const Tensor& indices, const Shape& shape);

}  // namespace spool
