#include <spool/ops/reduce.hpp>

#include <algorithm>

#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/elementwise.hpp"
#include "ops/internal/reduce.hpp"

namespace spool::detail {
namespace {

/// Columns that are summed side by side: whole cache lines of any dtype.
constexpr int64_t band = 64;

/// Totals are doubles, so that f32 does not stall, or unsigned, so that integers wrap around.
template <class T, class Total>
void scan(const T* x, T* y, int64_t size, int64_t step, int64_t columns) {
  if (columns == 1) {
    Total total = 0;
    for (int64_t i = 0; i < size; ++i) y[i * step] = static_cast<T>(total += static_cast<Total>(x[i * step]));
    return;
  }
  Total totals[band] = {};
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t c = 0; c < columns; ++c) {
      y[i * step + c] = static_cast<T>(totals[c] += static_cast<Total>(x[i * step + c]));
    }
  }
}

template <class T, class Total>
void set_scan(const Call& call, Kernel& kernel) {
  const auto& attrs = call.attrs.as<CumsumAttrs>();
  const Shape& shape = call.in(0).shape;
  const AroundDim extent(shape.empty() ? Shape{1} : shape, attrs.dim);
  const int64_t start = attrs.reverse != 0 ? (extent.size - 1) * extent.inner : 0;
  const int64_t step = attrs.reverse != 0 ? -extent.inner : extent.inner;
  const int64_t bands = (extent.inner + band - 1) / band;
  const int workers = workers_for(call.in(0).numel);
  kernel.set([=](const Buffers& b) {
    parallel_for(workers, extent.outer * bands, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % bands * band;
        const int64_t at = task / bands * extent.size * extent.inner + start + column;
        scan<T, Total>(b.in<T>(0) + at, b.out<T>() + at, extent.size, step,
                       std::min(band, extent.inner - column));
      }
    });
  });
}

void choose_cumsum(const Call& call, Kernel& kernel) {
  if (call.in(0).dtype == DType::i64) return set_scan<int64_t, uint64_t>(call, kernel);
  visit_floating(call.in(0).dtype, [&]<class T>(T) { set_scan<T, double>(call, kernel); });
}

void cumsum_backward(Backward& b) {
  const auto& attrs = b.attrs().as<CumsumAttrs>();
  b.set(0, apply_op(cumsum_op, {b.grad()}, CumsumAttrs{attrs.dim, 1 - attrs.reverse}));
}

const OpRegistration cumsum_ops{&cumsum_op};

}  // namespace

constexpr Op cumsum_op{
    .name = "cumsum", .check = check_like_input, .choose = choose_cumsum, .backward = cumsum_backward};

}  // namespace spool::detail

spool::Tensor spool::cumsum(const Tensor& x, int64_t dim) {
  detail::require_defined("cumsum", x);
  const detail::CumsumAttrs attrs{detail::wrap_dim("cumsum", dim, x.dim()), 0};
  return detail::apply_op(detail::cumsum_op, {is_floating(x.dtype()) ? x : x.to(DType::i64)}, attrs);
}
