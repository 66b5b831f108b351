// Other shapes for the same values. All but cat, stack and some reshapes share their input's memory.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// One size may be -1. Copies only if the strides leave no other way.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1);
/// Drops all dims of size 1, or `dim` if it has that size.
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, int64_t dim);
Tensor unsqueeze(const Tensor& x, int64_t dim);
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
Tensor permute(const Tensor& x, const Shape& dims);
/// Repeats dims of size 1, and adds leading ones; -1 keeps a size.
Tensor expand(const Tensor& x, const Shape& shape);

/// As Python's `x[start:end:step]` along `dim`: negative bounds count from the end, and both are clamped.
Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end = INT64_MAX, int64_t step = 1);
/// Sub-tensor `index` along `dim`, without that dim.
Tensor select(const Tensor& x, int64_t dim, int64_t index);
/// Pieces of `size` (the last may be smaller), or of the given sizes.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, int64_t dim = 0);
/// At most `chunks` pieces of equal size, but for the last.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);
/// Every sub-tensor along `dim`. Its backward pass costs one stack, where each select() costs a whole tensor.
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace spool
