// The operators of ai.onnx.ml that scikit-learn's scalers, linear models and perceptrons need.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/matmul.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/views.hpp>

#include "onnx/operators/operator.hpp"

namespace spool::detail::onnx {
namespace {

Tensor features_in(const Args& a) { return a[0].to(a.dtype(DType::f32)); }

Compute scaler_node(Setup& n) {
  return [offsets = n.get<Reals>("offset"), scales = n.get<Reals>("scale")](const Args& a) {
    const Tensor x = features_in(a);
    if (x.dim() > 2) refuse("needs [batch, features], got {}", x.shape());
    return (x - a.table(offsets, x.dtype())) * a.table(scales, x.dtype());
  };
}

Compute normalizer_node(Setup& n) {
  return [p = static_cast<double>(n.choice("norm", {"MAX", "L1", "L2"}))](const Args& a) {
    const Tensor x = features_in(a), length = p == 0 ? amax(x, -1, true) : norm(x, p, -1, true);
    return x / where(eq(length, 0), 1, length);
  };
}

Compute binarizer_node(Setup& n) {
  return [threshold = n.real("threshold", 0)](const Args& a) { return (a[0] > threshold).to(a[0].dtype()); };
}

Tensor extracted_features(const Args& a) {
  const Tensor picked = gather(a[0], flatten(a[1]), axis_of(-1, a[0].dim()));
  return picked.dim() == 1 ? unsqueeze(picked, 0) : picked;
}

/// Its maps from labels to scores stay the tensor of scores.
Compute zip_map_node(Setup& n) {
  n.ints("classlabels_int64s");
  if (n.has("classlabels_strings")) n.get<Names>("classlabels_strings");
  return [](const Args& a) { return a[0]; };
}

std::function<Tensor(const Args&)> linear_scores(Setup& n, int64_t count) {
  if (count < 1) refuse("{} classes or targets", count);
  return [count, weights = n.get<Reals>("coefficients"), biases = n.reals("intercepts")](const Args& a) {
    const Tensor x = a[0].dim() == 1 ? unsqueeze(features_in(a), 0) : features_in(a);
    require_rank("the input", x, 2);
    a.require_size({count, x.size(1)});
    return linear(x, reshape(a.table(weights, x.dtype()), {count, x.size(1)}),
                  biases.empty() ? Tensor() : a.table(biases, x.dtype()));
  };
}

Compute linear_regressor_node(Setup& n) {
  n.choice("post_transform", {"NONE"});
  return linear_scores(n, n.integer("targets", 1));
}

Compute linear_classifier_node(Setup& n) {
  n.flag("multi_class");  // It only tells how the model was trained.
  const Ints labels = n.get<Ints>("classlabels_ints");
  return [labels, score = linear_scores(n, std::ssize(labels)),
          transform = n.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC"})](const Args& a) -> Outputs {
    const Tensor scores = score(a);
    return {gather(a.table(labels), argmax(scores, 1)), transform == 0   ? scores
                                                        : transform == 1 ? softmax(scores, 1)
                                                                         : sigmoid(scores)};
  };
}

constexpr Operator ml_rows[] = {{"ai.onnx.ml.ArrayFeatureExtractor", plain<extracted_features>, {2}},
                                {"ai.onnx.ml.Binarizer", binarizer_node},
                                {"ai.onnx.ml.LinearClassifier", linear_classifier_node, {1, 1, 2}},
                                {"ai.onnx.ml.LinearRegressor", linear_regressor_node},
                                {"ai.onnx.ml.Normalizer", normalizer_node},
                                {"ai.onnx.ml.Scaler", scaler_node},
                                {"ai.onnx.ml.ZipMap", zip_map_node}};

}  // namespace

Operators ml_operators() { return ml_rows; }

}  // namespace spool::detail::onnx
