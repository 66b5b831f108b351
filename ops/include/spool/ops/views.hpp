// Other shapes for the same values. Those before cat, but for some reshapes, share their input's memory.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// One size may be -1. Copies only if the strides leave no other way.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the dims from `start_dim` to `end_dim`.
Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1);
/// Drops all dims of size 1, or `dim` if it has that size.
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, int64_t dim);
/// A view with a new dim of size 1.
Tensor unsqueeze(const Tensor& x, int64_t dim);
/// A view with two dims swapped.
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
/// A view with the dims in that order.
Tensor permute(const Tensor& x, const Shape& dims);
/// Repeats dims of size 1, and adds leading ones; -1 keeps a size.
Tensor expand(const Tensor& x, const Shape& shape);

/// As Python's `x[start:end:step]` along `dim`: negative bounds count from the end, and both are clamped.
Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end = INT64_MAX, int64_t step = 1);
/// Sub-tensor `index` along `dim`, without that dim.
Tensor select(const Tensor& x, int64_t dim, int64_t index);
/// The elements `[i][i + offset]` of two dims, which give way to one at the end.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Pieces of `size` (the last may be smaller), or of the given sizes.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, int64_t dim = 0);
/// At most `chunks` pieces of equal size, but for the last.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);
/// Every sub-tensor along `dim`. Its backward pass costs one stack, where each select() costs a whole tensor.
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);

/// Joins tensors along a dim that they have.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// Joins tensors along a new dim.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// Reverses these dims. Here an empty list means none.
Tensor flip(const Tensor& x, const DimList& dims);
/// Moves elements up each dim by its shift, and round to the start. Without dims, in the flattened tensor.
Tensor roll(const Tensor& x, const DimList& shifts, const DimList& dims = {});
/// The whole tensor so many times along each dim. Further counts add leading dims; tile() also takes fewer.
Tensor repeat(const Tensor& x, const Shape& times);
/// As repeat(), but leading dims may be left out.
Tensor tile(const Tensor& x, const Shape& times);
/// Each sub-tensor along `dim` so many times, or each element of the flattened tensor.
Tensor repeat_interleave(const Tensor& x, int64_t repeats, int64_t dim);
Tensor repeat_interleave(const Tensor& x, int64_t repeats);
/// With a count for each sub-tensor, which a compiled step cannot read.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, int64_t dim);
/// The matrix that has a vector as this diagonal, or this diagonal of a matrix.
Tensor diag(const Tensor& x, int64_t diagonal = 0);
/// From [..., channels * factor * factor, height, width] to [..., channels, height * factor, width * factor].
Tensor pixel_shuffle(const Tensor& x, int64_t factor);

}  // namespace spool
