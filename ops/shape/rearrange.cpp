// Copies in another order, or several times over.
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "ops/internal/indexing.hpp"
#include "ops/internal/promotion.hpp"
#include "ops/internal/reduce.hpp"

namespace spool {

using namespace detail;

namespace {

/// Makes `dim` longer by repeating all that lies within the first `outer_dims` dims.
Tensor repeated_within(const Tensor& x, int64_t outer_dims, int64_t dim, int64_t times) {
  const Shape shape = x.shape();
  Shape around{1, 1, 1};
  for (int64_t each = 0; each < shape.rank(); ++each) around[each < outer_dims ? 0 : 2] *= shape[each];
  const Tensor copies = expand(reshape(x, around), around.replaced(1, times)).clone();
  return reshape(copies, shape.replaced(dim, shape[dim] * times));
}

Tensor repeat_whole(const char* who, const Tensor& x, const Shape& times) {
  if (times.rank() < x.dim() || std::ranges::any_of(times, [](int64_t count) { return count < 0; })) {
    fail(who, "needs a count that is not negative for each dim of shape {}, got {}", x.shape(), times);
  }
  Tensor y = x;
  while (y.dim() < times.rank()) y = unsqueeze(y, 0);
  for (int64_t dim = times.rank() - 1; dim >= 0; --dim) {
    if (times[dim] != 1) y = repeated_within(y, dim, dim, times[dim]);
  }
  return impl(y).storage == impl(x).storage ? y.clone() : y;
}

}  // namespace

Tensor flip(const Tensor& x, const DimList& dims) {
  require_dense("flip", x);
  const DimSet flipped("flip", dims, x.dim());
  if (dims.empty() || x.dim() == 0) return x.clone();
  Tensor y = x;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (flipped.has(dim))
      y = gather_unchecked(y, arange(x.size(dim) - 1, -1, -1, DType::i64, x.device()), {dim});
  }
  return y;
}

Tensor roll(const Tensor& x, const DimList& shifts, const DimList& dims) {
  require_dense("roll", x);
  if (dims.empty() && shifts.rank() == 1) return reshape(roll(flatten(x), shifts, 0), x.shape());
  if (shifts.empty() || shifts.rank() != dims.rank()) {
    fail("roll", "needs one shift for each dim, got shifts {} and dims {}", Shape(shifts), Shape(dims));
  }
  Tensor y = x;
  for (int64_t i = 0; i < dims.rank(); ++i) {
    const int64_t dim = indexed_dim("roll", x, dims[i]);
    const int64_t cut = -(shifts[i] % std::max<int64_t>(x.size(dim), 1));
    y = cut == 0 ? y.clone() : cat({slice(y, dim, cut), slice(y, dim, 0, cut)}, dim);
  }
  return y;
}

Tensor repeat(const Tensor& x, const Shape& times) {
  require_dense("repeat", x);
  return repeat_whole("repeat", x, times);
}

Tensor tile(const Tensor& x, const Shape& times) {
  require_dense("tile", x);
  Shape all_times = times;
  while (all_times.rank() < x.dim()) all_times = all_times.inserted(0, 1);
  return repeat_whole("tile", x, all_times);
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats, int64_t dim) {
  constexpr const char* who = "repeat_interleave";
  require_dense(who, x);
  dim = indexed_dim(who, x, dim);
  if (repeats < 0) fail(who, "repeats must not be negative, got {}", repeats);
  return repeated_within(x, dim + 1, dim, repeats);
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats) {
  require_dense("repeat_interleave", x);
  return repeat_interleave(flatten(x), repeats, 0);
}

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, int64_t dim) {
  constexpr const char* who = "repeat_interleave";
  require_dense(who, x);
  require_dense(who, repeats);
  dim = indexed_dim(who, x, dim);
  if ((repeats.dtype() != DType::i32 && repeats.dtype() != DType::i64) || repeats.dim() > 1 ||
      (repeats.numel() != 1 && repeats.numel() != x.size(dim))) {
    fail(who, "needs 1 or {} counts of i32 or i64, got {} {}", x.size(dim), repeats.dtype(), repeats.shape());
  }
  std::vector<int64_t> sources;
  int64_t source = 0;
  for (const int64_t count : expand(repeats, {x.size(dim)}).to_vector<int64_t>()) {
    if (count < 0) fail(who, "repeats must not be negative, got {}", count);
    sources.insert(sources.end(), static_cast<size_t>(count), source++);
  }
  return gather_unchecked(x, tensor(sources).to(x.device()), {dim});
}

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  require_dense("pixel_shuffle", x);
  if (x.dim() < 3 || factor < 1 || x.size(-3) % factor != 0 || x.size(-3) / factor % factor != 0) {
    fail("pixel_shuffle",
         "needs [..., channels, height, width] with channels a multiple of the square of a positive factor, "
         "got {} and {}",
         x.shape(), factor);
  }
  const int64_t height = x.size(-2), width = x.size(-1), last = x.dim() - 1;
  const Shape planes = x.shape().replaced(last - 2, x.size(-3) / factor / factor);
  const Tensor parts =
      reshape(x, {planes.erased(last).erased(last - 1).numel(), factor, factor, height, width});
  return reshape(permute(parts, {0, 3, 1, 4, 2}).clone(),
                 planes.replaced(last - 1, height * factor).replaced(last, width * factor));
}

Tensor Tensor::flip(const DimList& dims) const { return spool::flip(*this, dims); }
Tensor Tensor::roll(const DimList& shifts, const DimList& dims) const {
  return spool::roll(*this, shifts, dims);
}
Tensor Tensor::repeat(const Shape& times) const { return spool::repeat(*this, times); }
Tensor Tensor::tile(const Shape& times) const { return spool::tile(*this, times); }
Tensor Tensor::repeat_interleave(int64_t repeats) const { return spool::repeat_interleave(*this, repeats); }
Tensor Tensor::repeat_interleave(int64_t repeats, int64_t dim) const {
  return spool::repeat_interleave(*this, repeats, dim);
}

}  // namespace spool
