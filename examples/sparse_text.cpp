// Tells text files apart by their words: hashed bags of words in CSR, into a small network.
#include <spool/spool.hpp>

#include <algorithm>
#include <cstdio>

#include "examples/support/corpus.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string data = example::fortunes_folder;
  std::vector<std::string> topics = {"computers", "law", "science", "sports"};
  int64_t features = 1 << 18;
  int64_t hidden = 32;
  int64_t epochs = 8;
  int64_t batch = 32;
  double lr = 0.01;
};

/// Texts, as the coordinates of a matrix with one row each.
struct Bags {
  void add(const std::string& text, int64_t label, int64_t features) {
    const std::vector<std::string> words = example::split_words(text);
    for (const std::string& word : words) {
      rows.push_back(static_cast<int64_t>(labels.size()));
      cols.push_back(static_cast<int64_t>(std::hash<std::string>{}(word) % static_cast<size_t>(features)));
      weights.push_back(1 / static_cast<float>(words.size()));
    }
    labels.push_back(label);
  }
  /// A repeated word adds up, and the root gives every row a length of 1.
  Tensor matrix(int64_t features) const {
    return sqrt(sparse_coo(tensor(rows), tensor(cols), tensor(weights), {std::ssize(labels), features}));
  }

  std::vector<int64_t> rows, cols, labels;
  std::vector<float> weights;
};

double percent_equal(const Tensor& a, const Tensor& b) {
  return 100 * mean(eq(a, b).to(DType::f32)).item<double>();
}

void run(const Settings& settings) {
  const std::vector<example::TextFile> files = example::read_corpus(settings.data);
  const int64_t classes = std::ssize(settings.topics);
  Bags train;
  Bags held_out;
  std::vector<int64_t> sizes;
  for (const std::string& topic : settings.topics) {
    const auto file = std::ranges::find(files, topic, &example::TextFile::name);
    if (file == files.end()) throw Error(settings.data + " has no file named " + topic + "; see --topics");
    for (size_t i = 0; i < file->entries.size(); ++i) {
      (i % 5 == 4 ? held_out : train).add(file->entries[i], std::ssize(sizes), settings.features);
    }
    sizes.push_back(std::ssize(file->entries));
  }
  if (held_out.labels.empty()) throw Error("every fifth text is held out, so a file needs at least five");
  const Tensor texts = train.matrix(settings.features);
  const Tensor test_texts = held_out.matrix(settings.features);
  const Tensor test_labels = tensor(held_out.labels);
  std::printf("%zu texts with %s entries in %s columns, and %zu held out\n", train.labels.size(),
              std::to_string(texts.nnz()).c_str(), std::to_string(settings.features).c_str(),
              held_out.labels.size());

  // A row per feature: a step reads, and lazy Adam updates, only those of the batch's words.
  const Tensor table = (0.01 * randn({settings.features, settings.hidden})).requires_grad_();
  nn::Sequential head(nn::ReLU(), nn::Dropout(0.5), nn::Linear(settings.hidden, classes));
  std::vector<Tensor> parameters = head.parameters();
  parameters.push_back(table);
  optim::Adam adam(parameters, {.lr = settings.lr, .lazy = true});
  auto step = compile([&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    Tensor loss = cross_entropy(head(matmul(x, table)), y);
    loss.backward();
    adam.step();
    return loss;
  });

  const auto loader = batches({texts, tensor(train.labels)}, {.size = settings.batch, .shuffle = true});
  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    double total = 0;
    for (auto [x, y] : loader) total += step(x, y).item<double>();
    std::printf("epoch %d: loss %.4f\n", epoch, total / static_cast<double>(loader.size()));
  }

  const NoGrad no_grad;
  head.eval();
  std::printf("held-out accuracy: %.1f%% (majority class: %.1f%%)\n",
              percent_equal(argmax(head(matmul(test_texts, table)), 1), test_labels),
              percent_equal(argmax(tensor(sizes)), test_labels));
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Classifies texts by hashed bags of words");
  flags.add("--data", settings.data, "Folder of text files");
  flags.add("--topics", settings.topics, "The files to tell apart");
  flags.add("--features", settings.features, "Columns that the words are hashed into");
  flags.add("--hidden", settings.hidden, "Width of the hidden layer");
  flags.add("--epochs", settings.epochs, "Passes over the training texts");
  flags.add("--batch", settings.batch, "Texts per step");
  flags.add("--lr", settings.lr, "Learning rate");
  return flags.run(argc, argv, [&] { run(settings); });
}
