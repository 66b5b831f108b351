// The kernels and backward rules of cross-entropy and negative log-likelihood.
#include <spool/core/settings.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "core/internal/apply.hpp"
#include "core/internal/dtypes.hpp"
#include "core/internal/parallel.hpp"
#include "ops/internal/kernels/softmax.hpp"
#include "ops/internal/loss.hpp"

namespace spool::detail {
namespace {

Reduction reduction_of(const LabelLossAttrs& attrs) { return static_cast<Reduction>(attrs.reduction); }

void check_label_loss(const Call& call, ResultTypes& results) {
  const auto& attrs = call.attrs.as<LabelLossAttrs>();
  const Operand& scores = call.in(0);
  results.add(reduction_of(attrs) == Reduction::none ? call.in(1).shape : Shape{}, scores.dtype);
  if (attrs.with_gradient != 0) results.add(scores.shape, scores.dtype);
}

/// Rows go in fixed groups, whose losses are added in order: the same bits at any worker count.
template <class T>
class LabelLoss {
 public:
  LabelLoss(const Call& call, const kernels::SoftmaxKernels<T>* softmax)
      : attrs_(call.attrs.as<LabelLossAttrs>()),
        softmax_(softmax),
        rows_(call.in(1).numel),
        classes_(call.in(0).shape.back()),
        workers_(workers_for(call.in(0).numel / 2 + rows_ * 4)),
        wide_labels_(call.in(1).dtype == DType::i64),
        weighted_(call.has(2)) {}

  int64_t scratch_bytes() const { return workers_ > 1 ? groups() * int64_t{sizeof(double)} : 0; }

  void operator()(const Buffers& b) const {
    const Reduction reduction = reduction_of(attrs_);
    const T share = reduction == Reduction::mean ? 1 / total_weight(b) : 1;
    double total = 0;
    if (workers_ == 1) {
      for (int64_t group = 0; group < groups(); ++group) total += run_group(b, group, share);
    } else {
      auto* parts = static_cast<double*>(b.scratch);
      parallel_for(workers_, groups(), [&](int64_t begin, int64_t end, int) {
        for (int64_t group = begin; group < end; ++group) parts[group] = run_group(b, group, share);
      });
      for (int64_t group = 0; group < groups(); ++group) total += parts[group];
    }
    if (reduction != Reduction::none) *b.out<T>() = static_cast<T>(total * share);
  }

 private:
  static constexpr int64_t group_rows = kernels::SoftmaxKernels<T>::max_rows;

  int64_t groups() const { return (rows_ + group_rows - 1) / group_rows; }
  int64_t label_at(const Buffers& b, int64_t row) const {
    return wide_labels_ ? b.in<int64_t>(1)[row] : b.in<int32_t>(1)[row];
  }
  T weight_of(const Buffers& b, int64_t label) const { return weighted_ ? b.in<T>(2)[label] : 1; }

  T total_weight(const Buffers& b) const {
    int64_t count = 0;
    double weight = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t label = label_at(b, row);
      if (label == attrs_.ignore_index) continue;
      ++count;
      if (weighted_) weight += weight_of(b, label);
    }
    return weighted_ ? static_cast<T>(weight) : static_cast<T>(count);
  }

