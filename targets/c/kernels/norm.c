// Layer norm over the rows of [rows, size], and batch norm over the channels of [batch, channels, plane].
// A weight or a bias may be null.
#include "targets/c/kernels/kernel.h"

// Dtypes: f32 f64

// --- moment center_of
// The mean of (x - center)^power, for a power of 1 or 2, over `runs` runs of `size` that start `stride`
// apart.
static scalar TYPED(moment)(const scalar* x, size_t runs, size_t stride, size_t size, scalar center,
                            int power) {
  scalar total = 0;
  for (size_t run = 0; run < runs; ++run) {
    scalar part = 0;
    for (size_t i = 0; i < size; ++i) {
      const scalar deviation = x[run * stride + i] - center;
      part += power == 2 ? deviation * deviation : deviation;
    }
    total += part;
  }
  return total / (scalar)(runs * size);
}

// The second pass takes back what rounding did to the first, which matters far from 0.
static scalar TYPED(center_of)(const scalar* x, size_t runs, size_t stride, size_t size) {
  const scalar rough = TYPED(moment)(x, runs, stride, size, 0, 1);
  return rough + TYPED(moment)(x, runs, stride, size, rough, 1);
}

// --- layer_norm: center_of rsqrt
static void TYPED(layer_norm)(const scalar* x, const scalar* weight, const scalar* bias, scalar* y,
                              scalar* means, scalar* scales, size_t rows, size_t size, int centered,
                              scalar eps) {
  for (size_t row = 0; row < rows; ++row, x += size, y += size) {
    const scalar mean = means[row] = centered ? TYPED(center_of)(x, 1, 0, size) : 0;
    const scalar scale = scales[row] = TYPED(rsqrt)(TYPED(moment)(x, 1, 0, size, mean, 2) + eps);
    for (size_t i = 0; i < size; ++i) {
      y[i] = (x[i] - mean) * scale * (weight != NULL ? weight[i] : 1) + (bias != NULL ? bias[i] : 0);
    }
  }
}

// --- layer_norm_backward
static void TYPED(layer_norm_backward)(const scalar* dy, const scalar* x, const scalar* weight,
                                       const scalar* means, const scalar* scales, scalar* dx, scalar* dweight,
                                       scalar* dbias, size_t rows, size_t size, int centered) {
  for (size_t i = 0; i < size; ++i) dweight[i] = dbias[i] = 0;
  for (size_t row = 0; row < rows; ++row, dy += size, x += size, dx += size) {
    scalar total = 0, along_normal = 0;
    for (size_t i = 0; i < size; ++i) {
      const scalar normal = (x[i] - means[row]) * scales[row];
      dx[i] = dy[i] * (weight != NULL ? weight[i] : 1);
      total += dx[i];
      along_normal += dx[i] * normal;
      dweight[i] += dy[i] * normal;
      dbias[i] += dy[i];
    }
    for (size_t i = 0; i < size; ++i) {
      const scalar normal = (x[i] - means[row]) * scales[row];
      dx[i] = scales[row] * (dx[i] - ((centered ? total : 0) + normal * along_normal) / (scalar)size);
    }
  }
}

// --- channel_statistics: center_of
static void TYPED(channel_statistics)(const scalar* x, scalar* means, scalar* variances, size_t batch,
                                      size_t channels, size_t plane) {
  for (size_t c = 0; c < channels; ++c) {
    means[c] = TYPED(center_of)(x + c * plane, batch, channels * plane, plane);
    variances[c] = TYPED(moment)(x + c * plane, batch, channels * plane, plane, means[c], 2);
  }
}

// --- batch_norm: rsqrt line_start
static void TYPED(batch_norm)(const scalar* x, const scalar* weight, const scalar* bias, const scalar* means,
                              const scalar* variances, scalar* y, size_t batch, size_t channels, size_t plane,
                              scalar eps) {
  for (size_t c = 0; c < channels; ++c) {
    const scalar scale = TYPED(rsqrt)(variances[c] + eps) * (weight != NULL ? weight[c] : 1);
    for (size_t i = 0; i < batch * plane; ++i) {
      const size_t at = line_start(i, channels, plane) + c * plane;
      y[at] = (x[at] - means[c]) * scale + (bias != NULL ? bias[c] : 0);
    }
  }
}

// --- batch_norm_backward: rsqrt line_start
static void TYPED(batch_norm_backward)(const scalar* dy, const scalar* x, const scalar* weight,
                                       const scalar* means, const scalar* variances, scalar* dx,
                                       scalar* dweight, scalar* dbias, size_t batch, size_t channels,
                                       size_t plane, scalar eps) {
  const size_t count = batch * plane;
  for (size_t c = 0; c < channels; ++c) {
    const scalar scale = TYPED(rsqrt)(variances[c] + eps);
    dweight[c] = dbias[c] = 0;
    for (size_t i = 0; i < count; ++i) {
      const size_t at = line_start(i, channels, plane) + c * plane;
      dweight[c] += dy[at] * (x[at] - means[c]) * scale;
      dbias[c] += dy[at];
    }
    for (size_t i = 0; i < count; ++i) {
      const size_t at = line_start(i, channels, plane) + c * plane;
      const scalar shared = (dbias[c] + (x[at] - means[c]) * scale * dweight[c]) / (scalar)count;
      dx[at] = (dy[at] - shared) * scale * (weight != NULL ? weight[c] : 1);
    }
  }
}
