// Pooling, with a thread for each element of the result. In the adjoints a pixel collects from its windows.
#pragma once
#include "ops/internal/pool.hpp"
#include "targets/cuda/kernels/elements.cuh"

namespace spool::detail::gpu {
namespace {

struct Range {
  int64_t first;
  int64_t end;
  int64_t divisor = 0;  ///< A window's share, along this axis, of what its mean divides by.
};

struct PoolAxis {
  PoolAxis(const PoolAttrs& attrs, int64_t Size2d::*side)
      : size(attrs.image.*side),
        windows(attrs.result.*side),
        stride(attrs.windows.stride.*side),
        padding(attrs.windows.padding.*side),
        dilation(attrs.averaging == Averaging::adaptive ? 1 : attrs.windows.dilation.*side),
        reach((attrs.windows.size.*side - 1) * dilation + 1),
        averaging(attrs.averaging) {}

  /// The positions in the image, `dilation` apart, that a window takes.
  SPOOL_DEVICE Range positions_of(int64_t window) const {
    if (averaging == Averaging::adaptive) return scaled(window, windows, size);
    const int64_t start = window * stride - padding;
    const int64_t stop = std::min(start + reach, size + padding);
    const int64_t first = start < 0 ? start + parts_of(-start, dilation) * dilation : start;
    const int64_t end = std::min(stop, size);
    return {first, end, averaging == Averaging::with_padding ? stop - start : end - first};
  }
  /// The windows that reach over a position.
  SPOOL_DEVICE Range windows_over(int64_t position) const {
    if (averaging == Averaging::adaptive) return scaled(position, size, windows);
    const int64_t padded = position + padding;
    return {padded < reach ? 0 : (padded - reach) / stride + 1, std::min(padded / stride + 1, windows)};
  }
  /// Those of `to` equal parts of a whole that overlap part `i` of `from`.
  SPOOL_DEVICE static Range scaled(int64_t i, int64_t from, int64_t to) {
    const int64_t first = i * to / from, end = parts_of((i + 1) * to, from);
    return {first, end, end - first};
  }

  int64_t size, windows, stride, padding, dilation, reach;
  Averaging averaging;
};

void run_pool(Job& job) {
  const auto& attrs = job.call.attrs.as<PoolAttrs>();
  const PoolAxis rows(attrs, &Size2d::height), columns(attrs, &Size2d::width);
  const float* images = job.in<float>(0);
  float* result = job.out<float>();
  int32_t* places = job.out<int32_t>(1);
  const bool averages = &job.call.op == &avg_pool_op;
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t line = i / columns.windows;
    const float* image = images + line / rows.windows * rows.size * columns.size;
    const Range down = rows.positions_of(line % rows.windows),
                across = columns.positions_of(i % columns.windows);
    int64_t place = down.first * columns.size + across.first;
    float best = image[place];
    double total = 0;
    SPOOL_ROLLED
    for (int64_t y = down.first; y < down.end; y += rows.dilation) {
      SPOOL_ROLLED
      for (int64_t x = across.first; x < across.end; x += columns.dilation) {
        const float value = image[y * columns.size + x];
        total += value;
        if (!(value > best || isnan(value))) continue;
        best = value;
        place = y * columns.size + x;
      }
    }
    result[i] =
        averages ? static_cast<float>(total) / static_cast<float>(down.divisor * across.divisor) : best;
    if (places != nullptr) places[i] = static_cast<int32_t>(place);
  });
}

void run_unpool(Job& job) {
  const auto& attrs = job.call.attrs.as<PoolAttrs>();
  const PoolAxis rows(attrs, &Size2d::height), columns(attrs, &Size2d::width);
  const float* result = job.in<float>(0);
  const int32_t* places = job.in<int32_t>(1);
  float* images = job.out<float>();
  for_each(job, job.call.out().numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t plane = i / (rows.size * columns.size), place = i % (rows.size * columns.size);
    const Range down = rows.windows_over(place / columns.size),
                across = columns.windows_over(place % columns.size);
    float total = 0;
    SPOOL_ROLLED
    for (int64_t y = down.first; y < down.end; ++y) {
      SPOOL_ROLLED
      for (int64_t x = across.first; x < across.end; ++x) {
        const int64_t window = (plane * rows.windows + y) * columns.windows + x;
        if (places == nullptr) {
          total += result[window] /
                   static_cast<float>(rows.positions_of(y).divisor * columns.positions_of(x).divisor);
        } else if (places[window] == place) {
          total += result[window];
        }
      }
    }
    images[i] = total;
  });
}

constexpr KernelRow pool_kernels[] = {{&max_pool_op, run_pool},
                                      {&avg_pool_op, run_pool},
                                      {&max_unpool_op, run_unpool},
                                      {&avg_unpool_op, run_unpool}};

}  // namespace
}  // namespace spool::detail::gpu
