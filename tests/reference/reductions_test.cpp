// Reductions, orderings and norms against PyTorch. After a change here, run ops.py.
#include <cmath>

#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: sums and statistics") {
  AGREES("torch.sum(cube)", sum(cube));
  AGREES("torch.sum(cube, (0, -1), True)", sum(cube, {0, -1}, true));
  AGREES("torch.sum(cube, ())", sum(cube, {}));
  AGREES("torch.sum(scalar, 0)", sum(scalar, 0));
  AGREES("torch.sum(none, 0)", sum(none, 0));
  AGREES("torch.sum(mask, 1)", sum(mask, 1));
  AGREES("torch.mean(cube)", mean(cube));
  AGREES("torch.mean(cube, 1, True)", mean(cube, 1, true));
  AGREES("torch.mean(cube, (2, 0))", mean(cube, {2, 0}));
  AGREES("torch.mean(none, 0)", mean(none, 0));
  AGREES("torch.var(cube)", var(cube));
  AGREES("torch.var(cube, (0, 2), correction=0, keepdim=True)",
         var(cube, {0, 2}, {.correction = 0, .keepdim = true}));
  AGREES("torch.var(column.detach(), 1)", var(column.detach(), 1));
  AGREES("torch.std(cube, 1)", stddev(cube, 1));
  AGREES("torch.std(ties, 0, correction=0.5)", stddev(ties, 0, {.correction = 0.5}));
  AGREES("torch.logsumexp(cube, (0, 2), True)", logsumexp(cube, {0, 2}, true));
  AGREES("torch.logsumexp(kinks * 100, 0)", logsumexp(kinks * 100, 0));
  AGREES("torch.logsumexp(holes, 1)", logsumexp(holes, 1));
  AGREES("torch.logsumexp(none, 0)", logsumexp(none, 0));
  AGREES("torch.logsumexp(scalar, 0)", logsumexp(scalar, 0));
  AGREES("torch.cumsum(cube, 1)", cumsum(cube, 1));
  AGREES("torch.cumsum(cube, -1)", cumsum(cube, -1));
  AGREES("torch.cumsum(scalar, 0)", cumsum(scalar, 0));
  AGREES("torch.cumsum(mask, 1)", cumsum(mask, 1));
  AGREES("torch.any(ties)", any(ties));
  AGREES("torch.any(ties, 0, True)", any(ties, 0, true));
  AGREES("torch.all(mask, 0)", all(mask, 0));
  AGREES("torch.all(none, 0)", all(none, 0));
  AGREES("torch.count_nonzero(wild)", count_nonzero(wild));
  AGREES("torch.count_nonzero(ties, 1)", count_nonzero(ties, 1));
  BOTH_REFUSE("torch.sum(x, 2)", sum(x, 2));
  BOTH_REFUSE("torch.sum(x, (1, -1))", sum(x, {1, -1}));
  BOTH_REFUSE("torch.mean(ints)", mean(ints));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: extremes and orderings") {
  AGREES("torch.amax(ties)", amax(ties));
  AGREES("torch.amax(ties, 1, True)", amax(ties, 1, true));
  AGREES("torch.amin(ties, 0)", amin(ties, 0));
  AGREES("torch.amin(cube, (0, 2))", amin(cube, {0, 2}));
  AGREES("torch.amax(wild)", amax(wild));
  AGREES("torch.max(ties)", max(ties));
  AGREES("torch.min(-ties)", min(-ties));
  AGREES("torch.max(ties, 1).values", max(ties, 1).values);
  AGREES("torch.max(ties, 1, True).indices", max(ties, 1, true).indices);
  AGREES("torch.min(ties, 0).values", min(ties, 0).values);
  AGREES("torch.min(ties, 0).indices", min(ties, 0).indices);
  AGREES("torch.max(wild, 0).indices", max(wild, 0).indices);
  AGREES("torch.max(scalar, 0).values", max(scalar, 0).values);
  AGREES("torch.argmax(cube)", argmax(cube));
  AGREES("torch.argmax(ties, -1, True)", argmax(ties, -1, true));
  AGREES("torch.argmax(holes, 1)", argmax(holes, 1));
  AGREES("torch.argmin(ties, 0)", argmin(ties, 0));
  AGREES("torch.argmin(wild)", argmin(wild));
  AGREES("torch.sort(cube).values", sort(cube).values);
  AGREES("torch.sort(cube, 1, True).values", sort(cube, 1, true).values);
  AGREES("torch.sort(ties, dim=1, descending=True, stable=True).values", sort(ties, 1, true).values);
  AGREES("torch.sort(-wild, stable=True).indices", sort(-wild).indices);
  AGREES("torch.sort(scalar).values", sort(scalar).values);
  AGREES("torch.argsort(wild, dim=0, descending=True, stable=True)", argsort(wild, 0, true));
  AGREES("torch.topk(cube, 2).values", topk(cube, 2).values);
  AGREES("torch.topk(cube, 2, 1, False).values", topk(cube, 2, 1, false).values);
  AGREES("torch.topk(cube, 1, 0).indices", topk(cube, 1, 0).indices);
  AGREES("torch.topk(wild, 3).indices", topk(wild, 3).indices);
  AGREES("torch.topk(x, 0).values", topk(x, 0).values);
  BOTH_REFUSE("torch.amax(none, 0)", amax(none, 0));
  BOTH_REFUSE("torch.max(none)", max(none));
  BOTH_REFUSE("torch.argmax(none, 0)", argmax(none, 0));
  BOTH_REFUSE("torch.topk(x, 4).values", topk(x, 4).values);
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: softmax and vector norms") {
  AGREES("F.softmax(cube, 1)", softmax(cube, 1));
  AGREES("F.softmax(kinks * 30, -1)", softmax(kinks * 30, -1));
  AGREES("F.softmax(holes, 1)", softmax(holes, 1));
  AGREES("F.softmax(scalar, 0)", softmax(scalar, 0));
  AGREES("F.softmax(none, 0)", softmax(none, 0));
  AGREES("F.log_softmax(cube, 0)", log_softmax(cube, 0));
  AGREES("F.log_softmax(cube, -1)", log_softmax(cube, -1));
  AGREES("F.log_softmax(holes, 1)", log_softmax(holes, 1));
  AGREES("F.log_softmax(row + holes[0], 0)", log_softmax(row + select(holes, 0, 0), 0));
  AGREES("torch.norm(cube)", norm(cube));
  AGREES("torch.norm(ties, 2, 0, True)", norm(ties, 2, 0, true));
  AGREES("torch.norm(ties, 1, 1)", norm(ties, 1, 1));
  AGREES("torch.norm(ties, 3, 0)", norm(ties, 3, 0));
  AGREES("torch.norm(ties, 0.5, 1)", norm(ties, 0.5, 1));
  AGREES("torch.norm(x, -1, 1)", norm(x, -1, 1));
  AGREES("torch.norm(ties.detach(), 0)", norm(ties.detach(), 0));
  AGREES("torch.norm(ties, inf, 1)", norm(ties, HUGE_VAL, 1));
  AGREES("torch.norm(x, -inf)", norm(x, -HUGE_VAL));
  AGREES("F.normalize(cube)", normalize(cube));
  AGREES("F.normalize(ties, p=1, dim=0, eps=0.5)", normalize(ties, {.p = 1, .dim = 0, .eps = 0.5}));
  AGREES("F.normalize(ties, dim=0)", normalize(ties, {.dim = 0}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: layer, RMS and batch norm") {
  AGREES("F.layer_norm(x, (3,), row, scales)", layer_norm(x, row, scales));
  AGREES("F.layer_norm(cube.permute(2, 0, 1), (2, 3), x, y)", layer_norm(permute(cube, {2, 0, 1}), x, y));
  AGREES("F.layer_norm(cube, (3, 4), eps=0.1)", layer_norm(cube, {3, 4}, {}, {}, {.eps = 0.1}));
  AGREES("F.layer_norm(x, (3,), None, row)", layer_norm(x, {3}, {}, row));
  AGREES("F.layer_norm(none, (3,), row)", layer_norm(none, row, {}));
  AGREES("F.rms_norm(x, (3,), row)", rms_norm(x, row));
  AGREES("F.rms_norm(cube, (3, 4), eps=0.1)", rms_norm(cube, {3, 4}, {}, {.eps = 0.1}));
  AGREES("F.batch_norm(cube, None, None, row, y[0], True)",
         batch_norm(cube, {}, {}, row, select(y, 0, 0), {.training = true}));
  AGREES("F.batch_norm(matrix, None, None, training=True, eps=0.1)",
         batch_norm(matrix, {}, {}, {}, {}, {.training = true, .eps = 0.1}));
  AGREES("F.batch_norm(cube, -scales, scales, row, y[0])",
         batch_norm(cube, -scales, scales, row, select(y, 0, 0)));
  AGREES("F.batch_norm(x, -scales, scales)", batch_norm(x, -scales, scales));
  AGREES("(F.batch_norm(cube, -scales, scales, training=True, momentum=0.3), scales)[1]",
         (batch_norm(cube, -scales, scales, {}, {}, {.training = true, .momentum = 0.3}), scales));
  BOTH_REFUSE("F.layer_norm(x, (2,))", layer_norm(x, Shape{2}));
  BOTH_REFUSE("F.batch_norm(x, None, None)", batch_norm(x, {}, {}));
}

}  // namespace spool::test
