#include "nn/train/fit_options.hpp"

#include <spool/nn/metrics.hpp>
#include <spool/ops/loss.hpp>

#include <algorithm>

#include "nn/modules/option_checks.hpp"

namespace spool::detail {
namespace {

/// mse_loss would broadcast [rows, 3] against [3], and train on nonsense.
Tensor strict_mse(const Tensor& output, const Tensor& target) {
  if (output.shape() != target.shape()) {
    fail("fit", "the model gives {} for targets of {}; for classes, make the targets integers",
         output.shape(), target.shape());
  }
  return mse_loss(output, target);
}

Tensor class_loss(const Tensor& output, const Tensor& labels) {
  if (output.dim() == 2 && output.size(1) == 1) {
    fail("fit",
         "integer targets are classes, and need a score each, but the model gives {}; for a regression, make "
         "the targets floating",
         output.shape());
  }
  return cross_entropy(output, labels);
}

Tensor widened_target(const Tensor& y) { return size_of(y.dtype()) == 1 ? y.to(DType::i64) : y.detach(); }

}  // namespace

Dataset checked_data(const char* which, const Dataset& data) {
  if (!data.x.defined() || !data.y.defined()) fail("fit", "the {} needs both x and y", which);
  if (data.x.dim() == 0 || data.y.dim() == 0 || data.x.size(0) != data.y.size(0) || data.x.size(0) == 0) {
    fail("fit", "the {} needs as many rows in x as in y, and at least one, got {} and {}", which,
         data.x.shape(), data.y.shape());
  }
  return {data.x.detach(), widened_target(data.y)};
}

std::vector<Tensor> checked_batch(std::vector<Tensor> batch) {
  if (batch.size() < 2)
    fail("fit", "a loader's batch needs the inputs and then the target, but has one tensor");
  batch.back() = widened_target(batch.back());
  return batch;
}

FitOptions for_loader(FitOptions options, const DataLoader& loader) {
  const FitOptions usual;
  const LoaderOptions& own = loader.options();
  if ((options.batch_size != usual.batch_size && options.batch_size != own.batch_size) ||
      (!options.shuffle && own.shuffle) || (options.drop_last && !own.drop_last)) {
    fail("fit", "batch_size, shuffle and drop_last are the loader's; set them there");
  }
  if (options.validation_split != 0) fail("fit", "a loader cannot be split; give a validation_loader");
  if (loader.size() == 0) fail("fit", "the loader has no batch");
  options.batch_size = own.batch_size;
  return options;
}

bool has_validation(const FitOptions& options) {
  return options.validation_split > 0 || options.validation.x.defined() ||
         options.validation_loader != nullptr;
}

FitOptions completed(FitOptions options, const Tensor& targets) {
  require_at_least("fit", "epochs", options.epochs, 0);
  require_at_least("fit", "batch_size", options.batch_size, 1);
  require_at_least("fit", "print_every", options.print_every, 1);
  require_at_least("fit", "patience", options.early_stopping.patience, 0);
  require_non_negative("fit", "min_delta", options.early_stopping.min_delta);
  require_probability("fit", "validation_split", options.validation_split);
  if (options.compile.skip_nonfinite && !options.compiled)
    fail("fit", "skip_nonfinite needs a compiled step");
  if (options.validation.x.defined() || options.validation.y.defined()) {
    if (options.validation_split > 0) fail("fit", "give validation data or a validation_split, not both");
    options.validation = checked_data("validation data", options.validation);
  }
  if (options.validation_loader != nullptr) {
    if (options.validation_split > 0 || options.validation.x.defined())
      fail("fit", "give a validation_loader or other validation data, not both");
    if (options.validation_loader->size() == 0) fail("fit", "the validation_loader has no batch");
  }
  for (const Metric& metric : options.metrics) {
    if (!metric.function) fail("fit", "the metric \"{}\" has no function", metric.name);
  }
  if (!options.loss) {
    const bool has_classes = !is_floating(targets.dtype());
    options.loss = has_classes ? class_loss : strict_mse;
    if (has_classes && options.metrics.empty()) options.metrics = {{"accuracy", accuracy}};
  }
  return options;
}

History empty_history(const FitOptions& options) {
  History history;
  const auto count = [&](const std::string& name) {
    return std::count_if(history.series.begin(), history.series.end(),
                         [&](const Series& series) { return series.name == name; });
  };
  const auto add = [&](const std::string& name) {
    if (count(name) > 0) fail("fit", "two series would be named \"{}\"; rename the metric", name);
    history.series.push_back({.name = name});
  };
  const auto add_scores = [&](const std::string& prefix) {
    add(prefix + "loss");
    for (const Metric& metric : options.metrics) add(prefix + metric.name);
  };
  add_scores("");
  if (has_validation(options)) add_scores("val_");
  add("lr");
  if (options.schedule != nullptr && !options.schedule->monitor().empty()) {
    const std::string& monitor = options.schedule->monitor();
    if (options.schedule_each_batch)
      fail("fit", "a schedule that watches \"{}\" steps after each epoch, not each batch", monitor);
    if (count(monitor) == 0)
      fail("fit",
           "the schedule watches \"{}\", which is not measured; give validation data, or another monitor",
           monitor);
  }
  const EarlyStopping& early = options.early_stopping;
  if (early.patience > 0 && count(early.monitor) == 0) {
    fail("fit",
         "early stopping watches \"{}\", which is not measured; give validation data, or another monitor",
         early.monitor);
  }
  if (early.patience > 0 && early.monitor.ends_with("accuracy") && !early.maximize) {
    fail("fit", "early stopping would look for the lowest {}; set .maximize = true", early.monitor);
  }
  return history;
}

}  // namespace spool::detail
