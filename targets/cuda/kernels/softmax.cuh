// Softmax and the losses over class labels, with a team for each line.
#pragma once
#include "ops/internal/loss.hpp"
#include "ops/internal/softmax.hpp"
#include "targets/cuda/kernels/fold.cuh"

namespace spool::detail::gpu {
namespace {

/// Passes over NaN, which then shows in the sum of the exponentials.
struct Largest {
  SPOOL_DEVICE void add(const Largest& other) { value = fmaxf(value, other.value); }
  float value = -INFINITY;
};

/// `softmax(x) = exp(x - shift) / total`
struct Normalizer {
  float shift = 0;
  float total = 1;
};

SPOOL_DEVICE Normalizer normalizer_of(const Team& team, const float* x, int64_t size, int64_t stride,
                                      bool masked) {
  const float largest = team.fold(size, [&](int64_t i) { return Largest{x[i * stride]}; }).value;
  const float shift = masked && largest == -INFINITY ? 0 : largest;
  const double total = team.fold(size, [&](int64_t i) { return Sum{expf(x[i * stride] - shift)}; }).value;
  return {shift, total == 0 ? 1 : static_cast<float>(total)};
}

void run_softmax(Job& job) {
  const Lines lines(job.call.in(0).shape, job.call.attrs.as<SoftmaxAttrs>().dim);
  const SoftmaxKind kind = job.call.attrs.as<SoftmaxAttrs>().kind;
  const float* x = job.in<float>(0);
  float* y = job.out<float>();
  for_each_team(job, lines.count, lines.width(), [=] SPOOL_DEVICE(const Team& team, int64_t line) {
    const int64_t first = lines.at(line, 0);
    const Normalizer by =
        normalizer_of(team, x + first, lines.size, lines.inner, kind == SoftmaxKind::masked);
    for (int64_t i = team.lane; i < lines.size; i += team.width) {
      const int64_t at = first + i * lines.inner;
      y[at] = kind == SoftmaxKind::logarithm ? x[at] - by.shift - logf(by.total)
                                             : expf(x[at] - by.shift) / by.total;
    }
  });
}

void run_softmax_backward(Job& job) {
  const Lines lines(job.call.in(0).shape, job.call.attrs.as<SoftmaxAttrs>().dim);
  const bool logarithm = job.call.attrs.as<SoftmaxAttrs>().kind == SoftmaxKind::logarithm;
  const float* y = job.in<float>(0);
  const float* dy = job.in<float>(1);
  float* dx = job.out<float>();
  for_each_team(job, lines.count, lines.width(), [=] SPOOL_DEVICE(const Team& team, int64_t line) {
    const int64_t first = lines.at(line, 0);
    const Sum sum = team.fold(lines.size, [&](int64_t i) {
      const int64_t at = first + i * lines.inner;
      return Sum{logarithm ? dy[at] : y[at] * dy[at]};
    });
    const auto total = static_cast<float>(sum.value);
    for (int64_t i = team.lane; i < lines.size; i += team.width) {
      const int64_t at = first + i * lines.inner;
      dx[at] = logarithm ? dy[at] - expf(y[at]) * total : y[at] * (dy[at] - total);
    }
  });
}

struct Labels {
  SPOOL_DEVICE float weight_of(int64_t label) const { return weights != nullptr ? weights[label] : 1; }
  SPOOL_DEVICE Sum weight_at(int64_t row) const { return {of[row] == ignored ? 0 : weight_of(of[row])}; }
  Indices of;
  const float* weights;
  int64_t ignored;
};

/// Each row's loss and gradient, both already divided as a mean asks. ops/internal/loss.hpp gives the
/// formula.
struct LabelLossKernel {
  SPOOL_DEVICE void operator()(const Team& team, int64_t row) const {
    const double weight = !averages ? 1
                          : total_weight != nullptr
                              ? *total_weight
                              : team.fold(rows, [&](int64_t i) { return labels.weight_at(i); }).value;
    const float share = 1 / static_cast<float>(weight);
    const float* x = scores + row * classes;
    const int64_t label = labels.of[row];
    const bool counts = label != labels.ignored;
    const Normalizer by = normalizes ? normalizer_of(team, x, classes, 1, false) : Normalizer{};
    const auto target = [&](int64_t c) { return labels.weight_of(c) * (base + (c == label ? peak : 0)); };
    const TwoSums sums = team.fold(classes, [&](int64_t c) {
      if (!counts || (c != label && base == 0)) return TwoSums{};
      return TwoSums{target(c), target(c) * (logf(by.total) - (x[c] - by.shift))};
    });
    if (team.lane == 0) losses[row] = static_cast<float>(sums.second) * share;
    for (int64_t c = team.lane; gradient != nullptr && c < classes; c += team.width) {
      const float predicted =
          normalizes ? expf(x[c] - by.shift) / by.total * static_cast<float>(sums.first) : 0;
      gradient[row * classes + c] = counts ? (predicted - target(c)) * share : 0;
    }
  }

  const float* scores;
  Labels labels;
  int64_t rows, classes;
  float peak, base;
  bool normalizes, averages;
  const double* total_weight;  ///< Null if each team adds it up for itself.
  float* losses;
  float* gradient;
};

void run_label_loss(Job& job) {
  const auto& attrs = job.call.attrs.as<LabelLossAttrs>();
  const auto reduction = static_cast<Reduction>(attrs.reduction);
  const bool averages = reduction == Reduction::mean;
  const float* scores = job.in<float>(0);
  const Labels labels{Indices(job, 1), job.in<float>(2), attrs.ignore_index};
  const int64_t rows = job.call.in(1).numel;
  const int64_t classes = job.call.in(0).shape.back();
  float* out = job.out<float>();
  float* losses = reduction == Reduction::none ? out : job.scratch<float>(rows);

  // Reading a few labels many times costs less than another launch.
  constexpr int64_t few_rows = 256;
  double* total_weight = nullptr;
  if (averages && rows > few_rows) {
    total_weight = job.scratch<double>(1);
    fold_all<Sum>(
        job, rows, [=] SPOOL_DEVICE(int64_t /*line*/, int64_t row) { return labels.weight_at(row); },
        [=] SPOOL_DEVICE(int64_t /*line*/, const Sum& sum) { *total_weight = sum.value; });
  }
  const double base = attrs.smoothing != 0 ? attrs.smoothing / static_cast<double>(classes) : 0;
  for_each_team(job, rows, team_width(rows, rows > few_rows ? classes : std::max(rows, classes)),
                LabelLossKernel{scores, labels, rows, classes, static_cast<float>(1 - attrs.smoothing),
                                static_cast<float>(base), &job.call.op == &cross_entropy_op, averages,
                                total_weight, losses, job.out<float>(1)});
  if (reduction == Reduction::none) return;
  fold_all<Sum>(
      job, rows, [=] SPOOL_DEVICE(int64_t /*line*/, int64_t row) { return Sum{losses[row]}; },
      [=] SPOOL_DEVICE(int64_t /*line*/, const Sum& sum) {
        *out = averages && rows == 0 ? NAN : static_cast<float>(sum.value);
      });
}

constexpr KernelRow softmax_kernels[] = {{&softmax_op, run_softmax},
                                         {&log_softmax_op, run_softmax},
                                         {&softmax_backward_op, run_softmax_backward},
                                         {&nll_loss_op, run_label_loss},
                                         {&cross_entropy_op, run_label_loss}};

}  // namespace
}  // namespace spool::detail::gpu
