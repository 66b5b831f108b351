// A small causal transformer learns to predict the next character of a text, and then writes its own.
#include <spool/spool.hpp>

#include <array>
#include <cmath>
#include <cstdio>

#include "examples/support/corpus.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

struct Settings {
  std::string data = example::fortunes_folder;
  std::string prompt = "\n";
  int64_t steps = 3000;
  int64_t batch = 16;
  int64_t context = 32;
  int64_t width = 64;
  int64_t heads = 4;
  int64_t layers = 2;
  int64_t length = 500;
  double lr = 1e-2;
  double temperature = 0.6;
};

struct Block : nn::Layer<Block> {
  explicit Block(const Settings& s)
      : before_attention(s.width),
        attention(s.width, s.heads, {.batch_first = true}),
        feed_forward(nn::LayerNorm(s.width), nn::Linear(s.width, 4 * s.width), nn::ReLU(),
                     nn::Linear(4 * s.width, s.width)) {}

  Tensor forward(const Tensor& x) const {
    const Tensor h = before_attention(x);
    const Tensor y = x + attention(h, h, h, {.need_weights = false, .is_causal = true}).output;
    return y + feed_forward(y);
  }
  void members(nn::Members& m) override {
    m.child("before_attention", before_attention);
    m.child("attention", attention);
    m.child("feed_forward", feed_forward);
  }

  nn::LayerNorm before_attention;
  nn::MultiheadAttention attention;
  nn::Sequential feed_forward;
};

struct Transformer : nn::Layer<Transformer> {
  Transformer(const Settings& s, int64_t alphabet)
      : characters(alphabet, s.width), positions(randn({s.context, s.width}).requires_grad_()) {
    for (int64_t i = 0; i < s.layers; ++i) layers.push_back(Block(s));
    layers.push_back(nn::LayerNorm(s.width));
    layers.push_back(nn::Linear(s.width, alphabet));
  }

  /// From ids [batch, length], scores for the next character at each place: [batch, length, alphabet].
  Tensor forward(const Tensor& ids) const {
    return layers(characters(ids) + slice(positions, 0, 0, ids.size(1)));
  }
  void members(nn::Members& m) override {
    m.child("characters", characters);
    m.parameter("positions", positions);
    m.child("layers", layers);
  }

  nn::Embedding characters;
  Tensor positions;
  nn::Sequential layers;
};

/// The bytes that a text uses, numbered in order of appearance.
class Alphabet {
 public:
  std::vector<int32_t> encode(const std::string& text) {
    std::vector<int32_t> ids;
    for (const char byte : text) {
      if (bytes_.find(byte) == std::string::npos) bytes_ += byte;
      ids.push_back(static_cast<int32_t>(bytes_.find(byte)));
    }
    return ids;
  }
  char decode(int32_t id) const { return bytes_[static_cast<size_t>(id)]; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()); }

 private:
  std::string bytes_;
};

/// Every twentieth entry is held out: the result is the training text and the test text.
std::array<std::string, 2> read_texts(const Settings& s) {
  std::array<std::string, 2> texts;
  size_t count = 0;
  for (const example::TextFile& file : example::read_corpus(s.data)) {
    for (const std::string& entry : file.entries) texts[++count % 20 == 0 ? 1 : 0] += entry + "\n\n";
  }
  for (const std::string& text : texts) {
    if (static_cast<int64_t>(text.size()) <= s.context) {
      throw Error(s.data +
                  ": too little text; every twentieth entry or line is held out, and both parts must be "
                  "longer than --context");
    }
  }
  return texts;
}

/// The loss on windows of `text` at random places.
Tensor loss_on(const Transformer& model, const Tensor& text, const Settings& s) {
  const Tensor places = randint(0, text.size(0) - s.context, {s.batch, 1}) + arange(s.context);
  return cross_entropy(flatten(model(gather(text, places)), 0, 1), flatten(gather(text, places + 1)));
}

void train(const Transformer& model, const Tensor& text, const Settings& s) {
  optim::AdamW optimizer(model.parameters(), {.lr = s.lr});
  optim::CosineAnnealingLR schedule(optimizer, {.T_max = s.steps, .warmup_steps = s.steps / 20});
  auto step = compile([&] {
    optimizer.zero_grad();
    Tensor loss = loss_on(model, text, s);
    loss.backward();
    optimizer.step();
    schedule.step();
    return loss;
  });
  double total = 0;
  int64_t count = 0;
  for (int64_t done = 1; done <= s.steps; ++done) {
    total += step().item<double>();
    if (++count < 250 && done < s.steps) continue;
    std::printf("step %5lld  loss %.3f\n", static_cast<long long>(done), total / static_cast<double>(count));
    std::fflush(stdout);
    total = 0;
    count = 0;
  }
}

std::string write(const Transformer& model, const Alphabet& alphabet, std::vector<int32_t> ids,
                  const Settings& s) {
  std::string text = s.prompt;
  for (int64_t i = 0; i < s.length; ++i) {
    if (static_cast<int64_t>(ids.size()) > s.context) ids.erase(ids.begin(), ids.end() - s.context);
    const Tensor scores = select(squeeze(model(unsqueeze(tensor(ids), 0)), 0), 0, -1);
    ids.push_back(multinomial(softmax(scores / s.temperature, 0), 1).item<int32_t>());
    text += alphabet.decode(ids.back());
  }
  return text;
}

void run(const Settings& s) {
  if (!(s.temperature > 0)) throw Error("--temperature must be positive");
  if (s.prompt.empty()) throw Error("--prompt needs at least one character");
  const auto [train_text, test_text] = read_texts(s);
  Alphabet alphabet;
  const Tensor train_ids = tensor(alphabet.encode(train_text));
  const Tensor test_ids = tensor(alphabet.encode(test_text));
  const std::vector<int32_t> prompt = alphabet.encode(s.prompt);
  std::printf("%zu characters, %lld distinct\n", train_text.size(), static_cast<long long>(alphabet.size()));

  const Transformer model(s, alphabet.size());
  train(model, train_ids, s);

  const NoGrad no_grad;
  std::printf("%s\n\n", write(model, alphabet, prompt, s).c_str());
  constexpr int test_batches = 100;
  double total = 0;
  for (int i = 0; i < test_batches; ++i) total += loss_on(model, test_ids, s).item<double>();
  std::printf("test loss %.3f bits per character\n", total / test_batches / std::log(2.0));
}

}  // namespace

int main(int argc, char** argv) {
  Settings s;
  example::Flags flags("Trains a character-level transformer on a text, and samples from it.");
  flags.add("--data", s.data, "A text file, or a folder of them");
  flags.add("--steps", s.steps, "Training steps");
  flags.add("--batch", s.batch, "Windows per step");
  flags.add("--context", s.context, "Characters per window");
  flags.add("--width", s.width, "Features per character");
  flags.add("--heads", s.heads, "Attention heads; must divide --width");
  flags.add("--layers", s.layers, "Transformer blocks");
  flags.add("--lr", s.lr, "Peak learning rate");
  flags.add("--prompt", s.prompt, "The start of the sample");
  flags.add("--length", s.length, "Characters to sample", 0);
  flags.add("--temperature", s.temperature, "Below 1 makes the sample more cautious");
  return flags.run(argc, argv, [&] { run(s); });
}
