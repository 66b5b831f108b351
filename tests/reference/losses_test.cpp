// Losses against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: losses of a difference") {
  AGREES("F.mse_loss(x, y)", mse_loss(x, y));
  AGREES("F.mse_loss(x, y, reduction='sum')", mse_loss(x, y, {.reduction = Reduction::sum}));
  AGREES("F.mse_loss(x, y, reduction='none')", mse_loss(x, y, {.reduction = Reduction::none}));
  AGREES("F.l1_loss(ties, other_ties)", l1_loss(ties, other_ties));
  AGREES("F.l1_loss(ties, other_ties, reduction='sum')",
         l1_loss(ties, other_ties, {.reduction = Reduction::sum}));
  AGREES("F.l1_loss(ties, other_ties, reduction='none')",
         l1_loss(ties, other_ties, {.reduction = Reduction::none}));
  AGREES("F.huber_loss(kinks, kinks * 0)", huber_loss(kinks, kinks * 0));
  AGREES("F.huber_loss(kinks, kinks * 0, reduction='sum')",
         huber_loss(kinks, kinks * 0, {.reduction = Reduction::sum}));
  AGREES("F.huber_loss(kinks, kinks * 0, reduction='none')",
         huber_loss(kinks, kinks * 0, {.reduction = Reduction::none}));
  AGREES("F.smooth_l1_loss(kinks, kinks * 0)", smooth_l1_loss(kinks, kinks * 0));
  AGREES("F.smooth_l1_loss(kinks, kinks * 0, reduction='sum')",
         smooth_l1_loss(kinks, kinks * 0, {.reduction = Reduction::sum}));
  AGREES("F.smooth_l1_loss(kinks, kinks * 0, reduction='none')",
         smooth_l1_loss(kinks, kinks * 0, {.reduction = Reduction::none}));
  AGREES("F.mse_loss(x, row)", mse_loss(x, row));
  AGREES("F.mse_loss(none, none * 2)", mse_loss(none, none * 2));
  AGREES("F.l1_loss(column, row)", l1_loss(column, row));
  AGREES("F.huber_loss(ties, other_ties, delta=0.5)", huber_loss(ties, other_ties, {.delta = 0.5}));
  AGREES("F.smooth_l1_loss(x, y, beta=2)", smooth_l1_loss(x, y, {.beta = 2}));
  AGREES("F.smooth_l1_loss(ties, other_ties, beta=0)", smooth_l1_loss(ties, other_ties, {.beta = 0}));
  BOTH_REFUSE("F.huber_loss(x, y, delta=0)", huber_loss(x, y, {.delta = 0}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: losses over classes") {
  AGREES("F.cross_entropy(x, labels)", cross_entropy(x, labels));
  AGREES("F.cross_entropy(x, labels, reduction='sum')",
         cross_entropy(x, labels, {.reduction = Reduction::sum}));
  AGREES("F.cross_entropy(x, labels, reduction='none')",
         cross_entropy(x, labels, {.reduction = Reduction::none}));
  AGREES("F.cross_entropy(x, chances)", cross_entropy(x, chances));
  AGREES("F.cross_entropy(x, chances, reduction='sum')",
         cross_entropy(x, chances, {.reduction = Reduction::sum}));
  AGREES("F.cross_entropy(x, chances, reduction='none')",
         cross_entropy(x, chances, {.reduction = Reduction::none}));
  AGREES("F.nll_loss(cube, places)", nll_loss(cube, places));
  AGREES("F.nll_loss(cube, places, reduction='sum')", nll_loss(cube, places, {.reduction = Reduction::sum}));
  AGREES("F.nll_loss(cube, places, reduction='none')",
         nll_loss(cube, places, {.reduction = Reduction::none}));
  AGREES("F.cross_entropy(x * 1000, labels)", cross_entropy(x * 1000, labels));
  AGREES("F.cross_entropy(row, labels[0])", cross_entropy(row, select(labels, 0, 0)));
  AGREES("F.cross_entropy(row, chances[0])", cross_entropy(row, select(chances, 0, 0)));
  AGREES("F.cross_entropy(cube, places, scales)", cross_entropy(cube, places, {.weight = scales}));
  AGREES("F.cross_entropy(cube, places, ignore_index=1)", cross_entropy(cube, places, {.ignore_index = 1}));
  AGREES("F.cross_entropy(x, labels * 51 - 100)", cross_entropy(x, labels * 51 - 100));
  AGREES("F.cross_entropy(x, labels * 0 - 100)", cross_entropy(x, labels * 0 - 100));
  AGREES("F.cross_entropy(none, labels[:0])", cross_entropy(none, slice(labels, 0, 0, 0)));
  AGREES("F.cross_entropy(x, labels, label_smoothing=0.2)",
         cross_entropy(x, labels, {.label_smoothing = 0.2}));
  AGREES("F.cross_entropy(cube, places, scales, ignore_index=2, label_smoothing=0.3)",
         cross_entropy(cube, places, {.weight = scales, .ignore_index = 2, .label_smoothing = 0.3}));
  AGREES("F.cross_entropy(cube, places, scales, ignore_index=2, reduction='none', label_smoothing=1)",
         cross_entropy(cube, places, {scales, 2, Reduction::none, 1}));
  AGREES("F.cross_entropy(cube, cube.softmax(1), scales, label_smoothing=0.3)",
         cross_entropy(cube, softmax(cube, 1), {.weight = scales, .label_smoothing = 0.3}));
  AGREES("F.cross_entropy(x + holes[0], labels)", cross_entropy(x + select(holes, 0, 0), labels));
  AGREES("F.nll_loss(x, labels, scales)", nll_loss(x, labels, {.weight = scales}));
  AGREES("F.nll_loss(cube, places, scales, ignore_index=0)", nll_loss(cube, places, {scales, 0}));
  AGREES_EAGERLY("F.one_hot(places)", one_hot(places));
  AGREES("F.one_hot(labels, 4)", one_hot(labels, 4));
  BOTH_REFUSE("F.cross_entropy(x, labels + 1)", cross_entropy(x, labels + 1));
  BOTH_REFUSE("F.cross_entropy(x, labels - 1)", cross_entropy(x, labels - 1));
  BOTH_REFUSE("F.cross_entropy(matrix, labels)", cross_entropy(matrix, labels));
  BOTH_REFUSE("F.one_hot(labels, 2)", one_hot(labels, 2));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: losses of probabilities") {
  AGREES("F.binary_cross_entropy_with_logits(x, chances)", binary_cross_entropy_with_logits(x, chances));
  AGREES("F.binary_cross_entropy_with_logits(x, chances, reduction='sum')",
         binary_cross_entropy_with_logits(x, chances, {.reduction = Reduction::sum}));
  AGREES("F.binary_cross_entropy_with_logits(x, chances, reduction='none')",
         binary_cross_entropy_with_logits(x, chances, {.reduction = Reduction::none}));
  AGREES("F.binary_cross_entropy_with_logits(kinks * 30, kinks.sigmoid())",
         binary_cross_entropy_with_logits(kinks * 30, sigmoid(kinks)));
  AGREES("F.binary_cross_entropy_with_logits(ties, chances, scales)",
         binary_cross_entropy_with_logits(ties, chances, {.weight = scales}));
  AGREES("F.binary_cross_entropy_with_logits(x, chances, 1 / scales, pos_weight=scales)",
         binary_cross_entropy_with_logits(x, chances, {.weight = 1 / scales, .pos_weight = scales}));
  AGREES("F.kl_div(x, chances)", kl_div(x, chances));
  AGREES("F.kl_div(x, chances, reduction='sum')", kl_div(x, chances, {.reduction = Reduction::sum}));
  AGREES("F.kl_div(x, chances, reduction='none')", kl_div(x, chances, {.reduction = Reduction::none}));
  AGREES("F.kl_div(x, chances, reduction='batchmean')",
         kl_div(x, chances, {.reduction = Reduction::batchmean}));
  AGREES("F.kl_div(x, chances.detach() * mask)", kl_div(x, chances.detach() * mask));
  AGREES("F.kl_div(x, y, log_target=True)", kl_div(x, y, {.log_target = true}));
  BOTH_REFUSE("F.binary_cross_entropy_with_logits(x, row)", binary_cross_entropy_with_logits(x, row));
}

}  // namespace spool::test
