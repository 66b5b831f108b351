// Trains an ONNX classifier on new data, and writes the tuned file. See docs/guide/onnx.md.
#include <fmt/ranges.h>

#include <spool/format.hpp>
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <algorithm>
#include <filesystem>

#include "examples/support/flags.hpp"

using namespace spool;
namespace fs = std::filesystem;

namespace {

using Tensors = std::vector<Tensor>;

struct Settings {
  std::string model;
  std::string data;
  std::string labels;
  std::string target = "-1";
  std::string scores;
  std::string out = "finetune-out/tuned.onnx";
  std::vector<std::string> freeze;
  int64_t epochs = 5;
  int64_t batch = 32;
  double lr = 0;
};

/// Noisy images of a stripe that runs in one of four directions, and those directions.
StateDict stripes(int64_t count, double contrast) {
  const Tensor labels = randint(0, 4, {count});
  const Tensor angle = (labels.to(DType::f32) * 0.7854).view({count, 1, 1, 1}), across = linspace(-1, 1, 12);
  const Tensor distance = across * cos(angle) + unsqueeze(across, 1) * sin(angle) + rand_like(angle) - 0.5;
  return {{"image", exp(square(distance) * -30) * contrast + randn_like(distance) * 0.3}, {"labels", labels}};
}

/// Stands in for a colleague: trains a model on light stripes, and hands it over with data of dark ones.
void make_model_and_data(Settings& settings) {
  const auto model = nn::Sequential(nn::Conv2d(1, 8, 3), nn::ReLU(), nn::Conv2d(8, 16, 3, {.stride = 2}),
                                    nn::ReLU(), nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(16, 4));
  const StateDict light = stripes(2000, 1);
  optim::Adam adam(model.parameters(), {.lr = 0.01});
  fit(model, adam, {light.at("image"), light.at("labels")}, {.epochs = 3, .out = nullptr});
  settings.model = fs::path(settings.out).replace_filename("light_stripes.onnx");
  settings.data = fs::path(settings.out).replace_filename("dark_stripes.safetensors");
  io::export_onnx(settings.model, model, {zeros({1, 1, 12, 12})},
                  {.input_names = {"image"}, .dynamic_batch = true});
  io::save_safetensors(settings.data, stripes(4000, -0.6));
  if (settings.lr == 0) settings.lr = 0.01;
  fmt::print("no model was given, so this made one: finetune {} {} --lr {}\n", settings.model, settings.data,
             settings.lr);
}

/// A tensor for each of `names`, and then the labels.
Tensors read_data(const Settings& settings, std::vector<std::string> names) {
  if (settings.data.ends_with(".safetensors")) {
    StateDict tensors = io::load_safetensors(settings.data);
    if (names.size() == 1 && !tensors.contains(names[0]) && tensors.contains("x")) names[0] = "x";
    if (!settings.labels.empty()) tensors["labels"] = io::load_npy(settings.labels);
    names.emplace_back(!tensors.contains("labels") && tensors.contains("y") ? "y" : "labels");
    Tensors data;
    data.reserve(names.size());
    for (const std::string& name : names) {
      if (!tensors.contains(name))
        throw Error(
            fmt::format("{}: has no tensor {}; it needs {}", settings.data, name, fmt::join(names, ", ")));
      data.push_back(tensors[name]);
    }
    return data;
  }
  if (names.size() != 1)
    throw Error(fmt::format("the inputs {} need a .safetensors file", fmt::join(names, ", ")));
  if (settings.data.ends_with(".npy")) {
    if (settings.labels.empty())
      throw Error("an .npy file needs a second one with the labels: --labels FILE");
    return {io::load_npy(settings.data), io::load_npy(settings.labels)};
  }
  const io::CsvData table = io::load_csv(settings.data, {.target = settings.target});
  if (table.encoding.target && table.encoding.target->is_text())
    fmt::print("the classes are, from 0: {}\n", fmt::join(table.encoding.target->categories, ", "));
  return {table.features, table.labels};
}

/// In the dtypes that the model declares. A row of a table becomes an image if that is what it takes.
Tensors data_for(const io::OnnxModel& model, const Settings& settings) {
  Tensors data = read_data(settings, model.input_names());
  const Tensor labels = flatten(data.back());
  if (!allclose(labels.to(DType::f64), round(labels.to(DType::f64)), 0, 0))
    throw Error("the labels must be the classes' numbers, from 0");
  data.back() = labels.to(DType::i64);
  auto x = data.begin();
  for (const auto& [name, dtype, shape] : model.inputs()) {
    if (x->dim() == 0 || x->size(0) != labels.numel())
      throw Error(fmt::format("{} has shape {}, but there are {} labels", name, x->shape(), labels.numel()));
    if (x->dtype() == DType::u8 && is_floating(dtype))
      fmt::print("the bytes of {} are used unscaled\n", name);
    if (x->dim() == 2 && shape && shape->rank() > 2 && shape->erased(0).numel() == x->size(1))
      *x = reshape(*x, shape->replaced(0, -1));
    *x = x->to(dtype), ++x;
  }
  return data;
}

Tensors rows_of(const Tensors& data, const Tensor& rows) {
  Tensors part = data;
  for (Tensor& x : part) x = gather(x, rows);
  return part;
}

/// Gives logits [rows, classes], whatever the file ends in.
struct Classifier : nn::Layer<Classifier> {
  explicit Classifier(io::OnnxModel loaded) : model(std::move(loaded)) {}
  void members(nn::Members& members) override { members.child("model", model); }

