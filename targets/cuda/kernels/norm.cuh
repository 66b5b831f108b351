// Layer norm, RMS norm and batch norm. The variance is taken round the mean, so that it does not cancel.
#pragma once
#include "ops/internal/norm.hpp"
#include "targets/cuda/kernels/fold.cuh"

namespace spool::detail::gpu {
namespace {

/// A weight and a bias, either of which may be absent.
struct Affine {
  SPOOL_DEVICE float scaled(float x, int64_t i) const { return weight != nullptr ? x * weight[i] : x; }
  SPOOL_DEVICE float operator()(float x, int64_t i) const {
    return scaled(x, i) + (bias != nullptr ? bias[i] : 0);
  }
  const float* weight;
  const float* bias;
};

SPOOL_DEVICE float mean_of(double sum, int64_t count) {
  return static_cast<float>(sum / static_cast<double>(count));
}

void run_layer_norm(Job& job) {
  const auto attrs = job.call.attrs.as<LayerNormAttrs>();
  const float* x = job.in<float>(0);
  const Affine affine{job.in<float>(1), job.in<float>(2)};
  float *y = job.out<float>(0), *means = job.out<float>(1), *scales = job.out<float>(2);
  const int64_t rows = job.call.out(1).numel;
  const int64_t size = job.call.in(0).numel / rows;
  for_each_team(job, rows, team_width(rows, size), [=] SPOOL_DEVICE(const Team& team, int64_t row) {
    const float* line = x + row * size;
    const float mean = attrs.centered != 0
                           ? mean_of(team.fold(size, [&](int64_t i) { return Sum{line[i]}; }).value, size)
                           : 0;
    const Sum squares = team.fold(size, [&](int64_t i) { return Sum{(line[i] - mean) * (line[i] - mean)}; });
    const float scale = 1 / sqrtf(mean_of(squares.value, size) + static_cast<float>(attrs.eps));
    for (int64_t i = team.lane; i < size; i += team.width)
      y[row * size + i] = affine((line[i] - mean) * scale, i);
    if (team.lane != 0) return;
    means[row] = mean;
    scales[row] = scale;
  });
}

void run_layer_norm_backward(Job& job) {
  const bool centered = job.call.attrs.as<LayerNormAttrs>().centered != 0;
  const float *dy = job.in<float>(0), *x = job.in<float>(1), *means = job.in<float>(3),
              *scales = job.in<float>(4);
  const Affine affine{job.in<float>(2), nullptr};
  float *dx = job.out<float>(0), *dweight = job.out<float>(1), *dbias = job.out<float>(2);
  const int64_t rows = job.call.in(3).numel;
  const int64_t size = job.call.out(1).numel;
  for_each_team(job, rows, team_width(rows, size), [=] SPOOL_DEVICE(const Team& team, int64_t row) {
    const auto normal = [&](int64_t i) { return (x[row * size + i] - means[row]) * scales[row]; };
    const auto g = [&](int64_t i) { return affine.scaled(dy[row * size + i], i); };
    const TwoSums sums = team.fold(size, [&](int64_t i) { return TwoSums{g(i), g(i) * normal(i)}; });
    const float level = centered ? mean_of(sums.first, size) : 0;
    const float slope = mean_of(sums.second, size);
    for (int64_t i = team.lane; i < size; i += team.width)
      dx[row * size + i] = scales[row] * (g(i) - level - normal(i) * slope);
  });
  fold_lines<TwoSums>(
      job, size, rows, team_width(size, rows, false),
      [=] SPOOL_DEVICE(int64_t i, int64_t row) {
        const float g = dy[row * size + i];
        return TwoSums{g, g * (x[row * size + i] - means[row]) * scales[row]};
      },
      [=] SPOOL_DEVICE(int64_t i, const TwoSums& sums) {
        dbias[i] = static_cast<float>(sums.first);
        dweight[i] = static_cast<float>(sums.second);
      });
}

/// A batch [outer, channels, plane], seen channel by channel.
struct Channels {
  explicit Channels(const Operand& x) : lines(x.shape, 1) {}
  /// Of the channel's `lines.count` values.
  SPOOL_DEVICE int64_t at(int64_t channel, int64_t i) const { return lines.at(i, channel); }
  SPOOL_DEVICE int64_t channel_of(int64_t element) const { return element / lines.inner % lines.size; }
  int width() const { return team_width(lines.size, lines.count, lines.inner > 1); }
  Lines lines;
};

void run_batch_norm(Job& job) {
  const Channels channels(job.call.in(0));
  const auto eps = static_cast<float>(job.call.attrs.as<BatchNormAttrs>().eps);
  const float* x = job.in<float>(0);
  const Affine affine{job.in<float>(1), job.in<float>(2)};
  float* y = job.out<float>();
  const bool measures = !job.call.has(3);
  const float* mean = measures ? job.out<float>(1) : job.in<float>(3);
  const float* variance = measures ? job.out<float>(2) : job.in<float>(4);
  for (size_t moment = 1; measures && moment <= 2; ++moment) {
    float* statistic = job.out<float>(moment);
    fold_lines<Sum>(
        job, channels.lines.size, channels.lines.count, channels.width(),
        [=] SPOOL_DEVICE(int64_t channel, int64_t i) {
          const float value = x[channels.at(channel, i)];
          return Sum{moment == 1 ? value : (value - mean[channel]) * (value - mean[channel])};
        },
        [=] SPOOL_DEVICE(int64_t channel, const Sum& sum) {
          statistic[channel] = mean_of(sum.value, channels.lines.count);
        });
  }
  for_each(job, job.call.in(0).numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t channel = channels.channel_of(i);
    y[i] = affine((x[i] - mean[channel]) / sqrtf(variance[channel] + eps), channel);
  });
}

void run_batch_norm_backward(Job& job) {
  const Channels channels(job.call.in(0));
  const auto eps = static_cast<float>(job.call.attrs.as<BatchNormAttrs>().eps);
  const float *dy = job.in<float>(0), *x = job.in<float>(1), *mean = job.in<float>(3),
              *variance = job.in<float>(4);
  const Affine affine{job.in<float>(2), nullptr};
  float *dx = job.out<float>(0), *dweight = job.out<float>(1), *dbias = job.out<float>(2);
  const int64_t count = channels.lines.count;
  fold_lines<TwoSums>(
      job, channels.lines.size, count, channels.width(),
      [=] SPOOL_DEVICE(int64_t channel, int64_t i) {
        const int64_t at = channels.at(channel, i);
        return TwoSums{dy[at], dy[at] * (x[at] - mean[channel]) / sqrtf(variance[channel] + eps)};
      },
      [=] SPOOL_DEVICE(int64_t channel, const TwoSums& sums) {
        dbias[channel] = static_cast<float>(sums.first);
        dweight[channel] = static_cast<float>(sums.second);
      });
  for_each(job, job.call.in(0).numel, [=] SPOOL_DEVICE(int64_t i) {
    const int64_t channel = channels.channel_of(i);
    const float scale = 1 / sqrtf(variance[channel] + eps);
    const float explained = dbias[channel] + (x[i] - mean[channel]) * scale * dweight[channel];
    dx[i] = affine.scaled(scale, channel) * (dy[i] - explained / static_cast<float>(count));
  });
}

constexpr KernelRow norm_kernels[] = {{&layer_norm_op, run_layer_norm},
                                      {&layer_norm_backward_op, run_layer_norm_backward},
                                      {&batch_norm_op, run_batch_norm},
                                      {&batch_norm_backward_op, run_batch_norm_backward}};

}  // namespace
}  // namespace spool::detail::gpu
