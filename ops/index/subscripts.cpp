// Python's brackets: views for what is regular, then one gather or spread for all the tensors.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/nonzero.hpp>
#include <spool/ops/subscripts.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "ops/internal/checks.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"

namespace spool {

using namespace detail;

/// What indices select of a tensor.
struct indexing::Selection {
  using Kind = TensorIndex::Kind;
  /// An index tensor, or a mask, and the first dim of `view` that it stands for.
  struct Picker {
    Tensor values;
    int64_t dim;
  };

  static bool is_mask(const Tensor& index) { return index.dtype() == DType::boolean; }

  Selection(const char* name, const Tensor& x, const std::vector<TensorIndex>& indices) : who(name), view(x) {
    require_dense(who, x);
    int64_t unnamed = x.dim();
    for (const TensorIndex& index : indices) {
      if (index.kind_ == Kind::tensor) require_dense(who, index.tensor_);
      if (index.kind_ == Kind::none || index.kind_ == Kind::ellipsis) continue;
      unnamed -= index.kind_ == Kind::tensor && is_mask(index.tensor_) ? index.tensor_.dim() : 1;
    }
    if (unnamed < 0) fail(who, "got indices for {} dims of shape {}", x.dim() - unnamed, x.shape());
    if (std::ranges::count(indices, Kind::ellipsis, &TensorIndex::kind_) > 1)
      fail(who, "takes at most one Ellipsis");
    int64_t dim = 0;
    for (const TensorIndex& index : indices) {
      const Slice& range = index.slice_;
      switch (index.kind_) {
        case Kind::none: view = unsqueeze(view, dim++); break;
        case Kind::ellipsis: dim += unnamed; break;
        case Kind::integer: view = select(view, dim, range.start); break;
        case Kind::slice: view = slice(view, dim++, range.start, range.stop, range.step); break;
        case Kind::tensor: dim += add_picker(index.tensor_.to(x.device()), dim); break;
      }
    }
  }

  /// Gives the number of dims that it stands for.
  int64_t add_picker(Tensor index, int64_t dim) {
    if (is_mask(index) && index.dim() == 0) {
      view = unsqueeze(view, dim);
      index = unsqueeze(index, 0);
    }
    for (int64_t i = 0; i < index.dim() && is_mask(index); ++i) {
      if (index.size(i) != view.size(dim + i))
        fail(who, "a mask of {} does not fit {} at dim {}", index.shape(), view.shape(), dim);
    }
    if (!is_mask(index) && index.dtype() != DType::i32 && index.dtype() != DType::i64)
      fail(who, "indices must be i32, i64 or boolean, got {}", index.dtype());
    pickers.push_back({index, dim});
    return is_mask(index) ? index.dim() : 1;
  }

  /// Checked, and counted from the start. One that is out of range keeps its value for the message.
  Tensor wrapped(const Tensor& index, int64_t size) const {
    const Tensor given = index.to(DType::i64);
    Tensor places = where((given < 0) & (given >= -size), given + size, given);
    check_indices(who, places, size);
    return places;
  }

  /// Brings the picked dims of `view` together at `place`, and gives it with those as one, along which
  /// `slots` count.
  Tensor join_picked_dims() {
    Shape picked, spanning;  // A scalar picks as an integer does, and so has no say in the place.
    int64_t slot_count = 1;
    const auto pick = [&](const Tensor& places, int64_t dim) {
      if (slots.defined()) broadcast_shapes(who, slots.shape(), places.shape());
      slots = slots.defined() ? slots * view.size(dim) + places : places;
      slot_count *= view.size(dim);
      if (places.dim() > 0) spanning.push_back(dim - picked.rank());
      picked.push_back(dim);
    };
    for (const auto& [values, dim] : pickers) {
      if (!is_mask(values)) {
        pick(wrapped(values, view.size(dim)), dim);
        continue;
      }
      if (recording()) fail(who, "in a compiled step a mask can only be filled with one value; use where()");
      const Tensor coordinates = nonzero(values);
      for (int64_t i = 0; i < values.dim(); ++i) pick(select(coordinates, 1, i), dim + i);
    }
    // `spanning` counts the other dims before each, so it is the same for adjacent ones.
    place = !spanning.empty() && spanning[0] == spanning.back() ? spanning[0] : 0;
    Shape order, joined;
    for (int64_t dim = 0; dim < view.dim(); ++dim) {
      if (std::ranges::count(picked, dim) > 0) continue;
      order.push_back(dim);
      joined.push_back(view.size(dim));
    }
    for (int64_t i = 0; i < picked.rank(); ++i) order = order.inserted(place + i, picked[i]);
    view = permute(view, order);
    return reshape(view, joined.inserted(place, slot_count));
  }