  /// The sum of the group's losses. `share` scales the gradient.
  double run_group(const Buffers& b, int64_t group, T share) const {
    const int64_t first = group * group_rows;
    const int64_t count = std::min(group_rows, rows_ - first);
    const T* x = b.in<T>(0) + first * classes_;
    T* gradient = attrs_.with_gradient != 0 ? b.out<T>(1) + first * classes_ : nullptr;
    const bool smoothed = attrs_.smoothing != 0;
    const T peak = static_cast<T>(1 - attrs_.smoothing);
    const T base = smoothed ? static_cast<T>(attrs_.smoothing / static_cast<double>(classes_)) : 0;
    T base_total = 0;
    for (int64_t c = 0; smoothed && c < classes_; ++c) base_total += base * weight_of(b, c);

    int64_t labels[group_rows];
    T label_targets[group_rows];
    T factors[group_rows];
    for (int64_t row = 0; row < count; ++row) {
      labels[row] = label_at(b, first + row);
      label_targets[row] = labels[row] == attrs_.ignore_index ? 0 : peak * weight_of(b, labels[row]);
      factors[row] = (label_targets[row] + base_total) * share;
    }
    T maxima[group_rows] = {};
    T log_totals[group_rows] = {};
    if (softmax_ != nullptr) {
      softmax_->scaled_rows(x, factors, gradient, maxima, log_totals, count, classes_);
    } else if (gradient != nullptr) {
      std::fill_n(gradient, count * classes_, 0);
    }

    double total = 0;
    for (int64_t row = 0; row < count; ++row) {
      const auto loss_of = [&](int64_t c, T target) {
        if (gradient != nullptr) gradient[row * classes_ + c] -= target * share;
        return target * (log_totals[row] - (x[row * classes_ + c] - maxima[row]));
      };
      double loss = 0;
      if (labels[row] != attrs_.ignore_index) {
        loss = loss_of(labels[row], label_targets[row]);
        for (int64_t c = 0; smoothed && c < classes_; ++c) loss += loss_of(c, base * weight_of(b, c));
      } else if (gradient != nullptr) {
        std::fill_n(gradient + row * classes_, classes_, 0);
      }
      if (reduction_of(attrs_) == Reduction::none) b.out<T>()[first + row] = static_cast<T>(loss);
      total += loss;
    }
    return total;
  }

  LabelLossAttrs attrs_;
  const kernels::SoftmaxKernels<T>* softmax_;  ///< Null if the scores are log-probabilities already.
  int64_t rows_;
  int64_t classes_;
  int workers_;
  bool wide_labels_;
  bool weighted_;
};

void choose_label_loss(const Call& call, Kernel& kernel) {
  visit_floating(call.in(0).dtype, [&]<class T>(T) {
    const LabelLoss<T> loss(call, &call.op == &cross_entropy_op ? &kernels::softmax_kernels(T{}) : nullptr);
    kernel.scratch_bytes = loss.scratch_bytes();
    kernel.set(loss);
  });
}

Tensor times_loss_gradient(const Backward& b, const Tensor& gradient) {
  const bool per_row = reduction_of(b.attrs().as<LabelLossAttrs>()) == Reduction::none;
  return gradient * (per_row ? unsqueeze(b.grad(), -1) : b.grad());
}

void nll_loss_backward(Backward& b) { b.set(0, times_loss_gradient(b, b.result(1))); }

void cross_entropy_backward(Backward& b) {
  if (!is_grad_enabled()) return nll_loss_backward(b);
  // The kernel's gradient has no history, so go by way of the log-probabilities, where it is a constant.
  const Tensor logits = b.input(0);
  const Tensor weight = b.has(2) ? b.input(2) : Tensor();
  const Tensor constant = apply_all(nll_loss_op, {logits.detach(), b.input(1), weight}, b.attrs())[1];
  const Tensor gradient = times_loss_gradient(b, constant);
  b.set(0, gradient - softmax(logits, -1) * sum(gradient, -1, true));
}

}  // namespace

constexpr Op nll_loss_op{.name = "nll_loss",
                         .check = check_label_loss,
                         .choose = choose_label_loss,
                         .backward = nll_loss_backward,
                         .saves_results = bits(1),
                         .auxiliary_results = bits(1)};
constexpr Op cross_entropy_op{.name = "cross_entropy",
                              .check = check_label_loss,
                              .choose = choose_label_loss,
                              .backward = cross_entropy_backward,
                              .saves_inputs = bits(0, 1, 2),
                              .saves_results = bits(1),
                              .auxiliary_results = bits(1)};

const OpRegistration label_loss_ops{&nll_loss_op, &cross_entropy_op};

}  // namespace spool::detail
