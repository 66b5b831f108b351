// Elementwise ops against PyTorch. After a change here, run ops.py.
#include <cmath>

#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: arithmetic") {
  AGREES("-x", -x);
  AGREES("x + row", x + row);
  AGREES("column - row", column - row);
  AGREES("x * scalar", x * scalar);
  AGREES("row / positive", row / positive);
  AGREES("2 - x", 2 - x);
  AGREES("3 / positive", 3 / positive);
  AGREES("x / 3", x / 3);
  AGREES("x * 0.1 + 1", x * 0.1 + 1);
  AGREES("none + row", none + row);
  AGREES("wild / 0", wild / 0);
  AGREES("wild * 0", wild * 0);
  AGREES("ints / divisors", ints / divisors);
  AGREES("ints * 0.5", ints * 0.5);
  AGREES("divisors + 1", divisors + 1);
  AGREES("x * ints", x * ints);
  AGREES("mask + mask", mask + mask);
  AGREES("mask * x", mask * x);
  AGREES("torch.add(x, row, alpha=2.5)", add(x, row, 2.5));
  AGREES("torch.add(x, ints, alpha=0.1)", add(x, ints, 0.1));
  AGREES("torch.sub(ints, divisors, alpha=2)", sub(ints, divisors, 2));
  AGREES("x.clone().add_(row, alpha=2)", add_(x.clone(), row, 2));
  AGREES("x.clone().sub_(column)", x.clone() -= column);
  AGREES("x.clone().mul_(y)", x.clone() *= y);
  AGREES("x.clone().div_(positive)", x.clone() /= positive);
  AGREES("ints // divisors", floor_divide(ints, divisors));
  AGREES("kinks.detach() // -1.5", floor_divide(kinks.detach(), -1.5));
  AGREES("wild // 2", floor_divide(wild, 2));
  AGREES("ints % divisors", remainder(ints, divisors));
  AGREES("kinks % -1.5", remainder(kinks, -1.5));
  AGREES("row % positive", remainder(row, positive));
  AGREES("1 / wild", 1 / wild);
  AGREES("torch.lerp(x, row, 0.75)", lerp(x, row, 0.75));
  AGREES("torch.lerp(x, y, column)", lerp(x, y, column));
  AGREES("x.clone().lerp_(y, 0.25)", lerp_(x.clone(), y, 0.25));
  BOTH_REFUSE("x + cube", x + cube);
  BOTH_REFUSE("mask - mask", mask - mask);
  BOTH_REFUSE("-mask", -mask);
  BOTH_REFUSE("ints.add_(0.5)", ints += 0.5);
  BOTH_REFUSE("row.clone().add_(x)", row.clone() += x);
  BOTH_REFUSE("torch.add(ints, ints, alpha=0.5)", add(ints, ints, 0.5));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: powers") {
  AGREES("torch.pow(positive, x)", pow(positive, x));
  AGREES("torch.pow(kinks, 0)", pow(kinks, 0));
  AGREES("torch.pow(kinks, 1)", pow(kinks, 1));
  AGREES("torch.pow(kinks, 2)", pow(kinks, 2));
  AGREES("torch.pow(kinks, 3.0)", pow(kinks, 3.0));
  AGREES("torch.pow(kinks, -1)", pow(kinks, -1));
  AGREES("torch.pow(kinks, -2)", pow(kinks, -2));
  AGREES("torch.pow(kinks, 0.5)", pow(kinks, 0.5));
  AGREES("torch.pow(kinks, 1.5)", pow(kinks, 1.5));
  AGREES("torch.pow(positive, -0.5)", pow(positive, -0.5));
  AGREES("torch.pow(ties, other_ties)", pow(ties, other_ties));
  AGREES("torch.pow(other_ties, ties)", pow(other_ties, ties));
  AGREES("torch.pow(2, x)", pow(2, x));
  AGREES("torch.pow(0, ties)", pow(0, ties));
  AGREES("torch.pow(ints, 3)", pow(ints, 3));
  AGREES("torch.pow(ints, 0.5)", pow(ints, 0.5));
  AGREES("torch.pow(ints, divisors)", pow(ints, divisors));
  AGREES("torch.pow(wild, 3)", pow(wild, 3));
  AGREES("torch.pow(wild, 0)", pow(wild, 0));
  AGREES("torch.pow(wild, 2.5)", pow(wild, 2.5));
  AGREES("torch.pow(0.9375, wild)", pow(0.9375, wild));
  AGREES("torch.square(kinks)", square(kinks));
  AGREES("torch.reciprocal(kinks)", reciprocal(kinks));
  BOTH_REFUSE("torch.pow(ints, -1)", pow(ints, -1));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: real functions") {
  AGREES("torch.exp(kinks)", exp(kinks));
  AGREES("torch.exp(wild)", exp(wild));
  AGREES("torch.expm1(kinks)", expm1(kinks));
  AGREES("torch.expm1(wild)", expm1(wild));
  AGREES("torch.log(kinks)", log(kinks));
  AGREES("torch.log(wild)", log(wild));
  AGREES("torch.log1p(kinks)", log1p(kinks));
  AGREES("torch.log1p(wild)", log1p(wild));
  AGREES("torch.sqrt(kinks)", sqrt(kinks));
  AGREES("torch.sqrt(wild)", sqrt(wild));
  AGREES("torch.rsqrt(kinks)", rsqrt(kinks));
  AGREES("torch.rsqrt(wild)", rsqrt(wild));
  AGREES("torch.tanh(kinks)", tanh(kinks));
  AGREES("torch.tanh(wild)", tanh(wild));
  AGREES("torch.sigmoid(kinks)", sigmoid(kinks));
  AGREES("torch.sigmoid(wild)", sigmoid(wild));
  AGREES("torch.sin(kinks)", sin(kinks));
  AGREES("torch.sin(wild)", sin(wild));
  AGREES("torch.cos(kinks)", cos(kinks));
  AGREES("torch.cos(wild)", cos(wild));
  AGREES("torch.erf(kinks)", erf(kinks));
  AGREES("torch.erf(wild)", erf(wild));
  AGREES("torch.abs(kinks)", abs(kinks));
  AGREES("torch.abs(wild)", abs(wild));
  AGREES("torch.sign(kinks)", sign(kinks));
  AGREES("torch.sign(wild)", sign(wild));
  AGREES("torch.floor(kinks)", floor(kinks));
  AGREES("torch.floor(wild)", floor(wild));
  AGREES("torch.ceil(kinks)", ceil(kinks));
  AGREES("torch.ceil(wild)", ceil(wild));
  AGREES("torch.round(kinks)", round(kinks));
  AGREES("torch.round(wild)", round(wild));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: activations") {
  AGREES("F.relu(kinks)", relu(kinks));
  AGREES("F.relu6(kinks)", relu6(kinks));
  AGREES("F.leaky_relu(kinks)", leaky_relu(kinks));
  AGREES("F.hardtanh(kinks)", hardtanh(kinks));
  AGREES("F.gelu(kinks)", gelu(kinks));
  AGREES("F.silu(kinks)", silu(kinks));
  AGREES("F.elu(kinks)", elu(kinks));
  AGREES("F.softplus(kinks)", softplus(kinks));
  AGREES("F.hardswish(kinks)", hardswish(kinks));
  AGREES("F.logsigmoid(kinks)", logsigmoid(kinks));
  AGREES("F.relu(wild)", relu(wild));
  AGREES("F.relu6(wild)", relu6(wild));
  AGREES("F.leaky_relu(wild)", leaky_relu(wild));
  AGREES("F.hardtanh(wild)", hardtanh(wild));
  AGREES("F.elu(wild)", elu(wild));
  AGREES("F.softplus(wild)", softplus(wild));
  AGREES("F.logsigmoid(wild)", logsigmoid(wild));
  AGREES("F.leaky_relu(kinks, -0.5)", leaky_relu(kinks, -0.5));
  AGREES("F.hardtanh(kinks, -3, 2.5)", hardtanh(kinks, -3, 2.5));
  AGREES("F.hardtanh(kinks, 0.5, 3)", relu6(kinks, 0.5, 3));
  AGREES("F.gelu(kinks, approximate='tanh')", gelu(kinks, "tanh"));
  AGREES("F.elu(kinks, 0.3)", elu(kinks, 0.3));
  AGREES("F.softplus(kinks, 2, 4)", softplus(kinks, 2, 4));
  AGREES("F.softplus(kinks, -0.5)", softplus(kinks, -0.5));
  AGREES("F.prelu(ties, row)", prelu(ties, row));
  AGREES("F.prelu(cube, row)", prelu(cube, row));
  AGREES("F.prelu(kinks, scalar)", prelu(kinks, scalar));
  AGREES("F.prelu(scalar - 1, row[:1])", prelu(scalar - 1, slice(row, 0, 0, 1)));
  AGREES("F.relu_(kinks.clone())", relu_(kinks.clone()));
  AGREES("F.relu6(kinks.clone(), inplace=True)", relu6_(kinks.clone()));
  AGREES("F.leaky_relu_(kinks.clone(), 0.2)", leaky_relu_(kinks.clone(), 0.2));
  AGREES("F.hardtanh_(kinks.clone())", hardtanh_(kinks.clone()));
  AGREES("F.elu_(kinks.clone(), 2)", elu_(kinks.clone(), 2));
  AGREES("F.silu(kinks.clone(), inplace=True)", silu_(kinks.clone()));
  AGREES("F.hardswish(kinks.clone(), inplace=True)", hardswish_(kinks.clone()));
  AGREES("torch.ops.aten.threshold_backward(y, ties, 0)", relu_backward(ties, y));
  AGREES("torch.fake_quantize_per_tensor_affine(kinks, 0.25, 3, -8, 15)",
         fake_quantize(kinks, {0.25, 3, -8, 15}));
  AGREES("F.dropout(x, 0)", dropout(x, 0));
  AGREES("F.dropout(x, 1)", dropout(x, 1));
  AGREES("F.dropout(x, 0.5, False)", dropout(x, 0.5, false));
  BOTH_REFUSE("F.prelu(x, biases)", prelu(x, biases));
  BOTH_REFUSE("F.hardtanh(x, 1, 0)", hardtanh(x, 1, 0));
  BOTH_REFUSE("F.dropout(x, 1.5)", dropout(x, 1.5));
  BOTH_REFUSE("F.relu_(x)", relu_(x));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: bounds and choices") {
  AGREES("torch.maximum(ties, other_ties)", maximum(ties, other_ties));
  AGREES("torch.minimum(ties, other_ties)", minimum(ties, other_ties));
  AGREES("torch.maximum(column, row)", maximum(column, row));
  AGREES("torch.maximum(wild, -wild)", maximum(wild, -wild));
  AGREES("torch.minimum(wild, scalar)", minimum(wild, scalar));
  AGREES("torch.clamp(kinks, -1, 2.5)", clamp(kinks, -1, 2.5));
  AGREES("torch.clamp(kinks, 1, 1)", clamp(kinks, 1, 1));
  AGREES("torch.clamp(kinks, 2, -1)", clamp(kinks, 2, -1));
  AGREES("torch.clamp(wild, -1, 2)", clamp(wild, -1, 2));
  AGREES("torch.clamp(ints, -1, 2.5)", clamp(ints, -1, 2.5));
  AGREES("torch.clamp(x, row, positive)", clamp(x, row, positive));
  AGREES("torch.clamp(ties, other_ties, other_ties + 1)", clamp(ties, other_ties, other_ties + 1));
  AGREES("torch.clamp(ties, other_ties - 1, other_ties)", clamp(ties, other_ties - 1, other_ties));
  AGREES("torch.clamp_min(kinks, 0)", clamp_min(kinks, 0));
  AGREES("torch.clamp_max(kinks, 0)", clamp_max(kinks, 0));
  AGREES("torch.clamp_(kinks.clone(), -1, 2)", clamp_(kinks.clone(), -1, 2));
  AGREES("torch.where(mask, x, row)", where(mask, x, row));
  AGREES("torch.where(mask, 2, column)", where(mask, 2, column));
  AGREES("torch.where(mask, ints, 0.5)", where(mask, ints, 0.5));
  AGREES("torch.where(mask, 1, 0)", where(mask, 1, 0));
  AGREES("torch.where(mask, 1.5, 0)", where(mask, 1.5, 0));
  AGREES("torch.masked_fill(x, mask, -inf)", masked_fill(x, mask, -HUGE_VAL));
  AGREES("torch.masked_fill(row, mask, 2)", masked_fill(row, mask, 2));
  AGREES("x.clone().masked_fill_(mask, 2)", masked_fill_(x.clone(), mask, 2));
  AGREES("torch.tril(matrix)", tril(matrix));
  AGREES("torch.tril(cube, -1)", tril(cube, -1));
  AGREES("torch.triu(cube, 2)", triu(cube, 2));
  AGREES("torch.triu(x, -5)", triu(x, -5));
  BOTH_REFUSE("torch.where(x, x, y)", where(x, x, y));
  BOTH_REFUSE("torch.masked_fill(x, ints, 0)", masked_fill(x, ints, 0));
  BOTH_REFUSE("torch.tril(row)", tril(row));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: comparisons and logic") {
  AGREES("ties > other_ties", ties > other_ties);
  AGREES("ties >= other_ties", ties >= other_ties);
  AGREES("ties < other_ties", ties < other_ties);
  AGREES("ties <= other_ties", ties <= other_ties);
  AGREES("wild > 0", wild > 0);
  AGREES("wild <= 0", wild <= 0);
  AGREES("1 >= wild", 1 >= wild);
  AGREES("ints < 4.5", ints < 4.5);
  AGREES("torch.eq(wild, wild)", eq(wild, wild));
  AGREES("torch.ne(wild, wild)", ne(wild, wild));
  AGREES("torch.eq(ints, divisors)", eq(ints, divisors));
  AGREES("torch.ne(ties, 0)", ne(ties, 0));
  AGREES("torch.logical_and(ties, ints)", logical_and(ties, ints));
  AGREES("torch.logical_or(ties, mask)", logical_or(ties, mask));
  AGREES("torch.logical_xor(mask, row)", logical_xor(mask, row));
  AGREES("torch.logical_not(wild)", logical_not(wild));
  AGREES("torch.isnan(wild)", isnan(wild));
  AGREES("torch.isinf(wild)", isinf(wild));
  AGREES("torch.isfinite(wild)", isfinite(wild));
  AGREES("kinks.int()", kinks.to(DType::i32));
  AGREES("wild.bool()", wild.to(DType::boolean));
  AGREES("x.half()", x.to(DType::f16));
  AGREES("x.bfloat16()", x.to(DType::bf16));
  AGREES("ints.byte()", ints.to(DType::u8));
}

}  // namespace spool::test
