// A feed-forward language model: it predicts a word from the few before it, and is compared on held-out text
// with a unigram model, which knows only how frequent each word is.
#include <spool/spool.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <map>

#include "examples/support/corpus.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string path = example::fortunes_folder;
  int64_t words = 2000;
  int64_t context = 3;
  int64_t width = 32;
  int64_t hidden = 128;
  int64_t epochs = 2;
  int64_t batch = 128;
  double lr = 3e-3;
};

using Entries = std::vector<std::vector<std::string>>;

/// The most frequent words have an id each. All others share one, and another marks the ends of an entry.
class Vocabulary {
 public:
  static constexpr int64_t boundary = 0;
  static constexpr int64_t rare = 1;

  Vocabulary(const Entries& entries, int64_t most_words) {
    std::map<std::string, int64_t> counts;
    for (const auto& words : entries) {
      for (const std::string& word : words) ++counts[word];
    }
    std::vector<std::pair<std::string, int64_t>> ranked(counts.begin(), counts.end());
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const auto& a, const auto& b) { return a.second > b.second; });
    for (const auto& [word, count] : ranked) {
      // Words seen once stay rare, so that the model learns to expect words that it has not seen.
      if (count > 1 && std::ssize(ids_) < most_words) ids_.emplace(word, size());
    }
  }
  int64_t size() const { return std::ssize(ids_) + 2; }
  int64_t id_of(const std::string& word) const { return ids_.contains(word) ? ids_.at(word) : rare; }

 private:
  std::map<std::string, int64_t> ids_;
};

struct Ngrams {
  Tensor contexts;  ///< [count, context]
  Tensor next;      ///< [count]
};

Ngrams make_ngrams(const Entries& entries, const Vocabulary& vocabulary, int64_t context) {
  std::vector<int64_t> contexts;
  std::vector<int64_t> next;
  for (const auto& words : entries) {
    std::vector<int64_t> ids(static_cast<size_t>(context), Vocabulary::boundary);
    for (const std::string& word : words) ids.push_back(vocabulary.id_of(word));
    ids.push_back(Vocabulary::boundary);
    for (auto word = ids.begin() + context; word != ids.end(); ++word) {
      contexts.insert(contexts.end(), word - context, word);
      next.push_back(*word);
    }
  }
  return {tensor(contexts, {std::ssize(next), context}), tensor(next)};
}

struct Model : nn::Layer<Model> {
  Model(int64_t words, const Settings& sizes)
      : vectors((0.1 * randn({words, sizes.width})).requires_grad_()),
        hidden(sizes.context * sizes.width, sizes.hidden),
        slopes(full({sizes.hidden}, 0.25).requires_grad_()),
        output(sizes.hidden, words) {}

  /// The logits of the next word.
  Tensor forward(const Tensor& contexts) const {
    return output(prelu(hidden(flatten(gather(vectors, contexts), 1)), slopes));
  }
  void members(nn::Members& m) override {
    m.parameter("vectors", vectors);
    m.child("hidden", hidden);
    m.parameter("slopes", slopes);
    m.child("output", output);
  }

  Tensor vectors;
  nn::Linear hidden;
  Tensor slopes;
  nn::Linear output;
};

double perplexity(const Model& model, const Ngrams& text) {
  const NoGrad no_grad;
  double surprise = 0;
  for (auto [contexts, next] : batches({text.contexts, text.next}, {.size = 512})) {
    surprise += cross_entropy(model(contexts), next, {.reduction = Reduction::sum}).item<double>();
  }
  return std::exp(surprise / static_cast<double>(text.next.numel()));
}

/// Every count starts at 1, so that no word is impossible.
Tensor unigram_log_probabilities(const Tensor& ids, int64_t words) {
  const Tensor counts = spread_for_gather(ones({words}, DType::i64), ones_like(ids), ids);
  return log(counts / sum(counts));
}

void train(const Settings& settings) {
  Entries seen;
  Entries held_out;
  for (const example::TextFile& file : example::read_corpus(settings.path)) {
    for (const std::string& entry : file.entries) {
      ((seen.size() + held_out.size()) % 10 == 9 ? held_out : seen).push_back(example::split_words(entry));
    }
  }
  if (held_out.empty()) {
    throw Error(settings.path + ": needs at least 10 entries or lines, got " + std::to_string(seen.size()));
  }
  const Vocabulary vocabulary(seen, settings.words);
  const Ngrams training = make_ngrams(seen, vocabulary, settings.context);
  const Ngrams test = make_ngrams(held_out, vocabulary, settings.context);
  std::cout << training.next.numel() << " words to train on, " << test.next.numel()
            << " held out, vocabulary of " << vocabulary.size() << '\n';

  const Tensor unigram = unigram_log_probabilities(training.next, vocabulary.size());
  const double unigram_perplexity = std::exp(-mean(gather(unigram, test.next)).item<double>());

  const Model model(vocabulary.size(), settings);
  model.output.bias.detach().copy_(unigram);  // Start from what the unigram model knows.
  optim::Adam adam(model.parameters(), {.lr = settings.lr});
  const auto step = compile([&](const Tensor& contexts, const Tensor& next) {
    adam.zero_grad();
    cross_entropy(model(contexts), next).backward();
    adam.step();
  });

  for (int64_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    adam.set_lr(settings.lr / static_cast<double>(epoch * epoch));
    for (auto [contexts, next] :
         batches({training.contexts, training.next}, {.size = settings.batch, .shuffle = true})) {
      step(contexts, next);
    }
    std::cout << std::fixed << std::setprecision(1) << "epoch " << epoch << ": held-out perplexity "
              << perplexity(model, test) << " (unigram model: " << unigram_perplexity << ')' << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Trains a feed-forward language model, and prints its held-out perplexity.");
  flags.add("path", settings.path, "A text file, or a folder of them");
  flags.add("--words", settings.words, "The most words in the vocabulary");
  flags.add("--context", settings.context, "How many words the next one is predicted from");
  flags.add("--width", settings.width, "The size of a word's vector");
  flags.add("--hidden", settings.hidden, "The size of the hidden layer");
  flags.add("--epochs", settings.epochs, "Passes over the text");
  flags.add("--batch", settings.batch, "Words per step");
  flags.add("--lr", settings.lr, "The learning rate of the first epoch");
  return flags.run(argc, argv, [&] { train(settings); });
}
