// Each op in each dtype and on a CSR tensor, against PyTorch and against docs/reference/ops.md. A new public
// op needs a probe here and a row there. After a change to a Python expression, run dtypes.py.
#include "tests/support/op_manual.hpp"

namespace spool::test {
namespace {

struct AllProbes : DtypeProbes {
  void probe_elementwise();
  void probe_reductions();
  void probe_rarer_ops();
  void probe_products();
  void probe_arrangement();
  void probe_new_tensors();
};

void AllProbes::probe_elementwise() {
  PROBE("torch.neg(t)", neg(t));
  PROBE("torch.abs(t)", abs(t));
  PROBE("torch.sign(t)", sign(t));
  PROBE("torch.floor(t)", floor(t));
  PROBE("torch.ceil(t)", ceil(t));
  PROBE("torch.round(t)", round(t));
  PROBE("torch.square(t)", square(t));
  PROBE("torch.reciprocal(t)", reciprocal(t));
  PROBE("torch.exp(t)", exp(t));
  PROBE("torch.expm1(t)", expm1(t));
  PROBE("torch.log(t)", log(t));
  PROBE("torch.log1p(t)", log1p(t));
  PROBE("torch.sqrt(t)", sqrt(t));
  PROBE("torch.rsqrt(t)", rsqrt(t));
  PROBE("torch.tanh(t)", tanh(t));
  PROBE("torch.sigmoid(t)", sigmoid(t));
  PROBE("torch.sin(t)", sin(t));
  PROBE("torch.cos(t)", cos(t));
  PROBE("torch.erf(t)", erf(t));
  PROBE("torch.logical_not(t)", logical_not(t));
  PROBE("torch.isnan(t)", isnan(t));
  PROBE("torch.isinf(t)", isinf(t));
  PROBE("torch.isfinite(t)", isfinite(t));
  PROBE("torch.tril(t)", tril(t));
  PROBE("torch.triu(t)", triu(t));
  PROBE("torch.add(t, u)", add(t, u));
  PROBE("torch.sub(t, u)", sub(t, u));
  PROBE("torch.mul(t, u)", mul(t, u));
  PROBE("torch.div(t, u)", div(t, u));
  PROBE("torch.floor_divide(t, u)", floor_divide(t, u));
  PROBE("torch.remainder(t, u)", remainder(t, u));
  PROBE("torch.pow(t, u)", pow(t, u));
  PROBE("torch.maximum(t, u)", maximum(t, u));
  PROBE("torch.minimum(t, u)", minimum(t, u));
  PROBE("torch.eq(t, u)", eq(t, u));
  PROBE("torch.ne(t, u)", ne(t, u));
  PROBE("torch.logical_and(t, u)", logical_and(t, u));
  PROBE("torch.logical_or(t, u)", logical_or(t, u));
  PROBE("torch.logical_xor(t, u)", logical_xor(t, u));
  PROBE("t.clone().add_(u)", add_(t.clone(), u));
  PROBE("t.clone().sub_(u)", sub_(t.clone(), u));
  PROBE("t.clone().mul_(u)", mul_(t.clone(), u));
  PROBE("t.clone().div_(u)", div_(t.clone(), u));
  PROBE("t.clone().lerp_(u, 0.5)", lerp_(t.clone(), u, 0.5));
  PROBE("t.clone().clamp_(0, 2)", clamp_(t.clone(), 0, 2));
  PROBE("t.clone().masked_fill_(pick, 1)", masked_fill_(t.clone(), pick, 1));
  PROBE("torch.lerp(t, u, 0.5)", lerp(t, u, 0.5));
  PROBE("torch.clamp(t, 0, 2)", clamp(t, 0, 2));
  PROBE("torch.clamp_min(t, 0)", clamp_min(t, 0));
  PROBE("torch.clamp_max(t, 2)", clamp_max(t, 2));
  PROBE("torch.where(pick, t, u)", where(pick, t, u));
  PROBE("torch.masked_fill(t, pick, 1)", masked_fill(t, pick, 1));
  PROBE("F.relu(t)", relu(t));
  PROBE("F.leaky_relu(t)", leaky_relu(t));
  PROBE("F.relu6(t)", relu6(t));
  PROBE("F.hardtanh(t, 0, 2)", hardtanh(t, 0, 2));
  PROBE("F.gelu(t)", gelu(t));
  PROBE("F.silu(t)", silu(t));
  PROBE("F.elu(t)", elu(t));
  PROBE("F.softplus(t)", softplus(t));
  PROBE("F.hardswish(t)", hardswish(t));
  PROBE("F.logsigmoid(t)", logsigmoid(t));
  PROBE("", relu_(t.clone()));
  PROBE("", leaky_relu_(t.clone()));
  PROBE("", relu6_(t.clone()));
  PROBE("", hardtanh_(t.clone(), 0, 2));
  PROBE("", silu_(t.clone()));
  PROBE("", elu_(t.clone()));
  PROBE("", hardswish_(t.clone()));
  PROBE("F.prelu(t, v)", prelu(t, v));
  PROBE("", prelu_(t.clone(), v));
  PROBE("torch.ops.aten.threshold_backward(u, t, 0)", relu_backward(t, u));
  PROBE("", quantize(t, {}).codes());
  PROBE("", dequantize(QTensor(t, {})));
  PROBE("", quantize_weight(t).codes);
  PROBE("", fake_quantize(t, {}));
}

void AllProbes::probe_reductions() {
  PROBE("torch.sum(t)", sum(t));
  PROBE("torch.mean(t)", mean(t));
  PROBE("torch.amax(t)", amax(t));
  PROBE("torch.amin(t)", amin(t));
  PROBE("torch.max(t)", max(t));
  PROBE("torch.min(t)", min(t));
  PROBE("torch.argmax(t)", argmax(t));
  PROBE("torch.argmin(t)", argmin(t));
  PROBE("torch.var(t)", var(t));
  PROBE("torch.any(t).bool()", any(t));
  PROBE("torch.all(t).bool()", all(t));
  PROBE("torch.norm(t)", norm(t));
  PROBE("torch.argsort(t)", argsort(t));
  PROBE("torch.count_nonzero(t)", count_nonzero(t));
  PROBE("torch.nonzero(t)", nonzero(t));
  PROBE("torch.std(t)", stddev(t));
  PROBE("torch.sort(t).values", sort(t).values);
  PROBE("torch.topk(t, 1).values", topk(t, 1).values);
  PROBE("torch.logsumexp(t, 1)", logsumexp(t, 1));
  PROBE("torch.cumsum(t, 1)", cumsum(t, 1));
  PROBE("torch.softmax(t, 1)", softmax(t, 1));
  PROBE("torch.log_softmax(t, 1)", log_softmax(t, 1));
  PROBE("F.normalize(t)", normalize(t));
  PROBE("F.layer_norm(t, (2,), v, v)", layer_norm(t, v, v));
  PROBE("F.rms_norm(t, (2,), v)", rms_norm(t, v));
  PROBE("F.batch_norm(t, v, v)", batch_norm(t, v, v));
  PROBE("F.mse_loss(t, u)", mse_loss(t, u));
  PROBE("F.l1_loss(t, u)", l1_loss(t, u));
  PROBE("F.huber_loss(t, u)", huber_loss(t, u));
  PROBE("F.smooth_l1_loss(t, u)", smooth_l1_loss(t, u));
  PROBE("F.binary_cross_entropy_with_logits(t, u)", binary_cross_entropy_with_logits(t, u));
  PROBE("F.kl_div(t, u)", kl_div(t, u));
  PROBE("F.cross_entropy(t, index)", cross_entropy(t, index));
  PROBE("F.nll_loss(t, index)", nll_loss(t, index));
  PROBE("F.one_hot(t, 4)", one_hot(t, 4));
}

void AllProbes::probe_rarer_ops() {
  PROBE("torch.tan(t)", tan(t));
  PROBE("torch.asin(t)", asin(t));
  PROBE("torch.acos(t)", acos(t));
  PROBE("torch.atan(t)", atan(t));
  PROBE("torch.sinh(t)", sinh(t));
  PROBE("torch.cosh(t)", cosh(t));
  PROBE("torch.asinh(t)", asinh(t));
  PROBE("torch.acosh(t)", acosh(t));
  PROBE("torch.atanh(t)", atanh(t));
  PROBE("torch.lgamma(t)", lgamma(t));
  PROBE("torch.atan2(t, u)", atan2(t, u));
  PROBE("F.hardsigmoid(t)", hardsigmoid(t));
  PROBE("F.mish(t)", mish(t));
  PROBE("torch.nan_to_num(t)", nan_to_num(t));
  PROBE("torch.isclose(t, u)", isclose(t, u));
  PROBE("", allclose(t, u) ? t : u);
  PROBE("torch.flip(t, [0])", flip(t, 0));
  PROBE("torch.roll(t, 1)", roll(t, 1));
  PROBE("t.repeat(1, 2)", repeat(t, {1, 2}));
  PROBE("torch.tile(t, [2])", tile(t, {2}));
  PROBE("torch.repeat_interleave(t, 2)", repeat_interleave(t, 2));
  PROBE("torch.diag(t)", diag(t));
  PROBE("torch.diagonal(t)", diagonal(t));
  PROBE("F.pixel_shuffle(t.view(4, 1, 1), 2)", pixel_shuffle(t.view({4, 1, 1}), 2));
  PROBE("torch.index_add(t, 0, index, u)", index_add(t, 0, index, u));
  PROBE("torch.scatter(t, 1, pick.long(), u)", scatter(t, 1, pick.to(DType::i64), u));
  PROBE("torch.scatter_reduce(t, 1, pick.long(), u, 'amax')",
        scatter_reduce(t, 1, pick.to(DType::i64), u, Reduce::amax));
  PROBE("torch.bincount(v)", bincount(v));
  PROBE("torch.prod(t, 1)", prod(t, 1));
  PROBE("torch.cumprod(t, 1)", cumprod(t, 1));
  PROBE("torch.cdist(t, u)", cdist(t, u));
  PROBE("F.cosine_similarity(t, u)", cosine_similarity(t, u));
  PROBE("", einsum("ij,jk", {t, u}));
  PROBE("", binary_cross_entropy(t.clamp_max(1).to(dtype), pick));
}

void AllProbes::probe_products() {
  PROBE("torch.matmul(t, u)", matmul(t, u));
  PROBE("F.linear(t, u, v)", linear(t, u, v));
  PROBE("torch.dot(v, v)", dot(v, v));
  PROBE("torch.outer(v, v)", outer(v, v));
  PROBE("F.scaled_dot_product_attention(t, u, u)", scaled_dot_product_attention(t, u, u));
  PROBE("F.conv1d(t, u[None])", conv1d(t, unsqueeze(u, 0)));
  PROBE("", conv_transpose1d(t, unsqueeze(u, 1)));
  PROBE("F.conv2d(t.view(2, 1, 1, 2), v.view(1, 1, 1, 2))",
        conv2d(t, reshape(v, {1, 1, 1, 2}), {}, {.image_size = {1, 2}}));
  PROBE("F.conv_transpose2d(t[None], u[None, None])",
        conv_transpose2d(unsqueeze(t, 0), reshape(u, {1, 1, 2, 2})));
  PROBE("F.max_pool1d(t, 2)", max_pool1d(t, 2));
  PROBE("F.avg_pool1d(t, 2)", avg_pool1d(t, 2));
  PROBE("F.adaptive_avg_pool1d(t, 1)", adaptive_avg_pool1d(t, 1));
  PROBE("F.max_pool2d(t[None], 2)", max_pool2d(unsqueeze(t, 0), 2));
  PROBE("F.avg_pool2d(t[None], 2)", avg_pool2d(unsqueeze(t, 0), 2));
  PROBE("F.adaptive_avg_pool2d(t[None], 1)", adaptive_avg_pool2d(unsqueeze(t, 0), 1));
}

void AllProbes::probe_arrangement() {
  PROBE("t.reshape(4)", reshape(t, {4}));
  PROBE("torch.flatten(t)", flatten(t));
  PROBE("torch.squeeze(t)", squeeze(t));
  PROBE("torch.unsqueeze(t, 0)", unsqueeze(t, 0));
  PROBE("torch.transpose(t, 0, 1)", transpose(t, 0, 1));
  PROBE("t.permute(1, 0)", permute(t, {1, 0}));
  PROBE("t.expand(1, 2, 2)", expand(t, {1, 2, 2}));
  PROBE("t[1:]", slice(t, 0, 1, 2));
  PROBE("torch.select(t, 0, 1)", select(t, 0, 1));
  PROBE("torch.split(t, 1)[0]", split(t, 1)[0]);
  PROBE("torch.chunk(t, 2)[0]", chunk(t, 2)[0]);
  PROBE("torch.unbind(t)[0]", unbind(t)[0]);
  PROBE("torch.cat([t, u])", cat({t, u}));
  PROBE("torch.stack([t, u])", stack({t, u}));
  PROBE("F.pad(t, (1, 0))", pad(t, {1, 0}));
  PROBE("t[index]", gather(t, index));
  PROBE("torch.index_select(t, 0, index)", index_select(t, 0, index));
  PROBE("torch.take_along_dim(t, index)", take_along_dim(t, index));
  PROBE("torch.scatter_add(t, 1, pick.long(), u)", scatter_add(t, 1, pick.to(DType::i64), u));
  PROBE("t.index_add(0, index, u)", spread_for_gather(t, u, index));
  PROBE("", spread_for_gather_(t.clone(), u, index));
  PROBE("", copy_indexed(t, 0, index, index));
  PROBE("", copy_indexed_(t.clone(), u, 0, index, index));
  PROBE("", spread_for_copy_indexed(t, u, 0, index, index));
  PROBE("", spread_for_copy_indexed_(t.clone(), u, 0, index, index));
  PROBE("", spread(t, u, 0, index, index));
  PROBE("", spread_(t.clone(), u, 0, index, index));
  PROBE("torch.masked_select(t, pick)", masked_select(t, pick));
  PROBE("", unravel_index(t, {2, 2})[0]);
  PROBE("F.embedding(index, t)", embedding(t, index));
  PROBE("F.embedding_bag(index[None], t)", embedding_bag(t, unsqueeze(index, 0)));
  PROBE("", sparse_csr(arange(3), index, v, {2, 2}));
  PROBE("", sparse_coo(index, index, v, {2, 2}));
  PROBE("", sparse_mask(t, pick.to_sparse()));
  PROBE("", compact(t, 1));
}

void AllProbes::probe_new_tensors() {
  PROBE("", zeros({2}, dtype));
  PROBE("", ones({2}, dtype));
  PROBE("", full({2}, 1, dtype));
  PROBE("", eye(2, dtype));
  PROBE("", linspace(0, 1, 2, dtype));
  PROBE("", rand({2}, dtype));
  PROBE("", randn({2}, dtype));
  PROBE("", randint(0, 2, {2}, dtype));
  PROBE("", zeros_like(t));
  PROBE("", ones_like(t));
  PROBE("", full_like(t, 1));
  PROBE("", rand_like(t));
  PROBE("", randn_like(t));
  PROBE("", randint_like(t, 0, 2));
  PROBE("", uniform_(t.clone()));
  PROBE("", normal_(t.clone()));
  PROBE("", bernoulli((t * 0).to(dtype)));
  PROBE("", dropout(t, 1e-7));
  PROBE("", multinomial(t, 1));
}

}  // namespace

TEST_CASE_FIXTURE(AllProbes,
                  "as in PyTorch, and as docs/reference/ops.md says: the dtypes and layouts of every op") {
  probe_elementwise();
  probe_reductions();
  probe_rarer_ops();
  probe_products();
  probe_arrangement();
  probe_new_tensors();
  check_manual_is_complete({"arange", "randperm", "is_csr", "csr_arrays", "sparse_slices"});
}

TEST_CASE_FIXTURE(DtypeProbes, "as in PyTorch: type promotion") {
  PROMOTES("t + u.float()", t + u.to(DType::f32));
  PROMOTES("t + u.double()", t + u.to(DType::f64));
  PROMOTES("t + u.half()", t + u.to(DType::f16));
  PROMOTES("t + u.bfloat16()", t + u.to(DType::bf16));
  PROMOTES("t + u.char()", t + u.to(DType::i8));
  PROMOTES("t + u.byte()", t + u.to(DType::u8));
  PROMOTES("t + u.int()", t + u.to(DType::i32));
  PROMOTES("t + u.long()", t + u.to(DType::i64));
  PROMOTES("t + u.bool()", t + u.to(DType::boolean));
  PROMOTES("t * torch.tensor(2.0).double()", t * full({}, 2, DType::f64));
  PROMOTES("t * torch.tensor(2)", t * full({}, 2, DType::i64));
  PROMOTES("t.amax() * torch.tensor(2).int()", amax(t) * full({}, 2, DType::i32));
  PROMOTES("t.amax() * 0.5", amax(t) * 0.5);
  PROMOTES("torch.add(index, t, alpha=100)", add(index, t, 100));
  PROMOTES("t + 1", t + 1);
  PROMOTES("t + 0.5", t + 0.5);
  PROMOTES("t * True", t * true);
  PROMOTES("2 - t", 2 - t);
  PROMOTES("t / 2", t / 2);
  PROMOTES("t // 2", floor_divide(t, 2));
  PROMOTES("t % 1.5", remainder(t, 1.5));
  PROMOTES("t > 0.5", t > 0.5);
  PROMOTES("t <= index", t <= index);
  PROMOTES("torch.pow(t, 2)", pow(t, 2));
  PROMOTES("torch.pow(t, 2.0)", pow(t, 2.0));
  PROMOTES("torch.pow(2, t)", pow(2, t));
  PROMOTES("torch.pow(t, index)", pow(t, index));
  PROMOTES("torch.maximum(t, index)", maximum(t, index));
  PROMOTES("torch.clamp(t, 0.5, 2)", clamp(t, 0.5, 2));
  PROMOTES("torch.clamp(t, index, index + 1)", clamp(t, index, index + 1));
  PROMOTES("torch.where(pick, t, 0.5)", where(pick, t, 0.5));
  PROMOTES("torch.where(pick, 1, t)", where(pick, 1, t));
  PROMOTES("torch.where(pick, t, index)", where(pick, t, index));
  PROMOTES("torch.cat([v, index])", cat({v, index}));
  PROMOTES("torch.stack([v, index.half()])", stack({v, index.to(DType::f16)}));
  PROMOTES("torch.outer(v, index)", outer(v, index));
  PROMOTES("t.clone().add_(index)", t.clone() += index);
  PROMOTES("t.clone().mul_(0.5)", t.clone() *= 0.5);
  PROMOTES("F.mse_loss(t, u.float())", mse_loss(t, u.to(DType::f32)));
  PROMOTES("F.l1_loss(t, u.double())", l1_loss(t, u.to(DType::f64)));
}

}  // namespace spool::test
