#include "ops/internal/softmax.hpp"

#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>

#include <algorithm>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"

namespace spool::detail {
namespace {

void check_softmax(const Call& call, ResultTypes& results) {
  require_floating(call.name(), call.in(0).dtype);
  results.add(call.in(0).shape, call.in(0).dtype);
}

/// Shares out rows as `on_rows(offset, count)`, or else bands of columns as `on_columns(offset, count)`.
template <class OnRows, class OnColumns>
void share_lines(int workers, const AroundDim& extent, const OnRows& on_rows, const OnColumns& on_columns) {
  constexpr int64_t band = 64;  // Threads get whole cache lines.
  const int64_t bands = (extent.inner + band - 1) / band;
  parallel_for(workers, extent.outer * bands, [&](int64_t begin, int64_t end, int) {
    if (extent.inner == 1) return on_rows(begin * extent.size, end - begin);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % bands * band;
      on_columns(task / bands * extent.size * extent.inner + column, std::min(band, extent.inner - column));
    }
  });
}

AroundDim softmax_extent(const Call& call) {
  const Shape& shape = call.in(0).shape;
  return {shape.empty() ? Shape{1} : shape, call.attrs.as<SoftmaxAttrs>().dim};
}

void choose_softmax(const Call& call, Kernel& kernel) {
  const SoftmaxKind kind = call.attrs.as<SoftmaxAttrs>().kind;
  const AroundDim extent = softmax_extent(call);
  const int workers = workers_for(call.in(0).numel / 2);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=, run = &kernels::softmax_kernels(T{})](const Buffers& b) {
      const T* x = b.in<T>(0);
      T* y = b.out<T>();
      share_lines(
          workers, extent,
          [&](int64_t at, int64_t rows) { run->rows(kind, x + at, y + at, rows, extent.size); },
          [&](int64_t at, int64_t columns) {
            run->columns(kind, x + at, y + at, extent.size, extent.inner, columns);
          });
    });
  });
}

void choose_softmax_backward(const Call& call, Kernel& kernel) {
  const SoftmaxKind kind = call.attrs.as<SoftmaxAttrs>().kind;
  const AroundDim extent = softmax_extent(call);
  const int workers = workers_for(call.in(0).numel / 4);
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    kernel.set([=, run = &kernels::softmax_kernels(T{})](const Buffers& b) {
      const T* y = b.in<T>(0);
      const T* dy = b.in<T>(1);
      T* dx = b.out<T>();
      share_lines(
          workers, extent,
          [&](int64_t at, int64_t rows) {
            run->rows_backward(kind, y + at, dy + at, dx + at, rows, extent.size);
          },
          [&](int64_t at, int64_t columns) {
            run->columns_backward(kind, y + at, dy + at, dx + at, extent.size, extent.inner, columns);
          });
    });
  });
}

void softmax_backward(Backward& b) {
  const auto& attrs = b.attrs().as<SoftmaxAttrs>();
  const Tensor y = b.result();
  const Tensor& dy = b.grad();
  if (!is_grad_enabled()) {
    b.set(0, apply_op(softmax_backward_op, {y, dy}, attrs));
  } else if (attrs.kind == SoftmaxKind::logarithm) {
    b.set(0, dy - exp(y) * sum(dy, attrs.dim, true));
  } else {
    b.set(0, y * (dy - sum(y * dy, attrs.dim, true)));
  }
}

}  // namespace

constexpr Op softmax_op{.name = "softmax",
                        .check = check_softmax,
                        .choose = choose_softmax,
                        .backward = softmax_backward,
                        .saves_results = bits(0)};
constexpr Op log_softmax_op{.name = "log_softmax",
                            .check = check_softmax,
                            .choose = choose_softmax,
                            .backward = softmax_backward,
                            .saves_results = bits(0)};
constexpr Op softmax_backward_op{
    .name = "softmax_backward", .check = check_softmax, .choose = choose_softmax_backward};

namespace {

const OpRegistration softmax_ops{&softmax_op, &log_softmax_op, &softmax_backward_op};

Tensor apply_softmax(const Op& op, SoftmaxKind kind, const Tensor& x, int64_t dim) {
  require_defined(op.name, x);
  return apply_op(op, {x}, SoftmaxAttrs{wrap_dim(op.name, dim, x.dim()), kind});
}

}  // namespace
}  // namespace spool::detail

namespace spool {

Tensor softmax(const Tensor& x, int64_t dim) {
  return detail::apply_softmax(detail::softmax_op, detail::SoftmaxKind::plain, x, dim);
}
Tensor log_softmax(const Tensor& x, int64_t dim) {
  return detail::apply_softmax(detail::log_softmax_op, detail::SoftmaxKind::logarithm, x, dim);
}

}  // namespace spool
