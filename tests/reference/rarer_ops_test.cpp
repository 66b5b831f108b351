// The rarer ops against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: special functions") {
  AGREES("x.tan()", x.tan());
  AGREES("torch.tan(wild)", tan(wild));
  AGREES("(chances - 0.5).asin()", (chances - 0.5).asin());
  AGREES("torch.asin(wild)", asin(wild));
  AGREES("(chances - 0.5).acos()", (chances - 0.5).acos());
  AGREES("torch.acos(wild)", acos(wild));
  AGREES("x.atan()", x.atan());
  AGREES("torch.atan(wild)", atan(wild));
  AGREES("x.sinh()", x.sinh());
  AGREES("torch.sinh(wild)", sinh(wild));
  AGREES("x.cosh()", x.cosh());
  AGREES("torch.cosh(wild)", cosh(wild));
  AGREES("x.asinh()", x.asinh());
  AGREES("torch.asinh(wild)", asinh(wild));
  AGREES("(positive + 1).acosh()", (positive + 1).acosh());
  AGREES("torch.acosh(wild)", acosh(wild));
  AGREES("(chances - 0.5).atanh()", (chances - 0.5).atanh());
  AGREES("torch.atanh(wild)", atanh(wild));
  AGREES("x.lgamma()", x.lgamma());
  AGREES("torch.lgamma(wild)", lgamma(wild));
  AGREES("(scales * 1e-20).asinh() * 1e20", (scales * 1e-20).asinh() * 1e20);
  AGREES("1 / wild.sinh()", 1 / wild.sinh());
  AGREES("torch.lgamma(kinks)", lgamma(kinks));
  AGREES("torch.atan2(x, row)", atan2(x, row));
  AGREES("torch.atan2(ties, other_ties)", atan2(ties, other_ties));
  AGREES("torch.atan2(wild[:, None], wild)", atan2(unsqueeze(wild, 1), wild));
  AGREES("F.hardsigmoid(wild)", hardsigmoid(wild));
  AGREES("F.hardsigmoid(kinks.float())", hardsigmoid(kinks.to(DType::f32)));
  AGREES("F.mish(kinks)", mish(kinks));
  AGREES("F.mish(wild)", mish(wild));
  AGREES("torch.nan_to_num(wild.float())", nan_to_num(wild.to(DType::f32)));
  AGREES("torch.nan_to_num(wild.half())", nan_to_num(wild.to(DType::f16)));
  AGREES("torch.nan_to_num(holes + x, 1, 2, 3)", nan_to_num(holes + x, 1, 2, 3));
  AGREES("torch.isclose(wild[:, None], wild, 0.5, 0.75)", isclose(unsqueeze(wild, 1), wild, 0.5, 0.75));
  AGREES("torch.isclose(wild, wild, equal_nan=True)", isclose(wild, wild, 1e-5, 1e-8, true));
  AGREES("F.binary_cross_entropy(chances, positive / 3, scales)",
         binary_cross_entropy(chances, positive / 3, {.weight = scales}));
  AGREES("F.binary_cross_entropy(ties.abs(), mask.double(), reduction='none')",
         binary_cross_entropy(abs(ties), mask, {.reduction = Reduction::none}));
  AGREES("F.binary_cross_entropy((ties + 1) / 2, mask.flip(0).double())",
         binary_cross_entropy((ties + 1) / 2, flip(mask, 0)));
  BOTH_REFUSE("F.binary_cross_entropy(x, chances)", binary_cross_entropy(x, chances));
  BOTH_REFUSE("F.binary_cross_entropy(chances, x)", binary_cross_entropy(chances, x));
  CHECK(allclose(floats({1, 100}), floats({1, 100.0005F})));
  CHECK(!allclose(floats({1, 100}), floats({1.0005F, 100})));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: rearranging") {
  AGREES("cube.flip(0, -1)", cube.flip({0, -1}));
  AGREES("none.flip(0)", none.flip(0));
  AGREES("cube.roll(-5, 2)", cube.roll(-5, 2));
  AGREES("cube.roll(5)", cube.roll(5));
  AGREES("cube.roll((1, 3), (0, 1))", cube.roll({1, 3}, {0, 1}));
  AGREES("x.repeat(2, 1, 2)", x.repeat({2, 1, 2}));
  AGREES("x.repeat(0, 2)", x.repeat({0, 2}));
  AGREES("cube.tile(2)", cube.tile({2}));
  AGREES("x.repeat_interleave(2)", x.repeat_interleave(2));
  AGREES("cube.repeat_interleave(2, -2)", cube.repeat_interleave(2, -2));
  AGREES_EAGERLY("x.repeat_interleave(labels, 0)", repeat_interleave(x, labels, 0));
  AGREES("row.diag(-1)", row.diag(-1));
  AGREES("matrix.diag(1)", matrix.diag(1));
  AGREES("cube.diagonal(-1, 2, 1)", cube.diagonal(-1, 2, 1));
  AGREES("x.diagonal(7)", x.diagonal(7));
  AGREES("F.pixel_shuffle(cube.view(4, 2, 3), 2)", pixel_shuffle(cube.view({4, 2, 3}), 2));
  AGREES("torch.arange(1, 2, 0.3, dtype=torch.float64)", arange(1, 2, 0.3, DType::f64, Device::cpu));
  AGREES("torch.arange(3, dtype=torch.int32)", arange(3, DType::i32));
  BOTH_REFUSE("x.flip(0, 0)", x.flip({0, 0}));
  BOTH_REFUSE("x.repeat(2)", x.repeat({2}));
  BOTH_REFUSE("x.roll((1, 1), 0)", x.roll({1, 1}, 0));
  BOTH_REFUSE("x.diagonal(0, 1, 1)", x.diagonal(0, 1, 1));
  BOTH_REFUSE("cube.diag()", cube.diag());
  BOTH_REFUSE("F.pixel_shuffle(cube, 2)", pixel_shuffle(cube, 2));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: scattering") {
  AGREES("x.index_add(1, labels, y[:, 1:], alpha=2)", x.index_add(1, labels, y.slice(1, 1), 2));
  AGREES("x.scatter(1, labels.expand(2, 2), y[:, 1:])", x.scatter(1, labels.expand({2, 2}), y.slice(1, 1)));
  AGREES("x.scatter(1, places[:1], 7)", x.scatter(1, places.slice(0, 0, 1), 7));
  AGREES("x.scatter_reduce(1, places, cube[:, 0], 'sum')",
         scatter_reduce(x, 1, places, cube.select(1, 0), Reduce::sum));
  AGREES("matrix.scatter_reduce(0, labels[:, None].expand(2, 3) * 0, x, 'sum', include_self=False)",
         scatter_reduce(matrix, 0, (labels.unsqueeze(1) * 0).expand({2, 3}), x, Reduce::sum,
                        {.include_self = false}));
  AGREES("ties.scatter_reduce(1, places[:, :3], other_ties, 'sum')",
         scatter_reduce(ties, 1, places.slice(1, 0, 3), other_ties, Reduce::sum));
  AGREES("ints.scatter_reduce(1, places[:, 1:], -ints, 'sum', include_self=False)",
         scatter_reduce(ints, 1, places.slice(1, 1), -ints, Reduce::sum, {.include_self = false}));
  AGREES("x.scatter_reduce(1, places, cube[:, 0], 'prod')",
         scatter_reduce(x, 1, places, cube.select(1, 0), Reduce::prod));
  AGREES("matrix.scatter_reduce(0, labels[:, None].expand(2, 3) * 0, x, 'prod', include_self=False)",
         scatter_reduce(matrix, 0, (labels.unsqueeze(1) * 0).expand({2, 3}), x, Reduce::prod,
                        {.include_self = false}));
  AGREES("ties.scatter_reduce(1, places[:, :3], other_ties, 'prod')",
         scatter_reduce(ties, 1, places.slice(1, 0, 3), other_ties, Reduce::prod));
  AGREES("ints.scatter_reduce(1, places[:, 1:], -ints, 'prod', include_self=False)",
         scatter_reduce(ints, 1, places.slice(1, 1), -ints, Reduce::prod, {.include_self = false}));
  AGREES("x.scatter_reduce(1, places, cube[:, 0], 'mean')",
         scatter_reduce(x, 1, places, cube.select(1, 0), Reduce::mean));
  AGREES("matrix.scatter_reduce(0, labels[:, None].expand(2, 3) * 0, x, 'mean', include_self=False)",
         scatter_reduce(matrix, 0, (labels.unsqueeze(1) * 0).expand({2, 3}), x, Reduce::mean,
                        {.include_self = false}));
  AGREES("ties.scatter_reduce(1, places[:, :3], other_ties, 'mean')",
         scatter_reduce(ties, 1, places.slice(1, 0, 3), other_ties, Reduce::mean));
  AGREES("ints.scatter_reduce(1, places[:, 1:], -ints, 'mean', include_self=False)",
         scatter_reduce(ints, 1, places.slice(1, 1), -ints, Reduce::mean, {.include_self = false}));
  AGREES("x.scatter_reduce(1, places, cube[:, 0], 'amax')",
         scatter_reduce(x, 1, places, cube.select(1, 0), Reduce::amax));
  AGREES("matrix.scatter_reduce(0, labels[:, None].expand(2, 3) * 0, x, 'amax', include_self=False)",
         scatter_reduce(matrix, 0, (labels.unsqueeze(1) * 0).expand({2, 3}), x, Reduce::amax,
                        {.include_self = false}));
  AGREES("ties.scatter_reduce(1, places[:, :3], other_ties, 'amax')",
         scatter_reduce(ties, 1, places.slice(1, 0, 3), other_ties, Reduce::amax));
  AGREES("ints.scatter_reduce(1, places[:, 1:], -ints, 'amax', include_self=False)",
         scatter_reduce(ints, 1, places.slice(1, 1), -ints, Reduce::amax, {.include_self = false}));
  AGREES("x.scatter_reduce(1, places, cube[:, 0], 'amin')",
         scatter_reduce(x, 1, places, cube.select(1, 0), Reduce::amin));
  AGREES("matrix.scatter_reduce(0, labels[:, None].expand(2, 3) * 0, x, 'amin', include_self=False)",
         scatter_reduce(matrix, 0, (labels.unsqueeze(1) * 0).expand({2, 3}), x, Reduce::amin,
                        {.include_self = false}));
  AGREES("ties.scatter_reduce(1, places[:, :3], other_ties, 'amin')",
         scatter_reduce(ties, 1, places.slice(1, 0, 3), other_ties, Reduce::amin));
  AGREES("ints.scatter_reduce(1, places[:, 1:], -ints, 'amin', include_self=False)",
         scatter_reduce(ints, 1, places.slice(1, 1), -ints, Reduce::amin, {.include_self = false}));
  AGREES_EAGERLY("torch.bincount(places[0], minlength=5)", bincount(places[0], {}, 5));
  AGREES_EAGERLY("torch.bincount(places[1, 1:], scales)", bincount(places[1].slice(0, 1), scales));
  BOTH_REFUSE("torch.bincount(ints[0])", bincount(ints[0]));
  BOTH_REFUSE("x.scatter(0, places[:, :3], y)", x.scatter(0, places.slice(1, 0, 3), y));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: products and distances") {
  AGREES("cube.prod()", cube.prod());
  AGREES("ties.prod(1)", ties.prod(1));
  AGREES("ties.prod(0, True)", ties.prod(0, true));
  AGREES("none.prod(0)", none.prod(0));
  AGREES("ints.prod(1)", ints.prod(1));
  AGREES("cube.cumprod(2)", cube.cumprod(2));
  AGREES("ties.flatten().cumprod(0)", ties.flatten().cumprod(0));
  AGREES("other_ties.cumprod(1)", other_ties.cumprod(1));
  AGREES("torch.cdist(cube, cube[0])", cdist(cube, cube[0]));
  AGREES("torch.cdist(x, matrix, 1)", cdist(x, matrix, 1));
  AGREES("torch.cdist(x, matrix, 3)", cdist(x, matrix, 3));
  AGREES("torch.cdist(images.view(40, 1), column)", cdist(images.view({40, 1}), column));
  AGREES("F.cosine_similarity(x, row)", cosine_similarity(x, row));
  AGREES("F.cosine_similarity(x * mask[:, :1], y, 0)",
         cosine_similarity(x * mask.slice(1, 0, 1), y, {.dim = 0}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: einsum") {
  AGREES("torch.einsum('bij,ki->bjk', cube, matrix)", einsum("bij,ki->bjk", {cube, matrix}));
  AGREES("torch.einsum('ij,kj', x, matrix)", einsum("ij,kj", {x, matrix}));
  AGREES("torch.einsum('ba', x)", einsum("ba", {x}));
  AGREES("torch.einsum('aB', x)", einsum("aB", {x}));
  AGREES("torch.einsum('ij->', x)", einsum("ij->", {x}));
  AGREES("torch.einsum('i,j', row, biases)", einsum("i,j", {row, biases}));
  AGREES("torch.einsum('...jk,kl->l...', cube, matrix)", einsum("...jk,kl->l...", {cube, matrix}));
  AGREES("torch.einsum('i...,i...', x, column)", einsum("i...,i...", {x, column}));
  AGREES("torch.einsum('bi,ji,bij->b', x, matrix, cube)", einsum("bi,ji,bij->b", {x, matrix, cube}));
  AGREES("torch.einsum('iijk->kj', filters)", einsum("iijk->kj", {filters}));
  AGREES("torch.einsum('iiij', filters)", einsum("iiij", {filters}));
  AGREES("torch.einsum('ij,ij->ij', x, column)", einsum("ij,ij->ij", {x, column}));
  AGREES("torch.einsum('ij, kj -> ik', ints, ints)", einsum("ij, kj -> ik", {ints, ints}));
  AGREES("torch.einsum(',i...->i', scalar, cube)", einsum(",i...->i", {scalar, cube}));
  AGREES("torch.einsum('ij,kj->ik', none, x)", einsum("ij,kj->ik", {none, x}));
  BOTH_REFUSE("torch.einsum('ij,jk', x, y)", einsum("ij,jk", {x, y}));
  BOTH_REFUSE("torch.einsum('ii', x)", einsum("ii", {x}));
  BOTH_REFUSE("torch.einsum('i', x)", einsum("i", {x}));
  BOTH_REFUSE("torch.einsum('ij->k', x)", einsum("ij->k", {x}));
  BOTH_REFUSE("torch.einsum('ij->ii', x)", einsum("ij->ii", {x}));
  BOTH_REFUSE("torch.einsum('ij,i', x)", einsum("ij,i", {x}));
  BOTH_REFUSE("torch.einsum('i1', x)", einsum("i1", {x}));
}

}  // namespace spool::test
