#include <spool/ops/create.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/src/apply.hpp"

namespace spool {
namespace {

using detail::fail;

/// Adds to `pieces` the `amount` slices that go before `x` along `dim`, or after it.
void add_border(std::vector<Tensor>& pieces, const Tensor& x, int64_t dim, int64_t amount, bool after,
                const PadOptions& options) {
  if (amount <= 0) return;
  const int64_t size = x.size(dim);
  const Shape shape = x.shape().replaced(dim, amount);
  switch (options.mode) {
    case PadMode::constant: pieces.push_back(full(shape, options.value, x.dtype(), x.device())); break;
    case PadMode::replicate:
      if (size == 0) fail("pad", "cannot replicate the edge of dim {}, which is empty", dim);
      pieces.push_back(expand(after ? slice(x, dim, size - 1, size) : slice(x, dim, 0, 1), shape));
      break;
    case PadMode::circular:
      if (amount > size)
        fail("pad", "circular padding wraps at most once, got {} for a size of {}", amount, size);
      pieces.push_back(after ? slice(x, dim, 0, amount) : slice(x, dim, size - amount, size));
      break;
    case PadMode::reflect: {
      if (amount >= size)
        fail("pad", "reflection needs an amount below the size, got {} for {}", amount, size);
      const int64_t first = after ? size - 1 - amount : 1;
      const std::vector<Tensor> mirrored = split(slice(x, dim, first, first + amount), 1, dim);
      pieces.insert(pieces.end(), mirrored.rbegin(), mirrored.rend());
    }
  }
}

Tensor pad_dim(const Tensor& x, int64_t dim, int64_t before, int64_t after, const PadOptions& options) {
  const int64_t size = x.size(dim);
  if (std::max(before, after) > INT32_MAX)
    fail("pad", "amounts must be below 2^31, got {} and {}", before, after);
  const int64_t first = -std::clamp<int64_t>(before, -size, 0);
  const int64_t end = size + std::clamp<int64_t>(after, -size, 0);
  if (std::min(before, after) < -size || end < first) {
    fail("pad", "amounts of {} and {} cut more than the size of {}", before, after, size);
  }
  const Tensor kept = end - first == size ? x : slice(x, dim, first, end);
  // As in PyTorch, a circle closes after the cut, and a mirror shows what the cut removes.
  const Tensor& source = options.mode == PadMode::circular ? kept : x;
  std::vector<Tensor> pieces;
  add_border(pieces, source, dim, before, false, options);
  pieces.push_back(kept);
  add_border(pieces, source, dim, after, true, options);
  return cat(pieces, dim);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options) {
  detail::require_defined("pad", x);
  if (x.is_sparse()) fail("pad", "needs a dense input, got a sparse one");
  const auto count = static_cast<int64_t>(amounts.size());
  if (count % 2 != 0 || count > 2 * x.dim()) {
    fail("pad", "needs a pair of amounts for each of at most {} dims, got {} amounts", x.dim(), count);
  }
  if (options.mode != PadMode::constant && options.value.real() != 0) {
    fail("pad", "only constant padding takes a value, got {}", options.value.real());
  }
  Tensor padded = x;
  int64_t dim = x.dim() - 1;
  for (size_t i = 0; i < amounts.size(); i += 2, --dim) {
    if (amounts[i] != 0 || amounts[i + 1] != 0)
      padded = pad_dim(padded, dim, amounts[i], amounts[i + 1], options);
  }
  return padded.is_same(x) ? x.clone() : padded;
}

}  // namespace spool
