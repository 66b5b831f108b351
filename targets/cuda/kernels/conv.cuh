// Convolutions, as products with each image's patches: [channels * taps, result pixels].
#pragma once
#include "ops/internal/conv.hpp"
#include "targets/cuda/kernels/product.cuh"
#include "targets/cuda/kernels/rows.cuh"

namespace spool::detail::gpu {
namespace {

struct ConvShape {
  ConvShape(const ConvAttrs& settings, int64_t batch, int64_t image_channels, int64_t result_channels)
      : attrs(settings),
        images(batch),
        channels(image_channels),
        filters(result_channels),
        plane(attrs.image.height * attrs.image.width),
        pixels(attrs.result.height * attrs.result.width),
        taps(attrs.window.height * attrs.window.width),
        group_filters(filters / attrs.groups),
        group_terms(channels / attrs.groups * taps),
        patch_elements(channels * taps * pixels) {}

  /// As many images as fit in a bounded scratch.
  int64_t images_at_once() const {
    constexpr int64_t most_elements = int64_t{32} << 20;
    return std::clamp<int64_t>(most_elements / (patch_elements + filters * group_terms), 1,
                               std::max<int64_t>(images, 1));
  }

  ConvAttrs attrs;
  int64_t images, channels, filters, plane, pixels, taps, group_filters, group_terms, patch_elements;
};

void unfold_patches(const LaunchMode& mode, const ConvShape& shape, int64_t count, const float* images,
                    float* patches) {
  for_each(mode, count * shape.patch_elements, [=] SPOOL_DEVICE(int64_t i) {
    const ConvAttrs& a = shape.attrs;
    const int64_t pixel = i % shape.pixels, term = i / shape.pixels, tap = term % shape.taps;
    const int64_t y = pixel / a.result.width * a.stride.height + tap / a.window.width * a.dilation.height -
                      a.padding.height;
    const int64_t x =
        pixel % a.result.width * a.stride.width + tap % a.window.width * a.dilation.width - a.padding.width;
    const bool inside = y >= 0 && y < a.image.height && x >= 0 && x < a.image.width;
    patches[i] = inside ? images[term / shape.taps * shape.plane + y * a.image.width + x] : 0;
  });
}

/// The adjoint. Each pixel of an image collects its own terms, so nothing is added atomically.
void fold_patches(const LaunchMode& mode, const ConvShape& shape, int64_t count, const float* patches,
                  const float* bias, float* images) {
  for_each(mode, count * shape.channels * shape.plane, [=] SPOOL_DEVICE(int64_t i) {
    const ConvAttrs& a = shape.attrs;
    const int64_t channel = i / shape.plane, pixel = i % shape.plane;
    float total = bias != nullptr ? bias[channel % shape.channels] : 0;
    SPOOL_ROLLED
    for (int64_t row = 0; row < a.window.height; ++row) {
      const int64_t y = pixel / a.image.width + a.padding.height - row * a.dilation.height;
      if (y < 0 || y % a.stride.height != 0 || y / a.stride.height >= a.result.height) continue;
      SPOOL_ROLLED
      for (int64_t column = 0; column < a.window.width; ++column) {
        const int64_t x = pixel % a.image.width + a.padding.width - column * a.dilation.width;
        if (x < 0 || x % a.stride.width != 0 || x / a.stride.width >= a.result.width) continue;
        const int64_t term = channel * shape.taps + row * a.window.width + column;
        total += patches[term * shape.pixels + y / a.stride.height * a.result.width + x / a.stride.width];
      }
    }
    images[i] = total;
  });
}

/// Each group of each image is one product of a batch, whose factors lie at even distances.
struct GroupFactors {
  Factor patches(const float* all, bool transposed) const {
    return {all, transposed, shape.pixels, shape.group_terms * shape.pixels};
  }
  Factor result(const float* all) const {
    return {all, false, shape.pixels, shape.group_filters * shape.pixels};
  }
  /// So the weights of several groups are repeated for each image.
  Factor weight(Job& job, const float* given, bool transposed) const {
    if (shape.attrs.groups == 1) return {given, transposed, shape.group_terms, 0};
    const int64_t size = shape.filters * shape.group_terms, count = shape.images_at_once() * size;
    auto* repeated = job.scratch<float>(count);
    for_each(job, count, [=] SPOOL_DEVICE(int64_t i) { repeated[i] = given[i % size]; });
    return {repeated, transposed, shape.group_terms, shape.group_filters * shape.group_terms};
  }

