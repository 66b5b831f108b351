#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/apply.hpp"
#include "ops/internal/slice.hpp"

namespace spool::detail {
namespace {

Tensor trim(const Tensor& x, const PadAttrs& amounts, int64_t sign) {
  Tensor part = x;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    const int64_t first = std::max<int64_t>(sign * amounts.before[dim], 0);
    const int64_t last = std::max<int64_t>(sign * amounts.after[dim], 0);
    if (first + last > 0) part = slice(part, dim, first, x.size(dim) - last);
  }
  return part;
}
Tensor without_cuts(const Tensor& x, const PadAttrs& amounts) { return trim(x, amounts, -1); }
Tensor without_borders(const Tensor& padded, const PadAttrs& amounts) { return trim(padded, amounts, 1); }

TensorList compose_frame(Inputs inputs, const Attrs& attrs) {
  const Tensor padded = inputs[1].clone();
  without_borders(padded, attrs.as<PadAttrs>()).copy_(inputs[0]);
  return {padded};
}

void frame_backward(Backward& b) { b.set(0, without_borders(b.grad(), b.attrs().as<PadAttrs>())); }

constexpr Op frame_op{
    .name = "pad", .decompose = compose_frame, .backward = frame_backward, .keeps_half = true};
const OpRegistration pad_ops{&frame_op};

/// For each place of a padded dim, the place that it takes its value from.
std::vector<int64_t> sources(int64_t size, int64_t before, int64_t after, PadMode mode) {
  // As in PyTorch, a circle closes after the cut, and a mirror shows what the cut removes.
  const int64_t first = mode == PadMode::circular ? std::max<int64_t>(-before, 0) : 0;
  const int64_t end = mode == PadMode::circular ? size + std::min<int64_t>(after, 0) : size;
  const int64_t amount = std::max(before, after);
  if (mode == PadMode::reflect && amount > 0 && amount >= size) {
    fail("pad", "reflection needs an amount below the size, got {} for {}", amount, size);
  }
  if (mode == PadMode::circular && amount > end - first) {
    fail("pad", "circular padding wraps at most once, got {} for a size of {}", amount, end - first);
  }
  if (size == 0 && amount > 0) fail("pad", "cannot replicate the edge of an empty dim");

  std::vector<int64_t> places;
  for (int64_t place = -before; place < size + after; ++place) {
    if (mode == PadMode::replicate || (place >= first && place < end)) {
      places.push_back(std::clamp<int64_t>(place, 0, size - 1));
    } else if (mode == PadMode::reflect) {
      places.push_back(place < 0 ? -place : 2 * (size - 1) - place);
    } else {
      places.push_back(place < first ? place + end - first : place - end + first);
    }
  }
  return places;
}

/// One gather along the padded dims together, which start at `first_dim`.
Tensor pad_from_itself(const Tensor& x, const PadAttrs& amounts, int64_t first_dim, const Shape& shape,
                       PadMode mode) {
  std::vector<int64_t> index{0};
  for (int64_t dim = first_dim; dim < x.dim(); ++dim) {
    const std::vector<int64_t> places = sources(x.size(dim), amounts.before[dim], amounts.after[dim], mode);
    std::vector<int64_t> longer;
    longer.reserve(index.size() * places.size());
    for (const int64_t outer : index) {
      for (const int64_t place : places) longer.push_back(outer * x.size(dim) + place);
    }
    index = std::move(longer);
  }
  const Tensor flat_index = tensor(index, {static_cast<int64_t>(index.size())}).to(x.device());
  return reshape(gather(flatten(x, first_dim), flat_index, first_dim), shape);
}

}  // namespace

Tensor pad_with(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options,
                const Tensor& value) {
  require_defined("pad", x);
  if (x.is_sparse()) fail("pad", "needs a dense input, got a sparse one");
  const auto count = static_cast<int64_t>(amounts.size());
  if (count % 2 != 0 || count > 2 * x.dim()) {
    fail("pad", "needs a pair of amounts for each of at most {} dims, got {} amounts", x.dim(), count);
  }
  if (options.mode != PadMode::constant && options.value.real() != 0) {
    fail("pad", "only constant padding takes a value, got {}", options.value.real());
  }
  if (count == 0) return x.clone();

  Shape shape = x.shape();
  const std::vector<int64_t> none(shape.size(), 0);
  PadAttrs by_dim{none, none};
  int64_t dim = x.dim() - 1;
  for (size_t i = 0; i < amounts.size(); i += 2, --dim) {
    const int64_t before = by_dim.before[dim] = amounts[i];
    const int64_t after = by_dim.after[dim] = amounts[i + 1];
    if (std::max(before, after) > INT32_MAX)
      fail("pad", "amounts must be below 2^31, got {} and {}", before, after);
    if (std::min(before, after) < -shape[dim] || before + after < -shape[dim]) {
      fail("pad", "amounts of {} and {} cut more than the size of {}", before, after, shape[dim]);
    }
    shape[dim] += before + after;
  }
  if (options.mode != PadMode::constant) return pad_from_itself(x, by_dim, dim + 1, shape, options.mode);
  const Tensor constant =
      expand(value.defined() ? value : full({}, options.value, x.dtype(), x.device()), shape);
  return apply_op(frame_op, {without_cuts(x, by_dim), constant}, by_dim);
}

}  // namespace spool::detail

spool::Tensor spool::pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options) {
  return detail::pad_with(x, amounts, options, {});
}