  Tensor scores(const Tensors& inputs) const {
    for (const Tensor& y : model.run(inputs)) {
      if (!is_floating(y.dtype())) continue;
      if (y.dim() == 0 || y.size(0) != inputs[0].size(0) || squeeze(y[0]).dim() > 1)
        throw Error(
            fmt::format("a classifier gives scores [rows, classes], but this model gives {}", y.shape()));
      return reshape(y, {y.size(0), -1}).to(DType::f32);
    }
    throw Error("the model gives no scores");
  }
  Tensor forward(const Tensors& inputs) const {
    Tensor y = scores(inputs);
    if (y.size(1) == 1) y = cat({gives_probabilities ? 1 - y : zeros_like(y), y}, 1);
    return gives_probabilities ? log(y + 1e-30) : y;
  }

  io::OnnxModel model;
  bool gives_probabilities = false;
};

/// Most files are for a batch of one, though their graphs take any. That is tried before it is relied on.
void free_the_batch(Classifier& classifier, const std::string& path, const Tensors& inputs) {
  const std::optional<Shape> shape = classifier.model.inputs()[0].shape;
  if (!shape || shape->empty() || (*shape)[0] < 0) return;
  const Tensor rows = remainder(arange((*shape)[0] * 2), inputs[0].size(0));
  Tensors halves = chunk(rows, 2);
  for (Tensor& half : halves) half = classifier.scores(rows_of(inputs, half));
  classifier.model = io::load_onnx(path, {.any_batch = true});
  try {
    if (allclose(classifier.scores(rows_of(inputs, rows)), cat(halves), 1e-2, 1e-3)) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the message below says more
  }
  throw Error(
      fmt::format("{}: works only on a batch of {}; export it with a dynamic one", path, (*shape)[0]));
}

void inspect(Classifier& classifier, const Settings& settings, const Tensors& data) {
  const NoGrad no_grad;
  const Tensors inputs(data.begin(), data.end() - 1);
  free_the_batch(classifier, settings.model, inputs);
  const Tensor y = classifier.scores(rows_of(inputs, arange(std::min<int64_t>(64, inputs[0].size(0)))));
  const bool look_so = min(y).item<float>() >= 0 && max(y).item<float>() <= 1.01 &&
                       (y.size(1) == 1 || max(abs(sum(y, 1) - 1)).item<float>() < 0.01);
  classifier.gives_probabilities = settings.scores.empty() ? look_so : settings.scores == "probabilities";
  const int64_t classes = std::max<int64_t>(y.size(1), 2);
  const auto least = min(data.back()).item<int64_t>(), most = max(data.back()).item<int64_t>();
  if (least < 0 || most >= classes)
    throw Error(
        fmt::format("the labels are from {} to {}, but the model's from 0 to {}", least, most, classes - 1));
  fmt::print("{} classes, whose scores are taken as {}\n", classes,
             classifier.gives_probabilities ? "probabilities" : "logits");
}

void print_accuracy(const char* when, const Classifier& classifier, const Tensors& data, int64_t batch_size) {
  const NoGrad no_grad;
  const DataLoader loader(data, {.batch_size = batch_size});
  Tensors outputs;
  outputs.reserve(static_cast<size_t>(loader.size()));
  for (const Tensors& batch : loader.epoch(0))
    outputs.push_back(classifier(Tensors(batch.begin(), batch.end() - 1)));
  fmt::print("held-out accuracy {}: {:.3f} on {} rows\n", when,
             accuracy(cat(outputs), data.back()).item<double>(), loader.samples());
}

void finetune(Settings settings) {
  if (!settings.scores.empty() && settings.scores != "logits" && settings.scores != "probabilities")
    throw Error("--scores takes logits or probabilities, got " + settings.scores);
  if (!settings.model.empty() && settings.data.empty()) throw Error("name the data too: finetune MODEL DATA");
  if (fs::is_directory(settings.out)) throw Error("--out names a file, but " + settings.out + " is a folder");
  fs::create_directories(fs::absolute(settings.out).parent_path());
  if (settings.model.empty()) make_model_and_data(settings);

  Classifier classifier(io::load_onnx(settings.model));
  const Tensors data = data_for(classifier.model, settings);
  if (data.back().numel() < 10) throw Error("the data needs at least 10 rows, so that some can be held out");
  inspect(classifier, settings, data);
  classifier.model.freeze(settings.freeze);
  if (std::ranges::none_of(classifier.parameters(), &Tensor::requires_grad))
    throw Error("no weight is left to train");
  const Split split = stratified_split(data.back());
  const Tensors held_out = rows_of(data, split.test);
  print_accuracy("before", classifier, held_out, settings.batch);

  optim::Adam adam(classifier.parameters(), {.lr = settings.lr == 0 ? 1e-3 : settings.lr});
  // Batch norm cannot train on one row.
  const bool drop_last = split.train.numel() % settings.batch == 1;
  const DataLoader loader(rows_of(data, split.train),
                          {.batch_size = settings.batch, .shuffle = true, .drop_last = drop_last});
  fit(classifier, adam, loader, {.epochs = settings.epochs});
  print_accuracy("after", classifier, held_out, settings.batch);
  io::save_onnx(settings.out, classifier.model);
  fmt::print("wrote {}\n", settings.out);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags(
      "Trains an ONNX classifier on new data. Without arguments, it makes a model and data first.");
  flags.add("model", settings.model, "The ONNX file");
  flags.add("data", settings.data,
            "A CSV file, an .npy file, or .safetensors with the model's inputs and `labels`");
  flags.add("--labels", settings.labels, "The .npy file with each row's class, from 0");
  flags.add("--target", settings.target, "The CSV file's column of classes; -1 is the last");
  flags.add("--scores", settings.scores,
            "What the model gives, logits or probabilities; by default its values tell");
  flags.add("--freeze", settings.freeze, "Weights to leave as they are, such as layer1 or '*.bias'");
  flags.add("--epochs", settings.epochs, "Passes over the training rows");
  flags.add("--batch", settings.batch, "Rows in a step");
  flags.add("--lr", settings.lr,
            "Adam's rate; 0 stands for 0.001. Large pretrained models want about 0.00005");
  flags.add("--out", settings.out, "The tuned file");
  return flags.run(argc, argv, [&] { finetune(settings); });
}
