// Pre-trains on eight classes of Fashion-MNIST, freezes the trunk as int8, and exports it with a trainable
// head. An emulated Cortex-M4F then learns bags and ankle boots, which the model has never seen.
#include <spool/format.hpp>
#include <spool/spool.hpp>

#include <cmath>
#include <numeric>

#include "examples/on_device/emulator.hpp"
#include "examples/support/fashion.hpp"
#include "examples/support/flags.hpp"

using namespace spool;

namespace {

constexpr int64_t known_classes = 8;
constexpr int64_t features = 128;

struct Settings {
  std::string data = example::fashion_folder;
  std::string out = DEFAULT_OUT_FOLDER;
  int64_t epochs = 3;
  int64_t stream = 3000;
  int64_t test = 2000;
  double lr = 0.003;
};

/// The frozen int8 trunk, and a head with room for all the classes.
std::pair<nn::Sequential, nn::Linear> pretrain(const example::LabelledImages& data, int64_t epochs) {
  auto trunk = nn::Sequential(nn::Conv2d(1, 8, 3, {.stride = 2, .padding = 1}), nn::ReLU(),
                              nn::Conv2d(8, 16, 3, {.stride = 2, .padding = 1}), nn::ReLU(), nn::Flatten(),
                              nn::Linear(int64_t{16} * 7 * 7, features), nn::ReLU6());
  const nn::Linear known_head(features, known_classes);
  const nn::Sequential model(trunk, known_head);
  optim::Adam adam(model.parameters(), {.lr = 2e-3});
  const auto step = compile([&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    cross_entropy(model(x), y).backward();
    adam.step();
  });
  const Tensor images = unsqueeze(data.images, 1);
  const Tensor known = flatten(nonzero(data.labels < known_classes));
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    for (auto [x, y] : batches({images, data.labels}, {.size = 64, .shuffle = true, .rows = known}))
      step(x, y);
  }

  const NoGrad no_grad;
  const nn::Linear head(features, CLASSES);
  head.weight.copy_(cat({known_head.weight, zeros({CLASSES - known_classes, features})}));
  head.bias.copy_(cat({known_head.bias, zeros({CLASSES - known_classes})}));
  return {nn::quantize(trunk, gather(images, slice(known, 0, 0, 1000))), head};
}

/// The first `count`, as a camera would give them.
std::vector<sample> samples_of(const example::LabelledImages& data, int64_t count) {
  std::vector<sample> samples(static_cast<size_t>(std::min(count, data.labels.numel())));
  int64_t row = 0;
  for (sample& one : samples) {
    round(select(data.images, 0, row) * 255).copy_to(std::span<uint8_t>(one.pixels));
    one.label = select(data.labels, 0, row++).item<int32_t>();
  }
  return samples;
}

void print_accuracy(const char* when, const tally& counts) {
  const auto percent = [&](int64_t first, int64_t end) {
    return 100 * std::accumulate(counts.right + first, counts.right + end, 0.0) /
           std::accumulate(counts.seen + first, counts.seen + end, 0.0);
  };
  fmt::print("accuracy {:6}  old classes {:4.1f}%  new classes {:4.1f}%  all {:4.1f}%\n", when,
             percent(0, known_classes), percent(known_classes, CLASSES), percent(0, CLASSES));
}

void run(const Settings& settings) {
  const example::Fashion data = example::load_fashion(settings.data);
  nn::Sequential trunk;
  nn::Linear head(features, CLASSES);
  std::tie(trunk, head) = pretrain(data.train, settings.epochs);

  const auto logits_of = [&](const Tensor& pixels) { return head(trunk(pixels.to(DType::f32) / 255)); };
  optim::SGD sgd(head.parameters(), {.lr = settings.lr});
  const auto classify = compile([&](const Tensor& pixels) { return argmax(logits_of(pixels), 1); });
  const auto learn = compile([&](const Tensor& pixels, const Tensor& label) {
    sgd.zero_grad();
    Tensor loss = cross_entropy(logits_of(pixels), label);
    loss.backward();
    sgd.step();
    return loss;
  });
  const Shape image{1, 1, 28, 28};
  classify.prepare(zeros(image, DType::u8));
  learn.prepare(zeros(image, DType::u8), zeros({1}, DType::i32));
  const ExportReport report = export_c(
      {{"classify", classify, {"pixels"}, {"class"}}, {"learn", learn, {"pixels", "label"}, {"loss"}}},
      {.name = "net", .directory = settings.out, .state = nn::Sequential(trunk, head).state_dict()});
  fmt::print("exported {0}/net.h and {0}/net.c\n", settings.out);

  const std::vector<sample> stream = samples_of(data.train, settings.stream);
  fmt::print("learning from {} samples on an emulated Cortex-M4F\n", stream.size());
  std::fflush(stdout);
  const auto [results, losses] =
      example::run_on_device(settings.out, stream, samples_of(data.test, settings.test));
  print_accuracy("before", results.before);
  print_accuracy("after", results.after);
  fmt::print("RAM {} bytes, of which {} are the model's state and {} the stack ({} used)\n",
             results.ram_bytes, report.state_bytes, results.stack_room_bytes, results.stack_bytes);
  fmt::print("flash {} bytes, of which {} are weights\n", results.flash_bytes, report.constant_bytes);

  std::vector<float> host_losses;
  host_losses.reserve(stream.size());
  for (const sample& one : stream)
    host_losses.push_back(learn(borrow(one.pixels, image), borrow(&one.label, {1})).item<float>());
  const auto gap = amax(abs(tensor(losses) - tensor(host_losses)), 0).item<double>();
  fmt::print("the device's losses are within {:.1e} of the host's\n", gap);
  if (std::isnan(gap) || gap > 1e-3) throw Error("the device has not followed the host");
  if (results.stack_bytes >= results.stack_room_bytes) throw Error("the stack has overflowed");
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  example::Flags flags("Pre-trains on eight classes, and learns two more on an emulated Cortex-M4F.");
  flags.add("--data", settings.data, "The folder with the four IDX files, gzipped or not");
  flags.add("--out", settings.out, "The folder for the exported C and the firmware");
  flags.add("--epochs", settings.epochs, "Passes of pre-training");
  flags.add("--stream", settings.stream, "Samples, of all ten classes, that the device learns from");
  flags.add("--test", settings.test, "Test images that the device classifies, before and after", 100);
  flags.add("--lr", settings.lr, "The learning rate on the device");
  return flags.run(argc, argv, [&] { run(settings); });
}
