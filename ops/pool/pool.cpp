#include "ops/internal/pool.hpp"

#include <spool/ops/indexing.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/int8.hpp"
#include "ops/pool/pool_shape.hpp"

namespace spool::detail {
namespace {

Shape with_planes(const Call& call, Size2d size) {
  return {call.in(0).shape[0], call.in(0).shape[1], size.height, size.width};
}

/// For any of the four ops. Threads split the planes.
template <const Op& op>
void choose_pool(const Call& call, Kernel& kernel) {
  const kernels::PoolShape shape = pool_shape(call.attrs.as<PoolAttrs>());
  const int64_t planes = call.in(0).shape[0] * call.in(0).shape[1];
  const int64_t in_plane = call.in(0).shape[2] * call.in(0).shape[3];
  const int64_t out_plane = call.out().shape[2] * call.out().shape[3];
  const int workers = workers_for((call.in(0).numel + call.out().numel) / 8);
  visit_floating(call.out().dtype, [&]<class T>(T) {
    kernel.set([=, run = &kernels::pool_kernels(T{})](const Buffers& b) {
      parallel_for(workers, planes, [&](int64_t begin, int64_t end, int) {
        const int64_t count = end - begin, from = begin * in_plane, to = begin * out_plane;
        const T* in = b.in<T>(0) + from;
        T* out = b.out<T>() + to;
        if (&op == &max_pool_op) return run->max_pool(shape, count, in, out, b.out<int32_t>(1) + to);
        if (&op == &max_unpool_op) return run->max_unpool(shape, count, in, b.in<int32_t>(1) + from, out);
        (&op == &avg_pool_op ? run->avg_pool : run->avg_unpool)(shape, count, in, out);
      });
    });
  });
}

void check_pool(const Call& call, ResultTypes& results) {
  results.add(with_planes(call, call.attrs.as<PoolAttrs>().result), call.in(0).dtype);
}

void check_unpool(const Call& call, ResultTypes& results) {
  results.add(with_planes(call, call.attrs.as<PoolAttrs>().image), call.in(0).dtype);
}

void check_max_pool(const Call& call, ResultTypes& results) {
  check_pool(call, results);
  results.add(results[0].shape, DType::i32);
}

void max_pool_backward(Backward& b) { b.set(0, apply_op(max_unpool_op, {b.grad(), b.result(1)}, b.attrs())); }

void max_unpool_backward(Backward& b) {
  b.set(0, reshape(take_along_dim(flatten(b.grad(), 2), flatten(b.input(1), 2), 2), b.shape(0)));
}

void avg_pool_backward(Backward& b) { b.set(0, apply_op(avg_unpool_op, {b.grad()}, b.attrs())); }
void avg_unpool_backward(Backward& b) { b.set(0, apply_op(avg_pool_op, {b.grad()}, b.attrs())); }

Tensor as_floating_images(const char* who, const Tensor& x, int64_t dims) {
  Tensor images = as_images(who, x, dims);
  require_floating(who, x.dtype());
  return images;
}

PoolAttrs sliding_attrs(const char* who, Size2d image, Windows windows, bool ceil_mode) {
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    if (windows.stride.*side == 0) windows.stride.*side = windows.size.*side;
  }
  const Size2d result = count_windows(who, image, windows, ceil_mode);
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    const int64_t padding = windows.padding.*side;
    const int64_t dilation = windows.dilation.*side;
    if (2 * padding > windows.size.*side) {
      fail(who, "padding must be at most half the window, got {} for {}", padding, windows.size.*side);
    }
    const int64_t stride = windows.stride.*side;
    for (int64_t window = 0; window < result.*side && window * stride < padding; ++window) {
      if (((window * stride - padding) % dilation + dilation) % dilation >= image.*side) {
        fail(who, "with a dilation of {}, a window skips all of a size of {}", dilation, image.*side);
      }
    }
  }
  return {windows, image, result};
}

