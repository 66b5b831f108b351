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

// --- batch_norm: rsqrt multiply_add
// `y` may be `x`.
static void TYPED(batch_norm)(const scalar* x, const scalar* weight, const scalar* bias, const scalar* means,
                              const scalar* variances, scalar* y, size_t batch, size_t channels, size_t plane,
                              scalar eps) {
  for (size_t c = 0; c < channels; ++c) {
    const scalar scale = TYPED(rsqrt)(variances[c] + eps) * (weight != NULL ? weight[c] : 1);
    const scalar mean = means[c], shift = bias != NULL ? bias[c] : 0;
    for (size_t first = c * plane; first < batch * channels * plane; first += channels * plane) {
      for (size_t at = first; at < first + plane; ++at)
        y[at] = TYPED(multiply_add)(x[at] - mean, scale, shift);
    }
  }
}

// --- fold_norm: rsqrt
// A batch norm of x + `offsets`, as x * scale + shift. The offsets may be null too.
static void TYPED(fold_norm)(const scalar* offsets, const scalar* weight, const scalar* bias,
                             const scalar* means, const scalar* variances, scalar* scales, scalar* shifts,
                             size_t channels, scalar eps) {
  for (size_t c = 0; c < channels; ++c) {
    scales[c] = TYPED(rsqrt)(variances[c] + eps) * (weight != NULL ? weight[c] : 1);
    shifts[c] = ((offsets != NULL ? offsets[c] : 0) - means[c]) * scales[c] + (bias != NULL ? bias[c] : 0);
  }
}

// --- batch_norm_backward: rsqrt
static void TYPED(batch_norm_backward)(const scalar* dy, const scalar* x, const scalar* weight,
                                       const scalar* means, const scalar* variances, scalar* dx,
                                       scalar* dweight, scalar* dbias, size_t batch, size_t channels,
                                       size_t plane, scalar eps) {
  const size_t end = batch * channels * plane;
  for (size_t c = 0; c < channels; ++c) {
    const scalar scale = TYPED(rsqrt)(variances[c] + eps), mean = means[c];
    scalar total = 0, along_normal = 0;
    for (size_t first = c * plane; first < end; first += channels * plane) {
      for (size_t at = first; at < first + plane; ++at) {
        along_normal += dy[at] * (x[at] - mean);
        total += dy[at];
      }
    }
    dweight[c] = end > 0 ? along_normal * scale : 0;  // An empty batch has no variance.
    dbias[c] = total;
    const scalar level = total / (scalar)(batch * plane),
                 slope = dweight[c] * scale / (scalar)(batch * plane);
    const scalar gain = scale * (weight != NULL ? weight[c] : 1);
    for (size_t first = c * plane; first < end; first += channels * plane) {
      for (size_t at = first; at < first + plane; ++at)
        dx[at] = (dy[at] - (level + (x[at] - mean) * slope)) * gain;
    }
  }
}
