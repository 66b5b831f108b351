#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/embedding.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/nonzero.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

/// Negative indices count from the end.
Tensor wrapped(const Tensor& indices, int64_t size) { return where(indices < 0, indices + size, indices); }

/// The same for input `i`, at no cost if it is known.
Tensor indices_in(const Args& a, size_t i, int64_t size) {
  const Tensor given = a[i];
  if (!a.is_known(i) || is_floating(given.dtype())) return wrapped(given, size);
  Ints indices = a.ints(i);
  if (std::ranges::all_of(indices, [](int64_t index) { return index >= 0; })) return given;
  for (int64_t& index : indices) index += index < 0 ? size : 0;
  return reshape(a.table(indices), given.shape());
}

/// `indices * stride`, by a look-up, since that checks them.
Tensor checked_offsets(const Args& a, const Tensor& indices, int64_t size, int64_t stride) {
  Ints offsets = counting(0, size);
  for (int64_t& offset : offsets) offset *= stride;
  return gather(a.table(offsets), indices);
}

Compute gather_node(Setup& n) {
  return [axis = n.integer("axis", 0)](const Args& a) {
    const Tensor x = a[0];
    const int64_t dim = axis_of(axis, x.dim());
    if (a.is_known(1) && a[1].dim() == 0) return select(x, dim, a.integer(1));
    const Tensor indices = indices_in(a, 1, x.size(dim));
    return dim == 0 && x.dim() == 2 ? embedding(x, indices) : gather(x, indices, dim);
  };
}

Compute gather_elements_node(Setup& n) {
  return [axis = n.integer("axis", 0)](const Args& a) {
    const Tensor x = a[0];
    const int64_t dim = axis_of(axis, x.dim());
    return x.gather(dim, indices_in(a, 1, x.size(dim)));
  };
}

/// The last dim of input 1 holds coordinates in the dims of `shape` from `first` on. Gives their row-major
/// places.
Tensor places_of_coordinates(const Args& a, const Shape& shape, int64_t first) {
  const Tensor indices = a[1];
  const int64_t end = indices.dim() > first ? first + indices.size(-1) : -1;
  if (end < first || end > shape.rank())
    refuse("indices of shape {} do not fit data of shape {}", indices.shape(), shape);
  Tensor places = zeros(indices.shape().erased(indices.dim() - 1), DType::i64, a.device());
  for (int64_t dim = first; dim < end; ++dim) {
    places = places + checked_offsets(a, wrapped(select(indices, -1, dim - first), shape[dim]), shape[dim],
                                      size_between(shape, dim + 1, end));
  }
  return places;
}

Compute gather_nd_node(Setup& n) {
  const int64_t batch_dims = n.integer("batch_dims", 0);
  if (batch_dims < 0) refuse("batch_dims = {}", batch_dims);
  return [=](const Args& a) {
    const Tensor x = a[0];
    const Shape shape = x.shape();
    Tensor places = places_of_coordinates(a, shape, batch_dims);
    const int64_t end = batch_dims + a[1].size(-1);
    for (int64_t dim = 0; dim < batch_dims; ++dim) {
      if (places.size(dim) != shape[dim]) refuse("indices and data differ in batch dim {}", dim);
      places = places +
               along(a.table(counting(0, shape[dim])), dim, places.dim()) * size_between(shape, dim + 1, end);
    }
    return gather(
        reshape(x, Shape(Ints(shape.begin() + end, shape.end())).inserted(0, size_between(shape, 0, end))),
        places);
  };
}

using Scatter =
    std::function<Tensor(const Tensor& x, int64_t dim, const Tensor& indices, const Tensor& updates)>;
Scatter scatter_with_reduction(Setup& n) {
  const size_t reduction = n.choice("reduction", {"none", "add", "mul", "max", "min"});
  return [=](const Tensor& x, int64_t dim, const Tensor& indices, const Tensor& updates) {
    constexpr Reduce reduces[] = {Reduce::sum, Reduce::prod, Reduce::amax, Reduce::amin};
    return reduction == 0 ? scatter(x, dim, indices, updates)
                          : scatter_reduce(x, dim, indices, updates, reduces[reduction - 1]);
  };
}

Compute scatter_elements_node(Setup& n) {
  return [axis = n.integer("axis", 0), write = scatter_with_reduction(n)](const Args& a) {
    const Tensor x = a[0], updates = a[2];
    const int64_t dim = axis_of(axis, x.dim());
    const Tensor indices = indices_in(a, 1, x.size(dim));
    require_rank("indices", indices, x.dim());
    require_shape("updates", updates, indices.shape());
    if (indices.shape().erased(dim) == x.shape().erased(dim)) return write(x, dim, indices, updates);
    // Smaller indices reach only a corner of `x`, where Spool's op would broadcast them.
    Tensor places = zeros({}, DType::i64, a.device());
    for (int64_t each = 0; each < x.dim(); ++each) {
      const Tensor coordinates =
          each == dim ? indices : along(a.table(counting(0, indices.size(each))), each, x.dim());
      places =
          places + checked_offsets(a, coordinates, x.size(each), size_between(x.shape(), each + 1, x.dim()));
    }
    return reshape(write(flatten(x), 0, flatten(places), flatten(updates)), x.shape());
  };
}

