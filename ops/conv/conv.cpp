#include "ops/internal/conv.hpp"

#include <spool/ops/conv.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include "core/internal/apply.hpp"
#include "ops/conv/choose.hpp"
#include "ops/internal/windows.hpp"

namespace spool::detail {
namespace {

void check_conv(const Call& call, ResultTypes& results) {
  const Size2d size = call.attrs.as<ConvAttrs>().result;
  results.add({call.in(0).shape[0], call.in(1).shape[0], size.height, size.width}, call.in(0).dtype);
}

void conv_backward(Backward& b) {
  if (b.wants(0)) b.set(0, apply_op(conv_input_grad_op, {b.grad(), b.input(1), Tensor()}, b.attrs()));
  if (b.wants(1)) b.set(1, apply_op(conv_weight_grad_op, {b.input(0), b.grad()}, b.attrs()));
  if (b.wants(2)) b.set(2, sum(b.grad(), {0, 2, 3}));
}

void check_input_grad(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<ConvAttrs>();
  results.add(
      {call.in(0).shape[0], call.in(1).shape[1] * attrs.groups, attrs.image.height, attrs.image.width},
      call.in(0).dtype);
}

void input_grad_backward(Backward& b) {
  if (b.wants(0)) b.set(0, apply_op(conv_op, {b.grad(), b.input(1), Tensor()}, b.attrs()));
  if (b.wants(1)) b.set(1, apply_op(conv_weight_grad_op, {b.grad(), b.input(0)}, b.attrs()));
  if (b.wants(2)) b.set(2, sum(b.grad(), {0, 2, 3}));
}

void check_weight_grad(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<ConvAttrs>();
  results.add(
      {call.in(1).shape[1], call.in(0).shape[1] / attrs.groups, attrs.window.height, attrs.window.width},
      call.in(0).dtype);
}

void weight_grad_backward(Backward& b) {
  if (b.wants(0)) b.set(0, apply_op(conv_input_grad_op, {b.input(1), b.grad(), Tensor()}, b.attrs()));
  if (b.wants(1)) b.set(1, apply_op(conv_op, {b.input(0), b.grad(), Tensor()}, b.attrs()));
}

/// What the public functions ask of a weight with `rank` dims, whatever the layout of `x`.
void check_weight(const char* who, const Tensor& x, const Tensor& weight, int64_t rank, int64_t groups) {
  require_defined(who, x);
  require_defined(who, weight);
  require_floating(who, x.dtype());
  if (weight.is_sparse()) fail(who, "needs a dense weight");
  if (weight.dtype() != x.dtype()) fail(who, "dtypes differ: input {}, weight {}", x.dtype(), weight.dtype());
  check_filters(who, weight, rank, groups);
}

void check_bias(const char* who, const Tensor& bias, int64_t channels, DType dtype) {
  if (!bias.defined()) return;
  if (bias.is_sparse()) fail(who, "needs a dense bias");
  if (bias.shape() != Shape{channels})
    fail(who, "needs a bias of shape [{}], got {}", channels, bias.shape());
  if (bias.dtype() != dtype) fail(who, "dtypes differ: input {}, bias {}", dtype, bias.dtype());
}

/// Calls `run(attrs)`. The kernels pad both sides alike, so under same_padding the result may start with a
/// row or a column too many.
template <class Run>
Tensor within_borders(const char* who, Size2d image, Size2d window, Conv2dOptions options, const Run& run) {
  const auto [before, after] = borders_of(who, {window, options.stride, options.padding, options.dilation});
  options.padding = after;
  const Tensor y = run(attrs_for(who, image, window, options));
  if (before == after) return y;
  return slice(slice(y, 2, after.height - before.height, y.size(2)), 3, after.width - before.width, y.size(3))
      .clone();
}

/// Over the last one or two dims.
Tensor convolve(const char* who, int64_t dims, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const Conv2dOptions& options) {
  check_weight(who, x, weight, dims + 2, options.groups);
  const Tensor images = as_images(who, x, dims);
  check_channels(who, x, weight, weight.size(1) * options.groups, options.groups);
  check_bias(who, bias, weight.size(0), x.dtype());
  const Tensor filters = dims == 1 ? unsqueeze(weight, 2) : weight;
  const auto run = [&](const ConvAttrs& attrs) { return apply_op(conv_op, {images, filters, bias}, attrs); };
  return from_images(within_borders(who, plane_size(images), plane_size(filters), options, run), x, dims);
}

Tensor convolve_flattened(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Conv2dOptions& options) {
  const char* who = "conv2d";
  check_weight(who, x, weight, 4, options.groups);
  check_bias(who, bias, weight.size(0), x.dtype());
  const Size2d size = options.image_size;
  const int64_t channels = weight.size(1) * options.groups;
  check_flattened_images(who, x, channels, size);
  return within_borders(who, size, plane_size(weight), options, [&](const ConvAttrs& attrs) {
    if (x.is_sparse()) return conv_csr(x, weight, bias, attrs);
    return apply_op(conv_op, {reshape(x, {x.size(0), channels, size.height, size.width}), weight, bias},
                    attrs);
  });
}

Tensor convolve_transposed(const char* who, int64_t dims, const Tensor& x, const Tensor& weight,
                           const Tensor& bias, const ConvTranspose2dOptions& options) {
  check_weight(who, x, weight, dims + 2, options.groups);
  const Tensor images = as_images(who, x, dims);
  check_channels(who, x, weight, weight.size(0), options.groups);
  check_bias(who, bias, weight.size(1) * options.groups, x.dtype());
  const Size2d given = plane_size(images);
  const Tensor filters = dims == 1 ? unsqueeze(weight, 2) : weight;
  const Size2d window = plane_size(filters);
  check_windows(who, {window, options.stride, options.padding, options.dilation});
  require_at_least(who, "output_padding", options.output_padding, 0);

  const auto grown = [&](int64_t Size2d::*side) {
    const int64_t extra = options.output_padding.*side;
    const int64_t stride = options.stride.*side;
    const int64_t dilation = options.dilation.*side;
    if (extra >= stride && extra >= dilation) {
      fail(who, "output_padding must be below the stride or the dilation, got {} with {} and {}", extra,
           stride, dilation);
    }
    const int64_t size =
        (given.*side - 1) * stride + dilation * (window.*side - 1) + 1 + extra - 2 * (options.padding.*side);
    if (size < 1) fail(who, "a padding of {} leaves no result for {}", options.padding.*side, x.shape());
    return size;
  };
  const Size2d image{grown(&Size2d::height), grown(&Size2d::width)};
  const ConvAttrs attrs{options.stride, options.padding, options.dilation, options.groups, image, window,
                        given};
  return from_images(apply_op(conv_input_grad_op, {images, filters, bias}, attrs), x, dims);
}

}  // namespace

void check_filters(const char* who, const Tensor& weight, int64_t rank, int64_t groups) {
  if (weight.dim() != rank || weight.numel() == 0) {
    fail(who, "needs a weight with {} dims, none of them empty, got {}", rank, weight.shape());
  }
  if (groups < 1 || weight.size(0) % groups != 0) {
    fail(who, "groups must be positive and divide the weight's first size, got {} for {}", groups,
         weight.shape());
  }
}

void check_flattened_images(const char* who, const Tensor& x, int64_t channels, Size2d size) {
  require_at_least(who, "image_size", size, 1);
  if (x.dim() != 2 || x.size(1) % channels != 0 || x.size(1) / channels != size.height * size.width) {
    fail(who, "flattened images of {} x {} x {} need a matrix with one in each row, got {}", channels,
         size.height, size.width, x.shape());
  }
}

void check_channels(const char* who, const Tensor& x, const Tensor& weight, int64_t channels,
                    int64_t groups) {
  const int64_t found = x.size(1 - weight.dim());
  if (found != channels) {
    fail(who, "a weight of {} with groups = {} needs {} input channels, got {} in {}", weight.shape(), groups,
         channels, found, x.shape());
  }
}

ConvAttrs attrs_for(const char* who, Size2d image, Size2d window, const Conv2dOptions& options) {
  const Size2d result =
      count_windows(who, image, {window, options.stride, options.padding, options.dilation});
  return {options.stride, options.padding, options.dilation, options.groups, image, window, result};
}

constexpr Op conv_op{.name = "conv2d",
                     .check = check_conv,
                     .choose = choose_conv<ConvPass::forward>,
                     .backward = conv_backward,
                     .saves_inputs = bits(0, 1)};
constexpr Op conv_input_grad_op{.name = "conv_transpose2d",
                                .check = check_input_grad,
                                .choose = choose_conv<ConvPass::input_grad>,
                                .backward = input_grad_backward,
                                .saves_inputs = bits(0, 1)};
constexpr Op conv_weight_grad_op{.name = "conv2d_weight_grad",
                                 .check = check_weight_grad,
                                 .choose = choose_conv<ConvPass::weight_grad>,
                                 .backward = weight_grad_backward,
                                 .saves_inputs = bits(0, 1)};
const OpRegistration conv_ops{&conv_op, &conv_input_grad_op, &conv_weight_grad_op};

}  // namespace spool::detail

namespace spool {

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options) {
  return detail::convolve("conv1d", 1, x, weight, bias, detail::as_two_dims(options));
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  if (options.image_size != 0) return detail::convolve_flattened(x, weight, bias, options);
  if (x.defined() && x.is_sparse()) detail::fail("conv2d", "a sparse batch needs the option image_size");
  return detail::convolve("conv2d", 2, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  const auto [stride, padding, extra, groups, dilation] = options;
  return detail::convolve_transposed("conv_transpose1d", 1, x, weight, bias,
                                     {{1, stride}, {0, padding}, {0, extra}, groups, {1, dilation}});
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  return detail::convolve_transposed("conv_transpose2d", 2, x, weight, bias, options);
}

}  // namespace spool
