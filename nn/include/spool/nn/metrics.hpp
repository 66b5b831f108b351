// Scores and tables that say how a model does.
#pragma once
#include <spool/nn/module.hpp>

namespace spool {

/// The i64 class of each prediction. `output` holds scores [rows, classes, ...], one logit for each row
/// (class 1 if above 0), or integers that are classes already.
Tensor predicted_classes(const Tensor& output);

/// The share of right predictions, as an f32 scalar. Labels of -100 are left out, as cross_entropy does.
Tensor accuracy(const Tensor& output, const Tensor& labels);

/// i64 [classes, classes]: row `i` counts what the rows with label `i` were taken for. By default there are
/// as many classes as the scores and the labels show.
Tensor confusion_matrix(const Tensor& output, const Tensor& labels, int64_t classes = -1);
/// The matrix as text, with each class's recall. Without names, the classes go by their numbers.
std::string confusion_table(const Tensor& matrix, const std::vector<std::string>& names = {});

namespace nn {

/// A table of the layers and their parameter counts. With an input, also the shapes of the model's result and
/// of the results of the layers of a Sequential. The model is not changed.
std::string summary(const Module& model, const Tensor& input = {});

}  // namespace nn
}  // namespace spool
