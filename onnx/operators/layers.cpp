// Products, normalizations and losses.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

Tensor product(const Args& a) { return matmul(a[0], a[1]); }
Tensor determinant(const Args& a) { return linalg::det(a[0]); }

Compute gemm_node(Setup& n) {
  return [alpha = n.real("alpha", 1), beta = n.real("beta", 1), turns_a = n.flag("transA"),
          turns_b = n.flag("transB")](const Args& a) {
    const Tensor x = turns_a ? a[0].t() : a[0], weight = a[1], bias = a[2];
    require_rank("A", x, 2);
    require_rank("B", weight, 2);
    const bool has_plain_bias = !bias.defined() || (beta == 1 && bias.shape() == Shape{weight.size(0)});
    if (turns_b && alpha == 1 && has_plain_bias) return linear(x, weight, bias);
    Tensor y = turns_b ? linear(x, weight) : matmul(x, weight);
    if (alpha != 1) y = y * alpha;
    if (!bias.defined() || beta == 0) return y;
    const Tensor total = y + (beta == 1 ? bias : bias * beta);
    require_shape("the sum with C", total, y.shape());
    return total;
  };
}

Compute einsum_node(Setup& n) {
  return [equation = n.get<std::string>("equation")](const Args& a) {
    return einsum(equation, a.all()).to(a[0].dtype());
  };
}

double epsilon_of(Setup& n) { return n.real("epsilon", 1e-5F); }

/// Spool computes in f32 at least, and so never less exactly than this asks.
DType stash_type_of(Setup& n) { return n.dtype("stash_type").value_or(DType::f32); }

Compute batch_normalization_node(Setup& n) {
  if (!n.flag("spatial", true)) refuse("spatial = 0");
  const bool asks_training = n.flag("training_mode"), gives_statistics = n.wants(1) || n.wants(2);
  if (gives_statistics && !asks_training) refuse("outputs of statistics without training_mode");
  return [=, eps = epsilon_of(n), kept = n.real("momentum", 0.9F)](const Args& a) -> Outputs {
    const Tensor x = a[0], old_mean = a[3], old_variance = a[4];
    // With its statistics in the model it is a layer, which follows the model's mode as in PyTorch.
    const bool is_layer = a.is_buffer(3) && a.is_buffer(4), is_frozen = a.is_known(3) && a.is_known(4);
    if (!gives_statistics && (is_layer || is_frozen || !asks_training))
      return batch_norm(x, old_mean, old_variance, a[1], a[2], {is_layer && a.is_training(), 1 - kept, eps});
    const Tensor y = batch_norm(x, {}, {}, a[1], a[2], {.training = true, .eps = eps});
    const Shape dims = Shape(counting(0, x.dim())).erased(1);
    return {y, lerp(mean(x, dims).to(old_mean.dtype()), old_mean, kept),
            lerp(var(x, dims, {.correction = 0}).to(old_variance.dtype()), old_variance, kept)};
  };
}

Compute instance_normalization_node(Setup& n) {
  return [eps = epsilon_of(n)](const Args& a) { return group_norm(a[0], a[0].size(1), a[1], a[2], {eps}); };
}

Compute group_normalization_node(Setup& n) {
  stash_type_of(n);
  const int64_t groups = n.get<int64_t>("num_groups");
  if (groups < 1) refuse("num_groups = {}", groups);
  return [groups, eps = epsilon_of(n), is_by_group = n.opset() < 21](const Args& a) {
    const Tensor x = a[0];
    const auto by_channel = [&](const Tensor& given) {
      return is_by_group && given.numel() == groups ? repeat_interleave(given, x.size(1) / groups) : given;
    };
    return group_norm(x, groups, by_channel(a[1]), by_channel(a[2]), {eps});
  };
}

Shape sizes_from(int64_t axis, const Tensor& x) {
  const Shape shape = x.shape();
  return Ints(shape.begin() + axis_of(axis, x.dim()), shape.end());
}

