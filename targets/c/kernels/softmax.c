// Softmax along the middle dim of [outer, size, inner], and the losses over class labels.
#include "targets/c/kernels/kernel.h"

// Dtypes: f32 f64

// --- line_maximum: maximum
static scalar TYPED(line_maximum)(const scalar* x, size_t size, size_t stride) {
  scalar largest = x[0];
  for (size_t i = 1; i < size; ++i) largest = TYPED(maximum)(largest, x[i * stride]);
  return largest;
}

// --- log_total
static scalar TYPED(log_total)(const scalar* x, size_t size, size_t stride, scalar largest) {
  scalar total = 0;
  for (size_t i = 0; i < size; ++i) total += MATH(exp)(x[i * stride] - largest);
  return MATH(log)(total);
}

// --- softmax: line_start line_maximum
// If `masked`, a line that is all -inf gives zeros and not NaN.
static void TYPED(softmax)(const scalar* x, scalar* y, size_t outer, size_t size, size_t inner, int masked) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const size_t start = line_start(line, size, inner), end = start + size * inner;
    const scalar largest = TYPED(line_maximum)(x + start, size, inner);
    const int hidden = masked && largest == -(scalar)INFINITY;
    scalar total = 0;
    for (size_t at = start; at < end; at += inner) total += y[at] = MATH(exp)(x[at] - largest);
    for (size_t at = start; at < end; at += inner) y[at] = hidden ? 0 : y[at] / total;
  }
}

// --- log_softmax: line_start line_maximum log_total
static void TYPED(log_softmax)(const scalar* x, scalar* y, size_t outer, size_t size, size_t inner) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const size_t start = line_start(line, size, inner), end = start + size * inner;
    const scalar largest = TYPED(line_maximum)(x + start, size, inner);
    const scalar log_total = TYPED(log_total)(x + start, size, inner, largest);
    for (size_t at = start; at < end; at += inner) y[at] = (x[at] - largest) - log_total;
  }
}

// --- softmax_backward: line_start
static void TYPED(softmax_backward)(const scalar* y, const scalar* dy, scalar* dx, size_t outer, size_t size,
                                    size_t inner) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const size_t start = line_start(line, size, inner), end = start + size * inner;
    scalar total = 0;
    for (size_t at = start; at < end; at += inner) total += y[at] * dy[at];
    for (size_t at = start; at < end; at += inner) dx[at] = y[at] * (dy[at] - total);
  }
}

// --- log_softmax_backward: line_start line_sum
static void TYPED(log_softmax_backward)(const scalar* y, const scalar* dy, scalar* dx, size_t outer,
                                        size_t size, size_t inner) {
  for (size_t line = 0; line < outer * inner; ++line) {
    const size_t start = line_start(line, size, inner), end = start + size * inner;
    const scalar total = TYPED(line_sum)(dy + start, size, inner);
    for (size_t at = start; at < end; at += inner) dx[at] = dy[at] - MATH(exp)(y[at]) * total;
  }
}

// --- label_loss_settings row_loss label_loss: line_maximum log_total index_at
typedef struct {
  size_t rows, classes, label_bytes;
  int64_t ignored;  // Rows with this label count as 0.
  scalar peak;      // The label's share of a row's target,
  scalar base;      // and what smoothing gives to every class.
  int logits;       // Otherwise the scores are log-probabilities already.
  int mean, per_row;
} TYPED(label_loss_settings);

// One row's loss, and unless `gradient` is null `share` times its gradient. `weights` may be null.
static scalar TYPED(row_loss)(const TYPED(label_loss_settings) * settings, const scalar* x, size_t label,
                              const scalar* weights, scalar share, scalar* gradient) {
  const size_t classes = settings->classes;
  const scalar largest = settings->logits ? TYPED(line_maximum)(x, classes, 1) : 0;
  const scalar log_total = settings->logits ? TYPED(log_total)(x, classes, 1, largest) : 0;
  scalar loss = 0, targets = 0;
  for (size_t c = 0; c < classes; ++c) {
    const scalar target =
        (settings->base + (c == label ? settings->peak : 0)) * (weights != NULL ? weights[c] : 1);
    if (c == label || settings->base != 0) loss += target * (log_total - (x[c] - largest));
    if (gradient != NULL) gradient[c] = -target * share;
    targets += target;
  }
  for (size_t c = 0; settings->logits && gradient != NULL && c < classes; ++c) {
    gradient[c] += MATH(exp)((x[c] - largest) - log_total) * targets * share;
  }
  return loss;
}

static void TYPED(label_loss)(const TYPED(label_loss_settings) * settings, const scalar* x,
                              const void* labels, const scalar* weights, scalar* loss, scalar* gradient) {
  scalar total_weight = 0, total = 0;
  for (size_t row = 0; row < settings->rows; ++row) {
    const int64_t label = index_at(labels, settings->label_bytes, row);
    if (label != settings->ignored) total_weight += weights != NULL ? weights[label] : 1;
  }
  const scalar share = settings->mean ? 1 / total_weight : 1;
  for (size_t row = 0; row < settings->rows; ++row) {
    const int64_t label = index_at(labels, settings->label_bytes, row);
    const size_t start = row * settings->classes;
    scalar part = 0;
    if (label != settings->ignored) {
      part = TYPED(row_loss)(settings, x + start, (size_t)label, weights, share,
                             gradient != NULL ? gradient + start : NULL);
    } else if (gradient != NULL) {
      for (size_t c = 0; c < settings->classes; ++c) gradient[start + c] = 0;
    }
    if (settings->per_row) loss[row] = part;
    total += part;
  }
  if (!settings->per_row) loss[0] = total * share;
}