  /// `value` broadcast to `shape`. As in Python, it may have further leading dims of size 1.
  Tensor fitted(Tensor value, const Shape& shape) const {
    while (value.dim() > shape.rank() && value.size(0) == 1) value = squeeze(value, 0);
    if (broadcast_shapes(who, value.shape(), shape) != shape)
      fail(who, "a value of {} does not broadcast to {}", value.shape(), shape);
    return expand(value, shape);
  }

  /// That needs no count of the chosen elements, and so works in a compiled step.
  bool fills_mask_with(const Tensor& value) const {
    return pickers.size() == 1 && is_mask(pickers[0].values) && value.numel() == 1;
  }

  /// Writes in place, without a history.
  void put(const Tensor& value, bool accumulate) {
    if (pickers.empty()) {
      const Tensor values = fitted(value, view.shape());
      view.copy_(accumulate ? view + values : values);
    } else if (fills_mask_with(value) && !accumulate) {
      Tensor mask = pickers[0].values;
      while (mask.dim() < view.dim() - pickers[0].dim) mask = unsqueeze(mask, -1);
      view.copy_(where(mask, reshape(value, {}), view));
    } else {
      const Tensor joined = join_picked_dims();
      const Tensor values = fitted(value, gathered_shape(who, joined.shape(), slots.shape(), place));
      write(joined, values, accumulate);
      if (impl(joined).storage != impl(view).storage) view.copy_(reshape(joined, view.shape()));
    }
  }

  void write(const Tensor& joined, const Tensor& values, bool accumulate) const {
    if (accumulate) {
      spread_for_gather_(joined, values, slots, place);
    } else {
      spread_(joined, reshape(values, joined.shape().replaced(place, slots.numel())), place, flatten(slots),
              arange(slots.numel(), DType::i64, joined.device()));
    }
  }

  Tensor read() {
    if (pickers.empty()) return view;
    const Tensor joined = join_picked_dims();
    return gather_unchecked(joined, slots, {place});
  }

  const char* who;
  Tensor view;
  std::vector<Picker> pickers;
  Tensor slots;
  int64_t place = 0;
};

Tensor Tensor::operator[](const Tensor& ids) const {
  Tensor picked = index({ids});
  // `x[ids] += y` would otherwise change a copy, in silence.
  if (!is_sparse() && detail::impl(picked).storage != detail::impl(*this).storage)
    detail::impl(picked).storage->read_only = true;
  return picked;
}

Tensor Tensor::index(const std::vector<indexing::TensorIndex>& indices) const {
  return indexing::Selection("index", *this, indices).read();
}

Tensor Tensor::index_put_(const std::vector<indexing::TensorIndex>& indices, const Tensor& value,
                          bool accumulate) const {
  constexpr const char* who = "index_put_";
  require_dense(who, *this);
  require_dense(who, value);
  const Tensor source = value.to(dtype()).to(device());
  if (!check_writable(who, *this, {source})) {
    indexing::Selection(who, *this, indices).put(source, accumulate);
    return *this;
  }
  // A write through a view cannot enter the history. So the indices select from the elements' positions, and
  // the whole tensor is replaced.
  const Tensor positions = arange(numel(), DType::i64, device()).reshape(shape());
  indexing::Selection selection(who, positions, indices);
  if (selection.fills_mask_with(source) && !accumulate) {
    const Tensor chosen = zeros(shape(), DType::boolean, device()).index_put_(indices, true);
    return copy_(where(chosen, source.reshape({}), *this));
  }
  const Tensor written = selection.read();
  const Tensor values = selection.fitted(source, written.shape()).flatten(), to = written.flatten();
  const Tensor whole = accumulate
                           ? spread_for_gather(flatten(), values, to)
                           : spread(flatten(), values, 0, to, arange(to.numel(), DType::i64, device()));
  return copy_(whole.reshape(shape()));
}

Tensor Tensor::index_put_(const std::vector<indexing::TensorIndex>& indices, Number value) const {
  require_defined("index_put_", *this);
  return index_put_(indices, scalar_like(*this, value));
}

}  // namespace spool