Compute layer_normalization_node(Setup& n) {
  return [axis = n.integer("axis", -1), eps = epsilon_of(n), stash = stash_type_of(n),
          gives_statistics = n.wants(1) || n.wants(2)](const Args& a) -> Outputs {
    const Tensor x = a[0], scale = a[1], bias = a[2];
    const Shape sizes = sizes_from(axis, x);
    const bool fits = scale.shape() == sizes && (!bias.defined() || bias.shape() == sizes);
    Tensor y = fits ? layer_norm(x, sizes, scale, bias, {eps}) : layer_norm(x, sizes, {}, {}, {eps}) * scale;
    if (!fits && bias.defined()) y = y + bias;
    if (!gives_statistics) return y;
    const Shape dims = counting(x.dim() - sizes.rank(), x.dim());
    const Tensor wide = x.to(a.dtype(stash));
    return {y, mean(wide, dims, true), rsqrt(var(wide, dims, {.correction = 0, .keepdim = true}) + eps)};
  };
}

Compute rms_normalization_node(Setup& n) {
  stash_type_of(n);
  return [axis = n.integer("axis", -1), eps = epsilon_of(n)](const Args& a) {
    const Tensor x = a[0], scale = a[1];
    const Shape sizes = sizes_from(axis, x);
    if (scale.shape() == sizes && scale.dtype() == x.dtype()) return rms_norm(x, sizes, scale, {eps});
    return rms_norm(x, sizes, {}, {eps}).to(scale.dtype()) * scale;
  };
}

Compute lp_normalization_node(Setup& n) {
  return [axis = n.integer("axis", -1), p = static_cast<double>(n.integer("p", 2))](const Args& a) {
    const Tensor length = norm(a[0], p, axis_of(axis, a[0].dim()), true);
    return a[0] / where(eq(length, 0), 1, length);
  };
}

Compute mean_variance_normalization_node(Setup& n) {
  return [axes = n.has("axes") ? n.ints("axes") : Ints{0, 2, 3}](const Args& a) {
    const Tensor x = a[0];
    const Shape dims = axes_of(axes, x.dim());
    return (x - mean(x, dims, true)) / (stddev(x, dims, {.correction = 0, .keepdim = true}) + 1e-9);
  };
}

Compute lrn_node(Setup& n) {
  const int64_t size = n.get<int64_t>("size");
  if (size < 1 || size > 1 << 16) refuse("size = {}", size);
  return [size, alpha = n.real("alpha", 1e-4F), beta = n.real("beta", 0.75),
          bias = n.real("bias", 1)](const Args& a) {
    const Tensor x = a[0];
    const Tensor squares =
        reshape(square(x),
                {x.size(0), 1, x.size(1), size_between(x.shape(), std::min<int64_t>(x.dim(), 2), x.dim())});
    const Tensor means = avg_pool2d(pad(squares, {0, 0, (size - 1) / 2, size / 2}), {size, 1}, {.stride = 1});
    return x * pow(reshape(means, x.shape()) * alpha + bias, -beta);
  };
}

template <bool takes_scores>
Compute loss_node(Setup& n) {
  const auto reduction = static_cast<Reduction>(n.choice("reduction", {"mean", "sum", "none"}));
  return [reduction, ignored = n.integer("ignore_index", INT64_MIN),
          gives_logs = n.wants(1)](const Args& a) -> Outputs {
    const Tensor x = a[0], labels = a[1];
    if (x.dim() < 2 || is_floating(labels.dtype())) refuse("needs [batch, classes, ...] and integer labels");
    if (takes_scores && !gives_logs) return cross_entropy(x, labels, {a[2], ignored, reduction});
    const Tensor logs = takes_scores ? log_softmax(x, 1) : x;
    return {nll_loss(logs, labels, {a[2], ignored, reduction}), logs};
  };
}

constexpr Operator layer_rows[] = {{"BatchNormalization", batch_normalization_node, {5, 5, 3}, 7},
                                   {"Det", plain<determinant>},
                                   {"Einsum", einsum_node, {1, any_number}},
                                   {"Gemm", gemm_node, {2, 3}},
                                   {"GroupNormalization", group_normalization_node, {3}},
                                   {"InstanceNormalization", instance_normalization_node, {3}},
                                   {"LayerNormalization", layer_normalization_node, {2, 3, 3}},
                                   {"LpNormalization", lp_normalization_node},
                                   {"LRN", lrn_node},
                                   {"MatMul", plain<product>, {2}},
                                   {"MeanVarianceNormalization", mean_variance_normalization_node},
                                   {"NegativeLogLikelihoodLoss", loss_node<false>, {2, 3}},
                                   {"RMSNormalization", rms_normalization_node, {2}},
                                   {"SoftmaxCrossEntropyLoss", loss_node<true>, {2, 3, 2}}};

}  // namespace

Operators layer_operators() { return layer_rows; }

}  // namespace spool::detail::onnx
