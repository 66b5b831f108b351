// Losses. Labels are i32 or i64, and always checked.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// What a loss does with its elements' values. `batchmean`, the sum over the size of dim 0, is for kl_div.
enum class Reduction { mean, sum, none, batchmean };

struct CrossEntropyOptions {
  Tensor weight = {};  ///< One per class. A mean over labels is then a weighted one.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};
/// `logits` are [classes] or [batch, classes, ...]. `target` holds labels, in that shape without the classes,
/// or probabilities, in that same shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

struct NllLossOptions {
  Tensor weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};
/// Minus the log-probability of each label. Shapes are as in cross_entropy.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const NllLossOptions& options = {});

struct LossOptions {
  Reduction reduction = Reduction::mean;
};
/// These four broadcast `input` against `target`.
Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options = {});

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;  ///< Quadratic within this distance, and of this slope beyond.
};
Tensor huber_loss(const Tensor& input, const Tensor& target, HuberLossOptions options = {});

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;  ///< Quadratic within this distance, and of slope 1 beyond.
};
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options = {});

struct BinaryCrossEntropyOptions {
  Tensor weight = {};  ///< Scales each element's loss; broadcast.
  Reduction reduction = Reduction::mean;
  Tensor pos_weight = {};  ///< Scales the term of the positive class; broadcast.
};
/// `logits` and `targets` have the same shape.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options = {});

struct BceLossOptions {
  Tensor weight = {};  ///< Scales each element's loss; broadcast.
  Reduction reduction = Reduction::mean;
};
/// Both have the same shape, and values from 0 to 1. Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            const BceLossOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< `batchmean` gives the divergence per row.
  bool log_target = false;
};
/// target * (log(target) - input), where `input` holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, KlDivOptions options = {});

/// i64, with a last dim of `num_classes`. -1 means the largest label plus 1, which a recording cannot know.
Tensor one_hot(const Tensor& labels, int64_t num_classes = -1);

}  // namespace spool
