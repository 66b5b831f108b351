// Trains a classifier or a regressor on a CSV or LIBSVM file, and applies it to others. See
// docs/guide/tabular.md.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "examples/support/table_model.hpp"

using namespace spool;
using example::Table;
using example::TableModel;

namespace {

struct Settings {
  std::string file;
  std::string predict;
  std::string out = "tabular-out";
  std::string task;
  int64_t hidden = 64;
  int64_t epochs = 200;
  int64_t patience = 15;
  int64_t batch = 32;
  double lr = 0.002;
  bool resume = false;

  std::string path(const char* name) const { return (std::filesystem::path(out) / name).string(); }
  std::string file_name() const { return std::filesystem::path(file).filename().string(); }
};

/// The distinct labels if the task is to classify, and else none.
std::vector<float> find_classes(const Table& table, const std::string& task) {
  if (!task.empty() && task != "classify" && task != "regress")
    throw Error("--task takes classify or regress, got " + task);
  const std::vector<float> labels = table.labels.to_vector<float>();
  const std::set<float> distinct(labels.begin(), labels.end());
  if (distinct.size() < 2) throw Error("the target is the same in every row, so there is nothing to learn");
  const bool is_text = table.labels.dtype() == DType::i64;
  if (is_text && task == "regress") throw Error("the target is text, so it cannot be regressed");
  const bool has_few = distinct.size() <= std::min<size_t>(1000, labels.size() / 2);
  if (!is_text && task.empty()) {
    const bool is_whole =
        std::all_of(distinct.begin(), distinct.end(), [](float label) { return label == std::round(label); });
    const bool classify = is_whole && has_few && distinct.size() <= 10;
    fmt::print("the target has {} different numbers, which are taken as {}; --task {} overrules that\n",
               distinct.size(), classify ? "classes" : "quantities", classify ? "regress" : "classify");
    if (!classify) return {};
  }
  if (task == "regress") return {};
  if (!has_few) {
    throw Error(
        fmt::format("the target has {} different values in {} rows; classes are at most 1000, and half as "
                    "many as the rows",
                    distinct.size(), labels.size()));
  }
  return {distinct.begin(), distinct.end()};
}

/// Prints the scores on the rows whose label is known, beside those of a guess that ignores the features.
void print_scores(const char* heading, const TableModel& model, const Tensor& outputs, const Tensor& labels) {
  const Tensor all_targets = model.is_classifier() ? model.classes_of(labels) : labels;
  const Tensor rows = squeeze(nonzero(model.is_classifier() ? all_targets >= 0 : isfinite(labels)), 1);
  if (rows.numel() == 0) return;
  const Tensor output = gather(outputs, rows);
  const Tensor targets = gather(all_targets, rows);
  if (model.is_classifier()) {
    const Tensor guess = zeros_like(targets) + model.baseline.item<int64_t>();
    fmt::print("{} accuracy: {:.3f} on {} rows (baseline, the most common class: {:.3f})\n", heading,
               accuracy(output, targets).item<double>(), rows.numel(),
               accuracy(guess, targets).item<double>());
    if (output.size(1) <= 20)
      fmt::print("{}", confusion_table(confusion_matrix(output, targets), model.class_names()));
    return;
  }
  const Tensor wanted = targets.to(DType::f64);
  const auto errors = [&](const Tensor& predicted) {
    const auto squared = mean(pow(predicted - wanted, 2)).item<double>();
    const auto variance = mean(pow(wanted - mean(wanted), 2)).item<double>();
    return fmt::format("RMSE {:.4g}, MAE {:.4g}{}", std::sqrt(squared),
                       mean(abs(predicted - wanted)).item<double>(),
                       variance > 0 ? fmt::format(", R2 {:.3f}", 1 - squared / variance) : "");
  };
  fmt::print("{} {} on {} rows (baseline, the mean: {})\n", heading,
             errors(squeeze(model.target.inverse(output), 1)), rows.numel(), errors(model.baseline));
}

/// Learns from the training rows all that is not trained, and gives their targets as fit() takes them.
Tensor calibrate(TableModel& model, const Tensor& x, const Tensor& labels) {
  const nn::Standardize standardize(x);
  // Scaled to variance 1, the rarest categories would drown out all else.
  for (const int64_t feature : example::unscaled_features(model.reading))
    standardize.scale.data<float>()[feature] = 1;
  model.net[0].load_state_dict(standardize.state_dict());
  if (!model.is_classifier()) {
    model.target = nn::Standardize(unsqueeze(labels, 1));
    model.baseline.copy_(mean(labels));
    return model.target(unsqueeze(labels, 1));
  }
  const Tensor classes = model.classes_of(labels);
  model.baseline.copy_(
      argmax(spread_for_gather(zeros_like(model.class_labels), ones({classes.numel()}), classes), 0));
  return classes;
}

/// What a resumed run must have in common with the one that was stopped.
io::Metadata identity_of(const Settings& settings, const Table& table, const Dataset& training) {
  const auto total = [](const Tensor& values) { return sum(abs(values.to(DType::f64))).item<double>(); };
  io::Metadata identity = table.reading;
  identity["sums of the training rows (by the data and --seed)"] =
      fmt::format("{:.9g} {:.5g}", total(training.x), total(training.y));
  identity["--hidden"] = std::to_string(settings.hidden);
  identity["--lr"] = fmt::format("{}", settings.lr);
  return identity;
}

/// False if it was interrupted.
bool train(const Settings& settings, const example::TableReader& reader) {
  const std::string checkpoint = settings.path("checkpoint.safetensors");
  if (settings.resume && !std::filesystem::exists(checkpoint))
    throw Error("there is no " + checkpoint + " to resume from");
  const Table table = reader.read(
      settings.file, settings.resume ? io::load_safetensors_metadata(checkpoint) : io::Metadata());
  const int64_t rows = table.features.size(0);
  const int64_t features = table.features.size(1);
  if (rows < 10)
    throw Error(fmt::format("{}: it takes 10 rows to train and score, got {}", settings.file, rows));
  if (features == 0) throw Error(settings.file + ": no column is left to predict the target from");
  if (features > (1 << 28) / settings.hidden) {
    throw Error(
        fmt::format("{}: its {} features times --hidden must be at most 2^28", settings.file, features));
  }
  const std::vector<float> classes = find_classes(table, settings.task);
  const Split split = classes.empty() ? shuffled_split(rows) : stratified_split(table.labels);
  fmt::print("{} rows of {} features, {} of them held out\n", rows, features, split.test.numel());

  TableModel model(features, settings.hidden, std::ssize(classes));
  model.class_labels = tensor(classes);
  model.reading = table.reading;
  const Tensor x = gather(table.features, split.train);
  const Dataset training{x, calibrate(model, x, gather(table.labels, split.train))};
  fmt::print("{}", nn::summary(model.net));

  std::filesystem::create_directories(settings.out);
  const int64_t epochs_per_1000_steps = std::max<int64_t>(1000 * settings.batch / rows, 1);
  optim::AdamW adam(model.parameters(), {.lr = settings.lr, .lazy = x.is_sparse()});
  const History history =
      fit(model, adam, training,
          {.epochs = settings.epochs,
           .batch_size = settings.batch,
           .validation_split = 0.15,
           .early_stopping = {.patience = settings.patience, .min_delta = 1e-4},
           .callbacks = {io::checkpoints(checkpoint, {.resume = settings.resume,
                                                      .every_epochs = epochs_per_1000_steps,
                                                      .metadata = identity_of(settings, table, training)}),
                         io::history_files({settings.path("history.csv"), settings.path("history.svg"),
                                            settings.file_name()})},
           .stop_on_signal = true,
           .print_every = std::min<int64_t>(epochs_per_1000_steps, 10)});
  if (history.interrupted) {
    fmt::print("stopped in epoch {}, and saved {}; to go on, add --resume to the same command\n",
               history.epochs() + 1, checkpoint);
    return false;
  }
  fmt::print("kept the weights of epoch {}, which did best in validation\n", history.best_epoch);
  print_scores("held-out", model, predict(model, gather(table.features, split.test)),
               gather(table.labels, split.test));
  model.save(settings.path("model.safetensors"));
  fmt::print("saved {}, {} and {}\n", settings.path("model.safetensors"), settings.path("history.svg"),
             settings.path("history.csv"));
  return true;
}

/// For labels that are numbers. load_csv notes the unknown ones of a text target.
void note_unknown_labels(const TableModel& model, const Tensor& labels) {
  if (!model.is_classifier() || labels.dtype() == DType::i64) return;
  const Tensor rows = squeeze(nonzero(where(isfinite(labels), model.classes_of(labels), 0) < 0), 1);
  if (rows.numel() == 0) return;
  fmt::print("{} of {} rows are not scored: the model does not know their labels, such as {}; it knows {}\n",
             rows.numel(), labels.numel(), gather(labels, rows).to_vector<float>()[0],
             fmt::join(model.class_names(), ", "));
}

void apply(const Settings& settings, const example::TableReader& reader) {
  const std::string saved = settings.path("model.safetensors");
  if (!std::filesystem::exists(saved))
    throw Error("there is no " + saved + "; train first, or name its folder with --out");
  if (!settings.file.empty())
    fmt::print("--predict applies {}, and does not train on {}\n", saved, settings.file);
  const TableModel model = TableModel::load(saved);
  const Table table = reader.read_like(settings.predict, model.reading, model.features());
  const Tensor outputs = predict(model, table.features);
  const std::vector<std::string> names = model.class_names();
  const std::vector<int64_t> classes = argmax(outputs, 1).to_vector<int64_t>();
  const std::vector<float> numbers =
      (model.is_classifier() ? amax(softmax(outputs, 1), 1) : model.target.inverse(outputs))
          .to_vector<float>();

  std::vector<std::vector<std::string>> rows{{table.lines.empty() ? "row" : "line", "prediction"}};
  if (model.is_classifier()) rows[0].emplace_back("probability");
  for (size_t i = 0; i < numbers.size(); ++i) {
    rows.push_back({std::to_string(table.lines.empty() ? static_cast<int64_t>(i) + 1 : table.lines[i])});
    if (model.is_classifier()) rows.back().push_back(names.at(static_cast<size_t>(classes[i])));
    rows.back().push_back(model.is_classifier() ? fmt::format("{:.4f}", numbers[i])
                                                : fmt::format("{}", numbers[i]));
  }
  io::save_csv(settings.path("predictions.csv"), rows);
  if (table.labels.defined()) {
    note_unknown_labels(model, table.labels);
    print_scores("this file's", model, outputs, table.labels);
  }
  fmt::print("saved the predictions as {}\n", settings.path("predictions.csv"));
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Trains a classifier or a regressor on a CSV or LIBSVM file");
  flags.add("file", settings.file, "The file to train on");
  example::TableReader reader(flags);
  flags.add("--task", settings.task, "classify or regress; by default, as the target looks");
  flags.add("--predict", settings.predict, "Do not train, but apply the saved model to this file");
  flags.add("--out", settings.out, "Folder of the model, its checkpoint, history and predictions");
  flags.add("--resume", settings.resume, "Go on from the checkpoint");
  flags.add("--hidden", settings.hidden, "Width of the two hidden layers");
  flags.add("--epochs", settings.epochs, "The most passes over the data");
  flags.add("--patience", settings.patience, "Stop after this many epochs without progress in validation");
  flags.add("--batch", settings.batch, "Rows per step");
  flags.add("--lr", settings.lr, "Learning rate");
  bool finished = true;
  const int status = flags.run(argc, argv, [&] {
    if (!settings.predict.empty()) return apply(settings, reader);
    if (settings.file.empty())
      throw Error("give a file to train on, before the flags, or --predict FILE; see --help");
    finished = train(settings, reader);
  });
  constexpr int interrupted_status = 130;
  return finished ? status : interrupted_status;
}