  const ConvShape& shape;
};

void convolve(Job& job, const ConvShape& shape, const float* images, size_t weight_input) {
  const GroupFactors of{shape};
  const Factor weight = of.weight(job, job.in<float>(weight_input), false);
  float* result = job.out<float>();
  const int64_t at_once = shape.images_at_once();
  Products products{shape.group_filters, shape.pixels, shape.group_terms, at_once};
  auto* patches = job.scratch<float>(at_once * shape.patch_elements);
  const std::span<std::byte> workspace = product_workspace(job, products);
  for (int64_t first = 0; first < shape.images; first += at_once) {
    const int64_t count = std::min(at_once, shape.images - first);
    products.count = count * shape.attrs.groups;
    unfold_patches(job, shape, count, images + first * shape.channels * shape.plane, patches);
    multiply(job, products, weight, of.patches(patches, false), result + first * shape.filters * shape.pixels,
             workspace);
  }
  if (!job.call.has(weight_input + 1)) return;
  const Strided sums{result, job.call.out()};
  const Strided bias{job.in<float>(weight_input + 1), Operand({shape.filters, 1, 1}, DType::f32)};
  map_elements(job, {sums, bias, sums}, 2, {{&add_op, {}, {0, 1}, 2}});
}

void run_conv_input_grad(Job& job) {
  const Shape& out = job.call.out().shape;
  const ConvShape shape(job.call.attrs.as<ConvAttrs>(), out[0], out[1], job.call.in(0).shape[1]);
  const float *result = job.in<float>(0), *bias = job.in<float>(2);
  const GroupFactors of{shape};
  const Factor weight = of.weight(job, job.in<float>(1), true);
  float* images = job.out<float>();
  const int64_t at_once = shape.images_at_once();
  Products products{shape.group_terms, shape.pixels, shape.group_filters, at_once};
  auto* patches = job.scratch<float>(at_once * shape.patch_elements);
  const std::span<std::byte> workspace = product_workspace(job, products);
  for (int64_t first = 0; first < shape.images; first += at_once) {
    const int64_t count = std::min(at_once, shape.images - first);
    products.count = count * shape.attrs.groups;
    if (shape.pixels > 0)
      multiply(job, products, weight, of.result(result + first * shape.filters * shape.pixels), patches,
               workspace);
    fold_patches(job, shape, count, patches, bias, images + first * shape.channels * shape.plane);
  }
}

/// Each image gives a gradient of its own, and these are added in order.
void convolve_for_weight(Job& job, const ConvShape& shape, const float* images, const float* result) {
  float* weight = job.out<float>();
  const int64_t size = job.call.out().numel;
  if (shape.images * shape.pixels == 0) return fill_with(job, result_of(job), size);
  const int64_t at_once = shape.images_at_once();
  Products products{shape.group_filters, shape.group_terms, shape.pixels, at_once};
  auto* patches = job.scratch<float>(at_once * shape.patch_elements);
  auto* parts = job.scratch<float>(at_once * size);
  const std::span<std::byte> workspace = product_workspace(job, products);
  for (int64_t first = 0; first < shape.images; first += at_once) {
    const int64_t count = std::min(at_once, shape.images - first);
    products.count = count * shape.attrs.groups;
    unfold_patches(job, shape, count, images + first * shape.channels * shape.plane, patches);
    const GroupFactors of{shape};
    multiply(job, products, of.result(result + first * shape.filters * shape.pixels),
             of.patches(patches, true), parts, workspace);
    for_each(job, size, [=] SPOOL_DEVICE(int64_t i) {
      float total = first > 0 ? weight[i] : 0;
      for (int64_t image = 0; image < count; ++image) total += parts[image * size + i];
      weight[i] = total;
    });
  }
}

void run_conv(Job& job) {
  const Shape& image = job.call.in(0).shape;
  convolve(job, {job.call.attrs.as<ConvAttrs>(), image[0], image[1], job.call.out().shape[1]},
           job.in<float>(0), 1);
}

void run_conv_weight_grad(Job& job) {
  const Shape& image = job.call.in(0).shape;
  convolve_for_weight(job, {job.call.attrs.as<ConvAttrs>(), image[0], image[1], job.call.in(1).shape[1]},
                      job.in<float>(0), job.in<float>(1));
}

/// Patches are dense anyway, so CSR images are first made so.
void run_conv_csr(Job& job) {
  const auto& attrs = job.call.attrs.as<CsrConvAttrs>();
  const bool forward = &job.call.op == &conv_csr_op;
  const Rows rows(job, 0, 1);
  const ConvShape shape(attrs.conv, rows.count, attrs.channels, job.call.in(3).shape[forward ? 0 : 1]);
  const float* values = job.in<float>(2);
  const int64_t width = shape.channels * shape.plane;
  auto* images = job.scratch<float>(rows.count * width);
  for_each(job, rows.count * width, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t entry = rows.find(i / width, i % width);
    images[i] = entry >= 0 ? values[entry] : 0;
  });
  forward ? convolve(job, shape, images, 3) : convolve_for_weight(job, shape, images, job.in<float>(3));
}

constexpr KernelRow conv_kernels[] = {{&conv_op, run_conv},
                                      {&conv_input_grad_op, run_conv_input_grad},
                                      {&conv_weight_grad_op, run_conv_weight_grad},
                                      {&conv_csr_op, run_conv_csr},
                                      {&conv_csr_weight_grad_op, run_conv_csr}};

}  // namespace
}  // namespace spool::detail::gpu
