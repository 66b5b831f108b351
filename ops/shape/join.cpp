// cat and split, each the other's backward.
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/indexing.hpp"

namespace spool {

using namespace detail;

namespace {

TensorList join(Inputs pieces, const Attrs& attrs) {
  const int64_t dim = attrs.as<int64_t>();
  Shape shape = pieces[0].shape().replaced(dim, 0);
  DType dtype = pieces[0].dtype();
  for (size_t i = 0; i < pieces.size(); ++i) {
    shape[dim] += pieces[i].size(dim);
    dtype = promote(dtype, pieces[i].dtype());
  }
  const Tensor whole = empty(shape, dtype, pieces[0].device());
  int64_t start = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const int64_t end = start + pieces[i].size(dim);
    slice(whole, dim, std::exchange(start, end), end).copy_(pieces[i]);
  }
  return {whole};
}

void cat_backward(Backward& b) {
  const int64_t dim = b.attrs().as<int64_t>();
  std::vector<int64_t> sizes(b.input_count());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = b.shape(i)[dim];
  const std::vector<Tensor> pieces = split(b.grad(), sizes, dim);
  for (size_t i = 0; i < pieces.size(); ++i) b.set(i, pieces[i]);
}
constexpr Op cat_op{.name = "cat", .decompose = join, .backward = cat_backward, .keeps_half = true};

/// The pieces' sizes are the attrs' owner.
const std::vector<int64_t>& sizes_in(const Attrs& attrs) {
  return *static_cast<const std::vector<int64_t>*>(attrs.owner.get());
}

TensorList cut(Inputs inputs, const Attrs& attrs) {
  TensorList pieces;
  int64_t start = 0;
  for (const int64_t size : sizes_in(attrs)) {
    pieces.push_back(slice(inputs[0], attrs.as<int64_t>(), start, start + size));
    start += size;
  }
  return pieces;
}

void split_backward(Backward& b) {
  const int64_t dim = b.attrs().as<int64_t>();
  const std::vector<int64_t>& sizes = sizes_in(b.attrs());
  std::vector<Tensor> pieces(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) pieces[i] = b.grad(i);
  const Tensor any = *std::ranges::find_if(pieces, &Tensor::defined);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!pieces[i].defined()) pieces[i] = expand(scalar_like(any, 0), b.shape(0).replaced(dim, sizes[i]));
  }
  b.set(0, cat(pieces, dim));
}
constexpr Op split_op{.name = "split", .decompose = cut, .backward = split_backward, .keeps_half = true};

const OpRegistration join_ops{&cat_op, &split_op};

int64_t size_along(const char* who, const Tensor& x, int64_t dim) { return x.size(indexed_dim(who, x, dim)); }

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  if (tensors.empty()) fail("cat", "needs at least one tensor");
  for (const Tensor& tensor : tensors) require_defined("cat", tensor);
  // As in PyTorch, an empty vector goes with any shape, so that a loop can start from one.
  const auto fits_any = [&](size_t i) { return tensors[i].dim() == 1 && tensors[i].numel() == 0; };
  size_t model = 0;
  while (model + 1 < tensors.size() && fits_any(model)) ++model;
  dim = indexed_dim("cat", tensors[model], dim);
  const Shape first = tensors[model].shape();
  TensorList pieces(tensors.begin(), tensors.end());
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (fits_any(i)) pieces[i] = reshape(pieces[i], first.replaced(dim, 0));
    const Shape shape = pieces[i].shape();
    if (shape.rank() != first.rank() || shape.erased(dim) != first.erased(dim)) {
      fail("cat", "shapes may differ only in dim {}, but tensor {} is {} and tensor {} is {}", dim, model,
           first, i, shape);
    }
  }
  return apply_op(cat_op, pieces, dim);
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  if (tensors.empty()) fail("stack", "needs at least one tensor");
  std::vector<Tensor> slabs;
  for (const Tensor& tensor : tensors) {
    require_defined("stack", tensor);
    if (tensor.shape() != tensors[0].shape()) {
      fail("stack", "shapes must be equal, but tensor 0 is {} and tensor {} is {}", tensors[0].shape(),
           slabs.size(), tensor.shape());
    }
    slabs.push_back(unsqueeze(tensor, wrap_dim("stack", dim, tensor.dim() + 1)));
  }
  return cat(slabs, dim);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim) {
  const int64_t whole = size_along("split", x, dim);
  int64_t total = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > whole)
      fail("split", "a piece of size {} does not fit dim {} of shape {}", size, dim, x.shape());
    total += size;
  }
  if (total != whole)
    fail("split", "the sizes add up to {}, but dim {} of shape {} has {}", total, dim, x.shape(), whole);
  Attrs attrs(wrap_dim("split", dim, x.dim()));
  attrs.owner = std::make_shared<std::vector<int64_t>>(sizes);
  const TensorList pieces = apply_all(split_op, {x}, attrs);
  return {pieces.begin(), pieces.end()};
}

std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, int64_t dim) {
  return split(x, std::vector<int64_t>(sizes), dim);
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  const int64_t whole = size_along("split", x, dim);
  if (size < 1) fail("split", "size must be positive, got {}", size);
  std::vector<int64_t> sizes(static_cast<size_t>(whole / size), size);
  if (whole % size != 0 || whole == 0) sizes.push_back(whole % size);
  return split(x, sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  if (chunks < 1) fail("chunk", "chunks must be positive, got {}", chunks);
  const int64_t whole = size_along("chunk", x, dim);
  if (whole == 0) return split(x, std::vector<int64_t>(static_cast<size_t>(chunks), 0), dim);
  return split(x, (whole - 1) / chunks + 1, dim);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  std::vector<Tensor> pieces =
      split(x, std::vector<int64_t>(static_cast<size_t>(size_along("unbind", x, dim)), 1), dim);
  for (Tensor& piece : pieces) piece = squeeze(piece, dim);
  return pieces;
}

}  // namespace spool