Tensor max_pool(const char* who, int64_t dims, const Tensor& x, const Windows& windows, bool ceil_mode) {
  const bool codes = x.defined() && x.dtype() == DType::i8;
  const Tensor images = codes ? as_images(who, x, dims) : as_floating_images(who, x, dims);
  if (images.size(2) * images.size(3) > INT32_MAX)
    fail(who, "a plane must have under 2^31 values, got {}", x.shape());
  return from_images(apply_op(codes ? int8_max_pool_op : max_pool_op, {images},
                              sliding_attrs(who, plane_size(images), windows, ceil_mode)),
                     x, dims);
}

/// One window over the whole plane is a plain mean, whose vectors run along the plane.
Tensor average(const Tensor& images, const PoolAttrs& attrs) {
  if (attrs.result == 1 && attrs.windows.size == attrs.image && attrs.windows.padding == 0) {
    return mean(images, {2, 3}, true);
  }
  return apply_op(avg_pool_op, {images}, attrs);
}

Tensor avg_pool(const char* who, int64_t dims, const Tensor& x, Size2d size,
                const AvgPool2dOptions& options) {
  const Tensor images = as_floating_images(who, x, dims);
  PoolAttrs attrs =
      sliding_attrs(who, plane_size(images), {size, options.stride, options.padding, 1}, options.ceil_mode);
  attrs.averaging = options.count_include_pad ? Averaging::with_padding : Averaging::without_padding;
  return from_images(average(images, attrs), x, dims);
}

Tensor adaptive_avg_pool(const char* who, int64_t dims, const Tensor& x, Size2d result) {
  const Tensor images = as_floating_images(who, x, dims);
  require_at_least(who, "output_size", result, 1);
  const Size2d image = plane_size(images);
  PoolAttrs attrs{{1, 1, 0, 1}, image, result, Averaging::adaptive};
  if (image.height % result.height == 0 && image.width % result.width == 0) {
    const Size2d tile{image.height / result.height, image.width / result.width};
    attrs = {{tile, tile, 0, 1}, image, result};
  }
  return from_images(average(images, attrs), x, dims);
}

}  // namespace

constexpr Op max_pool_op{.name = "max_pool2d",
                         .check = check_max_pool,
                         .choose = choose_pool<max_pool_op>,
                         .backward = max_pool_backward,
                         .saves_results = bits(1)};
constexpr Op max_unpool_op{.name = "max_unpool2d",
                           .check = check_unpool,
                           .choose = choose_pool<max_unpool_op>,
                           .backward = max_unpool_backward,
                           .saves_inputs = bits(1)};
constexpr Op avg_pool_op{.name = "avg_pool2d",
                         .check = check_pool,
                         .choose = choose_pool<avg_pool_op>,
                         .backward = avg_pool_backward};
constexpr Op avg_unpool_op{.name = "avg_unpool2d",
                           .check = check_unpool,
                           .choose = choose_pool<avg_unpool_op>,
                           .backward = avg_unpool_backward};
const OpRegistration pool_ops{&max_pool_op, &max_unpool_op, &avg_pool_op, &avg_unpool_op};

}  // namespace spool::detail

namespace spool {

Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPool1dOptions& options) {
  return detail::max_pool(
      "max_pool1d", 1, x,
      {{1, kernel_size}, {1, options.stride}, {0, options.padding}, {1, options.dilation}},
      options.ceil_mode);
}

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options) {
  return detail::max_pool("max_pool2d", 2, x,
                          {kernel_size, options.stride, options.padding, options.dilation},
                          options.ceil_mode);
}

Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPool1dOptions& options) {
  return detail::avg_pool(
      "avg_pool1d", 1, x, {1, kernel_size},
      {{1, options.stride}, {0, options.padding}, options.ceil_mode, options.count_include_pad});
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options) {
  return detail::avg_pool("avg_pool2d", 2, x, kernel_size, options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size) {
  return detail::adaptive_avg_pool("adaptive_avg_pool1d", 1, x, {1, output_size});
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  return detail::adaptive_avg_pool("adaptive_avg_pool2d", 2, x, output_size);
}

}  // namespace spool
