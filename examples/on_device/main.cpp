// Pre-trains on eight classes of Fashion-MNIST, and saves that as ONNX. The command spool-firmware turns the
// file into C, with an int8 trunk and a head that learns. An emulated Cortex-M4F then learns bags and ankle
// boots, which the model has never seen, and the host reads the result out of its flash.
#include <spool/format.hpp>
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <cmath>
#include <filesystem>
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

/// As a camera would give them.
Tensor pixels_of(const Tensor& images) { return round(unsqueeze(images, 1) * 255).to(DType::u8); }

/// Writes model.onnx, whose head has room for all the classes, and calibration.npy. Any framework could.
void pretrain(const example::LabelledImages& data, int64_t epochs, const std::string& folder) {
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
  const nn::Sequential whole(trunk, head);
  const Tensor typical = pixels_of(gather(data.images, slice(known, 0, 0, 1000)));
  std::filesystem::create_directories(folder);
  io::save_npy(folder + "/calibration.npy", typical);
  io::export_onnx(folder + "/model.onnx",
                  [&](const Tensor& pixels) { return whole(pixels.to(DType::f32) / 255); }, {typical},
                  {.input_names = {"pixels"},
                   .output_names = {"scores"},
                   .dynamic_batch = true,
                   .state = whole.state_dict()});
}

/// The first `count`.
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

void spool_firmware(const std::string& folder, std::vector<std::string> words) {
  fmt::print("$ spool-firmware");
  for (const std::string& word : words) fmt::print(" {}", word);
  fmt::print("\n");
  words.insert(words.begin(), FIRMWARE_COMMAND);
  example::run_in(folder, words);
}

/// Learns on the host as the device did, and gives the largest difference in a loss and in a weight.
std::pair<double, double> gaps_to_host(const Settings& settings, const std::vector<sample>& stream,
                                       const std::vector<float>& losses, const StateDict& learned) {
  const auto small =
      nn::quantize_graph(io::load_onnx(settings.out + "/model.onnx"),
                         io::load_npy(settings.out + "/calibration.npy"), {.learn = {"1"}, .batch_size = 1});
  optim::SGD sgd(small.parameters(), {.lr = settings.lr});
  const auto learn = compile([&](const Tensor& pixels, const Tensor& label) {
    sgd.zero_grad();
    Tensor loss = cross_entropy(small(pixels), label);
    loss.backward();
    sgd.step();
    return loss;
  });
  std::vector<float> own;
  own.reserve(stream.size());
  for (const sample& one : stream) {
    if (own.size() == SETTLING_FROM) sgd.set_lr(settings.lr / double{SETTLING_DIVISOR});
    own.push_back(learn(borrow(one.pixels, {1, 1, 28, 28}), borrow(&one.label, {1})).item<float>());
  }
  return {max(abs(tensor(losses) - tensor(own))).item<double>(),
          max(abs(learned.at("1.weight") - small.state_dict().at("1.weight"))).item<double>()};
}

void run(const Settings& settings) {
  const example::Fashion data = example::load_fashion(settings.data);
  pretrain(data.train, settings.epochs, settings.out);
  fmt::print("in {}\n", settings.out);
  spool_firmware(settings.out, {"model.onnx", "--calibration", "calibration.npy", "--learn", "1", "--lr",
                                fmt::format("{}", settings.lr), "--ram-budget", "10000"});

  const std::vector<sample> stream = samples_of(data.train, settings.stream);
  const std::vector<sample> test = samples_of(data.test, settings.test);
  fmt::print("learning from {} samples on an emulated Cortex-M4F\n", stream.size());
  const example::DeviceRun device = example::run_on_device(settings.out, stream, test);
  const outcome& results = device.results;
  print_accuracy("before", results.before);
  print_accuracy("after", results.after);
  fmt::print("RAM {} bytes, of which {} are the stack ({} used); flash {} bytes\n", results.ram_bytes,
             results.stack_room_bytes, results.stack_bytes, results.flash_bytes);
  if (results.stack_bytes >= results.stack_room_bytes) throw Error("the stack has overflowed");

  spool_firmware(settings.out, {"model.onnx", "--read-back", "slot0.bin", "learned.onnx"});
  const io::OnnxModel learned = io::load_onnx(settings.out + "/learned.onnx");
  const Tensor guesses = argmax(learned(pixels_of(slice(data.test.images, 0, 0, std::ssize(test)))), 1);
  tally counts{};
  for (size_t i = 0; i < test.size(); ++i) {
    counts.seen[test[i].label] += 1;
    counts.right[test[i].label] += guesses[static_cast<int64_t>(i)].item<int32_t>() == test[i].label ? 1 : 0;
  }
  print_accuracy("host", counts);

  const auto [in_losses, in_weights] = gaps_to_host(settings, stream, device.losses, learned.state_dict());
  fmt::print("the device's losses are within {:.1e} of the host's, and its weights within {:.1e}\n",
             in_losses, in_weights);
  if (std::isnan(in_losses + in_weights) || in_losses + in_weights > 1e-3)
    throw Error("the device has not followed the host");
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
