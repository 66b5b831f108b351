#include <spool/core/settings.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/fit.hpp>
#include <spool/nn/metrics.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>

#include "nn/internal/mode_scope.hpp"
#include "nn/modules/option_checks.hpp"

namespace spool::detail {
namespace {

constexpr int64_t ignored_label = -100;

using Table = std::vector<std::vector<std::string>>;

/// The first `text_columns` are set flush left, and the others flush right.
std::string aligned(const Table& table, size_t text_columns) {
  const auto letters = [](const std::string& text) {
    return static_cast<size_t>(
        std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; }));
  };
  std::vector<size_t> widths(table[0].size());
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], letters(row[i]));
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::string cell = row[i];  // A name from a file must not steer the terminal.
      std::replace_if(
          cell.begin(), cell.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
      const std::string padding(widths[i] - letters(cell), ' ');
      text.append(i > 0 ? "  " : "").append(i < text_columns ? cell + padding : padding + cell);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

/// The labels in the shape of the predictions, which they may exceed by a last dim of size 1.
Tensor labels_like(const char* who, const Tensor& predicted, const Tensor& labels) {
  if (labels.shape() == predicted.shape()) return labels;
  if (labels.dim() == 2 && labels.size(1) == 1 && predicted.shape() == Shape{labels.size(0)})
    return squeeze(labels, 1);
  fail(who, "there are {} predictions for {} labels", predicted.shape(), labels.shape());
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
  return text;
}

int64_t count_of(const std::vector<Tensor>& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

/// Adds the rows of a module and of all below it, and gives its result if `input` is defined.
Tensor summarize_into(Table& table, const nn::Module& module, const std::string& name, size_t depth,
                      const Tensor& input) {
  const size_t row = table.size();
  const std::string settings = module.settings();
  table.push_back({std::string(2 * depth, ' ') + name,
                   module.type_name() + (settings.empty() ? "" : "(" + settings + ")"), "",
                   with_commas(count_of(module.parameters()))});
  // Only a Sequential says what its children are given.
  const bool is_chain = module.is<nn::Sequential>();
  Tensor passed = is_chain ? input : Tensor();
  for (const nn::NamedModule& child : module.named_children())
    passed = summarize_into(table, *child.module, child.name, depth + 1, passed);
  if (!input.defined()) return {};
  Tensor output = is_chain ? passed : module(input);
  table[row][2] = to_string(output.shape());
  return output;
}

}  // namespace
}  // namespace spool::detail

namespace spool {

using namespace detail;

Tensor predicted_classes(const Tensor& output) {
  if (output.dim() == 0) fail("predicted_classes", "a scalar has no rows");
  if (!is_floating(output.dtype())) return output.to(DType::i64);
  if (output.dim() > 1 && output.size(1) != 1) return argmax(output, 1);
  return ((output.dim() > 1 ? squeeze(output, 1) : output) > 0).to(DType::i64);
}

Tensor accuracy(const Tensor& output, const Tensor& labels) {
  const Tensor predicted = predicted_classes(output);
  const Tensor wanted = labels_like("accuracy", predicted, labels);
  return sum(eq(predicted, wanted)).to(DType::f32) / sum(ne(wanted, ignored_label)).to(DType::f32);
}

Tensor confusion_matrix(const Tensor& output, const Tensor& labels, int64_t classes) {
  const char* const who = "confusion_matrix";
  const Tensor predicted = predicted_classes(output).to(Device::cpu);
  const std::vector<int64_t> taken_for = predicted.to_vector<int64_t>();
  const std::vector<int64_t> wanted =
      labels_like(who, predicted, labels).to(Device::cpu).to_vector<int64_t>();
  if (classes == -1 && is_floating(output.dtype()))
    classes = std::max<int64_t>(output.dim() > 1 ? output.size(1) : 1, 2);
  if (classes == -1) {
    classes = 0;
    for (size_t i = 0; i < wanted.size(); ++i)
      classes = std::max(classes, std::min(std::max(wanted[i], taken_for[i]), INT64_MAX - 1) + 1);
  }
  Tensor matrix = zeros({classes, classes}, DType::i64);
  auto* counts = matrix.data<int64_t>();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == ignored_label) continue;
    if (std::min(wanted[i], taken_for[i]) < 0 || std::max(wanted[i], taken_for[i]) >= classes) {
      fail(who, "label {} or prediction {} is out of range for {} classes", wanted[i], taken_for[i], classes);
    }
    ++counts[wanted[i] * classes + taken_for[i]];
  }
  return matrix;
}

std::string confusion_table(const Tensor& matrix, const std::vector<std::string>& names) {
  if (matrix.dim() != 2 || matrix.size(0) != matrix.size(1) ||
      (!names.empty() && std::ssize(names) != matrix.size(0))) {
    fail("confusion_table", "needs a square matrix and a name for each row, got {} and {} names",
         matrix.shape(), names.size());
  }
  const auto classes = static_cast<size_t>(matrix.size(0));
  const std::vector<int64_t> counts = matrix.to_vector<int64_t>();
  // Long names would make the table too wide, so then its columns go by the rows' numbers.
  const bool numbered =
      std::any_of(names.begin(), names.end(), [](const std::string& name) { return name.size() > 12; });
  Table table{{"actual \\ predicted"}};
  for (size_t row = 0; row < classes; ++row) {
    const std::string heading = names.empty() || numbered ? std::to_string(row) : names[row];
    table[0].push_back(heading);
    table.push_back({numbered ? heading + " " + names[row] : heading});
    int64_t total = 0;
    for (size_t column = 0; column < classes; ++column) {
      total += counts[row * classes + column];
      table.back().push_back(std::to_string(counts[row * classes + column]));
    }
    const double recall = static_cast<double>(counts[row * classes + row]) / static_cast<double>(total);
    table.back().push_back(total == 0 ? "-" : fmt::format("{:.3f}", recall));
  }
  table[0].emplace_back("recall");
  return aligned(table, 1);
}

std::string nn::summary(const Module& model, const Tensor& input) {
  const NoGrad no_grad;
  const ModeScope evaluation(model, false);
  Table table{{"layer", "type", input.defined() ? "output" : "", "parameters"}};
  summarize_into(table, model, "model", 0, input);
  std::vector<Tensor> trained = model.parameters();
  std::erase_if(trained, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  return fmt::format("{}{} of {} parameters are trained; {} more values are in buffers\n", aligned(table, 3),
                     with_commas(count_of(trained)), with_commas(count_of(model.parameters())),
                     with_commas(count_of(model.buffers())));
}

Tensor predict(const nn::Module& model, const Tensor& x, int64_t batch_size) {
  detail::require_at_least("predict", "batch_size", batch_size, 1);
  const NoGrad no_grad;
  const detail::ModeScope evaluation(model, false);
  if (x.size(0) <= batch_size) return model(x);
  std::vector<Tensor> outputs;
  for (int64_t row = 0; row < x.size(0); row += batch_size)
    outputs.push_back(model(slice(x, 0, row, row + batch_size)));
  return cat(outputs);
}

}  // namespace spool