Compute scatter_nd_node(Setup& n) {
  return [write = scatter_with_reduction(n)](const Args& a) {
    const Tensor x = a[0], updates = a[2];
    const Shape shape = x.shape();
    const Tensor places = places_of_coordinates(a, shape, 0);
    const int64_t end = a[1].size(-1);
    Shape wanted = places.shape();
    for (int64_t dim = end; dim < x.dim(); ++dim) wanted.push_back(shape[dim]);
    require_shape("updates", updates, wanted);
    const Shape rows{places.numel(), size_between(shape, end, x.dim())};
    return reshape(write(reshape(x, {size_between(shape, 0, end), rows[1]}), 0,
                         expand(reshape(places, {rows[0], 1}), rows), reshape(updates, rows)),
                   shape);
  };
}

Compute tensor_scatter_node(Setup& n) {
  return [axis = n.integer("axis", -2),
          is_circular = n.choice("mode", {"linear", "circular"}) == 1](const Args& a) {
    const Tensor cache = a[0], update = a[1];
    const int64_t dim = axis_of(axis, cache.dim());
    if (dim == 0) refuse("the axis cannot be that of the batch");
    require_shape("the update", update, cache.shape().replaced(dim, update.size(dim)));
    require_shape("write_indices", a[2], {cache.size(0)});
    Tensor places = along(a.table(counting(0, update.size(dim))), dim, cache.dim());
    if (a.has(2)) places = places + along(a[2], 0, cache.dim());
    if (is_circular) places = remainder(places, cache.size(dim));
    return scatter(cache, dim, expand(places, update.shape()), update);
  };
}

Compute one_hot_node(Setup& n) {
  return [axis = n.integer("axis", -1)](const Args& a) {
    const int64_t depth = a.integer(1), rank = a[0].dim() + 1, dim = axis_of(axis, rank);
    a.require_size(a[0].shape().inserted(dim, depth));
    const Tensor values = a[2], classes = along(a.table(counting(0, depth)), dim, rank);
    require_shape("values", values, {2});
    return where(eq(unsqueeze(wrapped(a[0].to(DType::i64), depth), dim), classes), values[1], values[0]);
  };
}

Tensor nonzero_coordinates(const Args& a) { return transpose(nonzero(a[0]), 0, 1); }

Compute compress_node(Setup& n) {
  return [has_axis = n.has("axis"), axis = n.integer("axis", 0)](const Args& a) {
    const Tensor x = has_axis ? a[0] : flatten(a[0]);
    require_rank("the condition", a[1], 1);
    return gather(x, flatten(nonzero(a[1])), axis_of(axis, x.dim()));
  };
}

Compute reverse_sequence_node(Setup& n) {
  const int64_t batch_dim = n.integer("batch_axis", 1), time_dim = n.integer("time_axis", 0);
  if (std::min(batch_dim, time_dim) != 0 || std::max(batch_dim, time_dim) != 1)
    refuse("batch_axis = {} with time_axis = {}", batch_dim, time_dim);
  return [=](const Args& a) {
    const Tensor x = a[0];
    const int64_t steps = x.size(time_dim);
    require_shape("sequence_lens", a[1], {x.size(batch_dim)});
    const Tensor time = along(a.table(counting(0, steps)), time_dim, x.dim()),
                 length = along(a[1], batch_dim, x.dim());
    return take_along_dim(x, where(time < length, length - 1 - time, time), time_dim);
  };
}

constexpr Operator index_rows[] = {{"Compress", compress_node, {2}},
                                   {"Gather", gather_node, {2}},
                                   {"GatherElements", gather_elements_node, {2}},
                                   {"GatherND", gather_nd_node, {2}},
                                   {"NonZero", plain<nonzero_coordinates>},
                                   {"OneHot", one_hot_node, {3}},
                                   {"ReverseSequence", reverse_sequence_node, {2}},
                                   {"Scatter", scatter_elements_node, {3}},
                                   {"ScatterElements", scatter_elements_node, {3}},
                                   {"ScatterND", scatter_nd_node, {3}},
                                   {"TensorScatter", tensor_scatter_node, {2, 3}}};

}  // namespace

Operators index_operators() { return index_rows; }

}  // namespace spool::detail::onnx
