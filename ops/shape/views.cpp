// Ops that share their input's memory.
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <optional>

#include "core/internal/apply.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/slice.hpp"
#include "ops/internal/sparse/dispatch.hpp"

namespace spool {

using namespace detail;

namespace {

/// The strides under which `shape` names the operand's elements in the same order, if there are any.
std::optional<Shape> strides_for(const Operand& operand, const Shape& shape) {
  if (operand.contiguous) return Operand(shape, operand.dtype).strides;
  Shape strides = shape;
  int64_t source = operand.rank();
  int64_t stride = 1;
  int64_t left = 1;  // elements of the current evenly spaced stretch that no new dim has taken yet
  for (int64_t dim = shape.rank() - 1; dim >= 0; --dim) {
    while (left % shape[dim] != 0) {
      if (operand.shape[--source] == 1) continue;
      if (left == 1) stride = operand.strides[source];
      if (operand.strides[source] != stride * left) return std::nullopt;
      left *= operand.shape[source];
    }
    strides[dim] = stride;
    stride *= shape[dim];
    left /= shape[dim];
  }
  return strides;
}

Operand reshape_view(const Operand& x, const Attrs& attrs, int64_t& /*offset*/) {
  const auto& shape = attrs.as<Shape>();
  return x.contiguous ? Operand(shape, x.dtype) : Operand(shape, strides_for(x, shape).value(), x.dtype);
}
void reshape_backward(Backward& b) { b.set(0, reshape(b.grad(), b.shape(0))); }
constexpr Op reshape_op{.name = "reshape", .view = reshape_view, .backward = reshape_backward};

Operand permute_view(const Operand& x, const Attrs& attrs, int64_t& /*offset*/) {
  Shape shape = x.shape;
  Shape strides = x.strides;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    shape[dim] = x.shape[attrs.as<Shape>()[dim]];
    strides[dim] = x.strides[attrs.as<Shape>()[dim]];
  }
  return {shape, strides, x.dtype};
}
void permute_backward(Backward& b) {
  const auto& order = b.attrs().as<Shape>();
  Shape inverse = order;
  for (int64_t dim = 0; dim < order.rank(); ++dim) inverse[order[dim]] = dim;
  b.set(0, permute(b.grad(), inverse));
}
constexpr Op permute_op{.name = "permute", .view = permute_view, .backward = permute_backward};

Operand expand_view(const Operand& x, const Attrs& attrs, int64_t& /*offset*/) {
  return {attrs.as<Shape>(), broadcast_strides(x, attrs.as<Shape>()), x.dtype};
}
void expand_backward(Backward& b) { b.set(0, b.grad()); }
constexpr Op expand_op{.name = "expand", .view = expand_view, .backward = expand_backward};

Operand slice_view(const Operand& x, const Attrs& attrs, int64_t& offset) {
  const auto& part = attrs.as<SliceAttrs>();
  offset = part.start * x.strides[part.dim];
  return {x.shape.replaced(part.dim, part.count),
          x.strides.replaced(part.dim, x.strides[part.dim] * part.step), x.dtype};
}

/// The adjoint of slice: zeros around the values.
TensorList unslice(Inputs inputs, const Attrs& attrs) {
  const auto& part = attrs.as<SliceAttrs>();
  const Tensor whole =
      zeros(inputs[0].shape().replaced(part.dim, part.whole), inputs[0].dtype(), inputs[0].device());
  apply_op(slice_op, {whole}, attrs).copy_(inputs[0]);
  return {whole};
}
void unslice_backward(Backward& b) { b.set(0, apply_op(slice_op, {b.grad()}, b.attrs())); }
constexpr Op unslice_op{
    .name = "slice_backward", .decompose = unslice, .backward = unslice_backward, .keeps_half = true};
void slice_backward(Backward& b) { b.set(0, apply_op(unslice_op, {b.grad()}, b.attrs())); }

const OpRegistration views_ops{&reshape_op, &permute_op, &expand_op, &slice_op, &unslice_op};

Shape with_inferred_size(const char* who, const Shape& asked, const Shape& from) {
  const auto unknowns = std::ranges::count(asked, -1);
  if (unknowns > 1 || std::ranges::any_of(asked, [](int64_t size) { return size < -1; })) {
    fail(who, "shape {} may have one -1, and no other negative size", asked);
  }
  Shape shape = asked;
  int64_t* unknown = std::ranges::find(shape, -1);
  if (unknowns == 1) *unknown = 1;
  const int64_t known = Operand(shape, DType::f32).numel;
  if (unknowns == 1 && known > 0) *unknown = from.numel() / known;
  if (shape.numel() != from.numel() || (unknowns == 1 && known == 0)) {
    fail(who, "cannot give the {} elements of {} the shape {}", from.numel(), from, asked);
  }
  return shape;
}

}  // namespace

