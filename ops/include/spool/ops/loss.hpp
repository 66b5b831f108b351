// Losses. Labels are i32 or i64, and always checked.
#pragma once
#include <spool/core/tensor.hpp>

namespace spool {

/// What a loss does with its elements' values. `batchmean`, the sum over the size of dim 0, is for kl_div.
enum class Reduction { mean, sum, none, batchmean };

/// The options of cross_entropy().
struct CrossEntropyOptions {
  Tensor weight = {};                     ///< One per class. A mean over labels is then a weighted one.
  int64_t ignore_index = -100;            ///< Rows with this label do not count.
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
  double label_smoothing = 0;             ///< The share of each target that is spread over all classes.
};
/// `logits` are [classes] or [batch, classes, ...]. `target` holds labels, in that shape without the classes,
/// or probabilities, in that same shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

/// The options of nll_loss().
struct NllLossOptions {
  Tensor weight = {};                     ///< One for each class.
  int64_t ignore_index = -100;            ///< Rows with this label do not count.
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
};
/// Minus the log-probability of each label. Shapes are as in cross_entropy.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const NllLossOptions& options = {});

/// For the losses that have no other option.
struct LossOptions {
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
};
/// These four broadcast `input` against `target`.
Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options = {});
/// The size of each difference.
Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options = {});

/// The options of huber_loss().
struct HuberLossOptions {
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
  double delta = 1;                       ///< Quadratic within this distance, and of this slope beyond.
};
/// Half the squared difference up to delta, and a line beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, HuberLossOptions options = {});

/// The options of smooth_l1_loss().
struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
  double beta = 1;                        ///< Quadratic within this distance, and of slope 1 beyond.
};
/// huber_loss() with delta = beta, divided by beta.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options = {});

/// The options of binary_cross_entropy_with_logits().
struct BinaryCrossEntropyOptions {
  Tensor weight = {};                     ///< Scales each element's loss; broadcast.
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
  Tensor pos_weight = {};                 ///< Scales the term of the positive class; broadcast.
};
/// `logits` and `targets` have the same shape.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options = {});

/// The options of binary_cross_entropy().
struct BceLossOptions {
  Tensor weight = {};                     ///< Scales each element's loss; broadcast.
  Reduction reduction = Reduction::mean;  ///< The mean of the losses, their sum, or each one.
};
/// Both have the same shape, and values from 0 to 1. Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            const BceLossOptions& options = {});

/// The options of kl_div().
struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< `batchmean` gives the divergence per row.
  bool log_target = false;                ///< The target holds logarithms too.
};
/// target * (log(target) - input), where `input` holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, KlDivOptions options = {});

/// i64, with a last dim of `num_classes`. -1 means the largest label plus 1, which a recording cannot know.
Tensor one_hot(const Tensor& labels, int64_t num_classes = -1);

}  // namespace spool