constexpr Op detail::slice_op{.name = "slice", .view = slice_view, .backward = slice_backward};

Tensor reshape(const Tensor& x, const Shape& shape) {
  require_defined("reshape", x);
  const Shape full_shape = with_inferred_size("reshape", shape, x.shape());
  const bool viewable = impl(x).type.contiguous || strides_for(impl(x).type, full_shape);
  return apply_op(reshape_op, {viewable ? x : x.contiguous()}, full_shape);
}

Tensor Tensor::view(const Shape& shape) const {
  require_defined("view", *this);
  const Shape full_shape = with_inferred_size("view", shape, this->shape());
  if (!strides_for(impl(*this).type, full_shape)) {
    fail("view", "shape {} with strides {} needs a copy to become {}; use reshape()", this->shape(),
         strides(), shape);
  }
  return apply_op(reshape_op, {*this}, full_shape);
}

Tensor flatten(const Tensor& x, int64_t start_dim, int64_t end_dim) {
  const Shape from = x.shape();
  const int64_t first = wrap_dim("flatten", start_dim, from.rank());
  const int64_t last = wrap_dim("flatten", end_dim, from.rank());
  if (first > last)
    fail("flatten", "start_dim {} comes after end_dim {} in shape {}", start_dim, end_dim, from);
  Shape shape = from.empty() ? Shape{1} : from;
  for (int64_t dim = last; dim > first; --dim)
    shape = shape.erased(dim).replaced(dim - 1, shape[dim - 1] * shape[dim]);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x) {
  Shape shape;
  for (const int64_t size : x.shape()) {
    if (size != 1) shape.push_back(size);
  }
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int64_t dim) {
  const Shape shape = x.shape();
  dim = wrap_dim("squeeze", dim, shape.rank());
  return reshape(x, !shape.empty() && shape[dim] == 1 ? shape.erased(dim) : shape);
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  return reshape(x, x.shape().inserted(wrap_dim("unsqueeze", dim, x.dim() + 1), 1));
}

Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  require_defined("transpose", x);
  Shape order;
  for (int64_t dim = 0; dim < x.dim(); ++dim) order.push_back(dim);
  std::swap(order[wrap_dim("transpose", dim0, x.dim())], order[wrap_dim("transpose", dim1, x.dim())]);
  return x.is_sparse() ? permute(x, order) : apply_op(permute_op, {x}, order);
}

Tensor permute(const Tensor& x, const Shape& dims) {
  require_defined("permute", x);
  Shape order = dims;
  uint32_t seen = 0;
  for (int64_t& dim : order) {
    dim = wrap_dim("permute", dim, x.dim());
    seen |= bits(dim);
  }
  if (dims.rank() != x.dim() || seen != bits(x.dim()) - 1) {
    fail("permute", "{} does not name each dim of shape {} once", dims, x.shape());
  }
  if (x.is_sparse() && x.dim() == 2) return order[0] == 0 ? x : sparse::transpose(x);
  return apply_op(permute_op, {x}, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  require_defined("expand", x);
  const Shape from = x.shape();
  const int64_t lead = shape.rank() - from.rank();
  Shape to = shape;
  bool fits = lead >= 0;
  for (int64_t dim = 0; dim < to.rank() && fits; ++dim) {
    const int64_t size = dim < lead ? 1 : from[dim - lead];
    if (to[dim] == -1 && dim >= lead) to[dim] = size;
    fits = to[dim] >= 0 && (size == 1 || size == to[dim]);
  }
  if (!fits) fail("expand", "shape {} does not broadcast to {}", from, shape);
  return apply_op(expand_op, {x}, to);
}

Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  dim = indexed_dim("slice", x, dim);
  if (step < 1) fail("slice", "step must be positive, got {}", step);
  const int64_t size = x.size(dim);
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, start, size);
  step = std::min(step, std::max<int64_t>(size, 1));
  if (x.is_sparse() && dim == 0) return sparse::slice_rows(x, start, end, step);
  return apply_op(slice_op, {x}, SliceAttrs{dim, start, (end - start + step - 1) / step, step, size});
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  dim = indexed_dim("select", x, dim);
  const int64_t size = x.size(dim);
  if (index < -size || index >= size) fail("select", "index {} is out of range for size {}", index, size);
  if (index < 0) index += size;
  return squeeze(slice(x, dim, index, index + 1), dim);
}

}  // namespace spool
