// NAME_save and NAME_load, on a flash that may lose its power.
#include <algorithm>
#include <cstring>

#include "tests/support/classifier.hpp"
#include "tests/support/exported.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

struct FakeFlash {
  FakeFlash(const Exported& model, size_t page, int64_t spare_bytes = 0) : page_bytes(page) {
    slots[0] = slots[1] = std::string(static_cast<size_t>(model.report.image_bytes + spare_bytes), '\xFF');
  }

  static int read(void* context, int slot, size_t offset, void* bytes, size_t count) {
    auto& flash = *static_cast<FakeFlash*>(context);
    if (offset % flash.page_bytes + count > flash.page_bytes || offset + count > flash.slots[slot].size())
      return 1;
    if (flash.reads_left-- == 0) return 1;
    std::memcpy(bytes, &flash.slots[slot][offset], count);
    return 0;
  }

  static int write(void* context, int slot, size_t offset, const void* bytes, size_t count) {
    auto& flash = *static_cast<FakeFlash*>(context);
    std::string& memory = flash.slots[slot];
    if (offset % flash.page_bytes != 0 || count > std::min(flash.page_bytes, memory.size() - offset))
      return 1;
    ++flash.writes;
    if (flash.erases) memory.replace(offset, count, count, '\xFF');
    const size_t written = std::min(count, flash.bytes_left);
    std::memcpy(&memory[offset], bytes, written);
    flash.bytes_left -= written;
    return written == count || flash.hides_failure ? 0 : 1;
  }

  void put(int slot, const std::string& file) {
    const std::string image = read_bytes(source_path("tests/reference/" + file));
    slots[slot].replace(0, image.size(), image);
  }
  model_flash callbacks() { return {this, page_bytes, read, write}; }

  size_t page_bytes;
  std::string slots[2];
  size_t bytes_left = SIZE_MAX;
  int64_t reads_left = -1;
  int writes = 0;
  bool erases = true;
  bool hides_failure = false;
};

/// Its values are spelled out, since the kept image has their hash.
struct SmallLearner {
  explicit SmallLearner(float offset = 0.25F)
      : frozen(floats({offset, -1})), model(steps(), {.state = {{"weight", weight}}}) {}

  std::vector<NamedStep> steps() {
    const auto step = compile([this](const Tensor& x) {
      adam.zero_grad();
      sum(square(matmul(weight, x) + frozen)).backward();
      adam.step();
    });
    step.prepare(zeros({3}));
    return {{"learn", step}};
  }
  void learn() { model.run("learn", {floats({1, 2, -1})}); }

  Tensor weight = floats({1, 2, 3, -1, -2, -3}, {2, 3}).requires_grad_();
  Tensor frozen;
  optim::Adam adam{{weight}, {.lr = 0.125}};
  Exported model;
};

TEST_CASE("export: a save that is cut at any byte leaves the earlier state loadable, of version 1 too") {
  SmallLearner learner;
  Exported& model = learner.model;
  for (const size_t page : {size_t{1}, size_t{24}, size_t{4096}}) {
    FakeFlash flash(model, page);
    flash.erases = page != 1;
    const bool upgrades = page == 24;
    if (upgrades) flash.put(0, "image_v1.bin");
    model.init();
    CHECK(model.load(flash.callbacks()) == (upgrades ? MODEL_OK : MODEL_NO_IMAGE));
    // The third save overwrites the first.
    for (int save = 0; save < 4; ++save) {
      const std::string earlier = model.state();
      for (size_t cut = 0; cut < static_cast<size_t>(model.report.image_bytes); ++cut) {
        INFO("page ", page, ", save ", save, ", cut ", cut);
        FakeFlash failing = flash;
        failing.bytes_left = cut;
        learner.learn();
        const std::string unsaved = model.state();
        const bool failed = model.save(failing.callbacks()) == MODEL_FLASH_FAILED && model.state() == unsaved;
        model.init();
        const int status = model.load(failing.callbacks());
        // The bytes that were not written may have been right already.
        const bool is_whole = status == MODEL_OK && model.state().substr(32) == unsaved.substr(32);
        CHECK((failed && (is_whole || (status == (save == 0 && !upgrades ? MODEL_NO_IMAGE : MODEL_OK) &&
                                       model.state() == earlier))));
        model.init();
        model.load(flash.callbacks());
      }
      learner.learn();
      CHECK(model.save(flash.callbacks()) == MODEL_OK);
    }
  }
}

TEST_CASE("export: a loaded model goes on with the bits of one that never stopped") {
  Classifier host;
  const Tensor x = Classifier::features(8), y = Classifier::labels(8), loss = zeros({});
  const auto learn = host.compiled();
  learn.prepare(x, y);
  Exported model({{"learn", learn}});
  FakeFlash flash(model, 256);
  model.set_lr(0.5);
  model.run("learn", {x, y, loss});
  REQUIRE(model.save(flash.callbacks()) == MODEL_OK);
  model.run("learn", {x, y, loss});
  const std::string straight = model.state();
  model.init();
  REQUIRE(model.load(flash.callbacks()) == MODEL_OK);
  model.run("learn", {x, y, loss});
  CHECK(model.state() == straight);
}

/// Sets a word of the header, and mends the header's CRC-32.
void set_header_word(std::string& image, size_t word, uint32_t value) {
  std::memcpy(&image[4 * word], &value, 4);
  uint32_t crc = ~0U;
  for (size_t bit = 0; bit < 8 * offsetof(model_image_header, header_crc); ++bit) {
    crc = crc >> 1 ^ (((crc ^ static_cast<uint32_t>(image[bit / 8]) >> bit % 8) & 1) * 0xEDB88320);
  }
  crc = ~crc;
  std::memcpy(&image[offsetof(model_image_header, header_crc)], &crc, 4);
}

TEST_CASE("export: images that are damaged, foreign or unreadable") {
  SmallLearner learner;
  Exported& model = learner.model;
  const std::string initial = model.state();
  FakeFlash saved(model, 64);
  learner.learn();
  REQUIRE(model.save(saved.callbacks()) == MODEL_OK);
  const std::string learned = model.state();
  model.init();

  for (size_t at = 0; at < saved.slots[0].size(); ++at) {
    FakeFlash flash = saved;
    flash.slots[0][at] ^= 4;
    CHECK((model.load(flash.callbacks()) == MODEL_NO_IMAGE && model.state() == initial));
  }
  CHECK(SmallLearner(0.5F).model.load(saved.callbacks()) == MODEL_OTHER_MODEL);
  FakeFlash flash = saved;
  set_header_word(flash.slots[0], 1, 3);
  CHECK(model.load(flash.callbacks()) == MODEL_OTHER_VERSION);
  CHECK(model.load({&flash, 0, FakeFlash::read, FakeFlash::write}) == MODEL_FLASH_FAILED);

  // Whichever read fails, the state is never half loaded.
  int resets = 0;
  for (int status = -1, reads = 0; status != MODEL_OK && reads < 100; ++reads) {
    model.init();
    learner.learn();
    learner.learn();
    const std::string before = model.state();
    (flash = saved).reads_left = reads;
    status = model.load(flash.callbacks());
    resets += status == MODEL_RESET ? 1 : 0;
    CHECK(model.state() == (status == MODEL_OK ? learned : status == MODEL_RESET ? initial : before));
  }
  CHECK(resets > 0);

  // A save that cannot tell which slot is the newest writes nothing, and one that does not stick says so.
  (flash = saved).reads_left = 0;
  CHECK(model.save(flash.callbacks()) == MODEL_FLASH_FAILED);
  CHECK((flash.slots[0] == saved.slots[0] && flash.slots[1] == saved.slots[1]));
  learner.learn();
  flash.bytes_left = 50;
  flash.hides_failure = true;
  CHECK(model.save(flash.callbacks()) == MODEL_FLASH_FAILED);

  // Slots that firmware has outgrown stay as they are.
  (flash = saved).slots[1].resize(100);
  CHECK((model.save(flash.callbacks()) == MODEL_FLASH_FAILED && flash.writes == saved.writes));

  // The sequence number wraps around.
  set_header_word((flash = saved).slots[0], 4, UINT32_MAX);
  learner.learn();
  CHECK(model.save(flash.callbacks()) == MODEL_OK);
  const std::string newest = model.state();
  model.init();
  CHECK((model.load(flash.callbacks()) == MODEL_OK && model.state() == newest));
}

TEST_CASE(
    "export: images of format versions 1 and 2 still load, and an unchanged state is not written again") {
  SmallLearner learner;
  Exported& model = learner.model;
  for (const std::string file : {"image_v1.bin", "image_v2.bin"}) {
    FakeFlash flash(model, 4096);
    flash.put(1, file);
    REQUIRE(model.load(flash.callbacks()) == MODEL_OK);
    // It was saved after one step, in which Adam moves each weight by the rate.
    CHECK(has_values(model.find("weight"), {0.875, 1.875, 3.125, -0.875, -1.875, -3.125}, 1e-6));
    for (int save = 0; save < 3; ++save) CHECK(model.save(flash.callbacks()) == MODEL_OK);
    CHECK(flash.writes == (file == "image_v1.bin" ? 1 : 0));
  }
  CHECK(has_values(read_image(source_path("tests/reference/image_v2.bin")).at("weight"),
                   {0.875, 1.875, 3.125, -0.875, -1.875, -3.125}, 1e-6));
  CHECK(refuses([] { read_image(source_path("tests/reference/image_v1.bin")); },
                {"image_v1.bin", "names no tensors"}));
}

struct Release {
  bool tanh = false;
  bool swapped = false;
  bool adam = false;
  bool more_steps = false;
  bool weights_only = false;
  bool second_frozen = true;
  int64_t batch = 2;
};

/// One release of a product: two frozen layers, batch norm, and two layers that learn and whose biases are
/// equal.
struct Firmware {
  explicit Firmware(const Release& release)
      : model(steps(release), {.state = net.state_dict(), .weights_only = release.weights_only}) {}

  std::vector<NamedStep> steps(const Release& release) {
    net[0].requires_grad_(false);
    net[1].requires_grad_(!release.second_frozen);
    for (const Tensor& bias : {hidden.bias, last.bias}) bias.detach().fill_(0);
    if (release.adam) optimizer = optim::Adam(net.parameters(), {.lr = 0.01});
    const auto train = compile(
        [&](const Tensor& x, const Tensor& y) {
          optimizer.zero_grad();
          const Tensor h = hidden(net[2](net[release.swapped ? 0 : 1](net[release.swapped ? 1 : 0](x))));
          cross_entropy(last(release.tanh ? tanh(h) : relu(h)), y).backward();
          if (release.adam) clip_grad_norm_(net.parameters(), 10);
          optimizer.step();
        },
        {.skip_nonfinite = release.adam});
    const auto head = compile([&](const Tensor& x) { return last(x + 1); });
    train.prepare(zeros({release.batch, 6}), zeros({release.batch}, DType::i64));
    head.prepare(zeros({1, 6}));
    if (release.more_steps) return {{"head", head}, {"learn", train}};
    return {{"learn", train}};
  }
  void learn() { REQUIRE(model.run("learn", {Classifier::features(2), longs({1, 2})}) == MODEL_OK); }

  nn::Linear hidden = (manual_seed(3), nn::Linear(6, 6)), last{6, 6};
  nn::Sequential net{nn::Linear(6, 6), nn::Linear(6, 6), nn::BatchNorm1d(6), hidden, last};
  optim::Optimizer optimizer = optim::SGD(net.parameters(), {.lr = 0.1, .momentum = 0.5});
  Exported model;
};

TEST_CASE("export: an image outlasts new steps and optimizers but not another model, and the host reads it") {
  Firmware first({});
  FakeFlash flash(first.model, 64, 2000);
  for (int save = 0; save < 3; ++save) {
    first.learn();
    REQUIRE(first.model.save(flash.callbacks()) == MODEL_OK);
  }
  const ScratchFile dump("code" + flash.slots[1] + flash.slots[0]);
  const StateDict learned = read_image(dump.path, first.net.state_dict());
  const auto has_learned = [&](Exported& model) {
    return std::ranges::all_of(learned, [&](const auto& entry) {
      return entry.second.dtype() != DType::f32 || same_bits(model.find(entry.first), flatten(entry.second));
    });
  };
  CHECK((learned.contains("2.running_var") && learned.at("4.weight").shape() == Shape{6, 6} &&
         !learned.contains("0.weight")));
  CHECK(has_learned(first.model));
  CHECK(!is_close(learned.at("3.bias"), learned.at("4.bias")));

  for (const Release& other : {Release{.tanh = true, .more_steps = true}, Release{.swapped = true}})
    CHECK(Firmware(other).model.load(flash.callbacks()) == MODEL_OTHER_MODEL);

  // The optimizer's state lasts as long as the optimizer does.
  Firmware second({.more_steps = true});
  REQUIRE(second.model.load(flash.callbacks()) == MODEL_OK);
  CHECK(has_learned(second.model));
  first.learn();
  second.learn();
  CHECK(same_bits(second.model.find("4.weight"), first.model.find("4.weight")));

  // Adam starts anew, at its own rate, by which its first step moves each weight.
  Firmware third({.adam = true, .weights_only = true});
  third.learn();
  REQUIRE(third.model.load(flash.callbacks()) == MODEL_OK);
  CHECK(has_learned(third.model));
  third.learn();
  CHECK(is_close(abs(third.model.find("4.bias") - learned.at("4.bias")), full({6}, 0.01), 1e-5));
  CHECK(third.model.report.image_bytes < first.model.report.image_bytes - int64_t{96} * 4);

  // A layer may begin to learn, but what it has learned is never dropped in silence.
  REQUIRE(third.model.save(flash.callbacks()) == MODEL_OK);
  Firmware fourth({.second_frozen = false, .batch = 5});
  REQUIRE(fourth.model.load(flash.callbacks()) == MODEL_OK);
  CHECK(same_bits(fourth.model.find("3.weight"), third.model.find("3.weight")));
  FakeFlash later(fourth.model, 64);
  REQUIRE(fourth.model.save(later.callbacks()) == MODEL_OK);
  CHECK(first.model.load(later.callbacks()) == MODEL_OTHER_MODEL);

  first.hidden.bias.detach().fill_(1);
  CHECK(refuses([&] { read_image(dump.path, first.net.state_dict()); }, {"read_image", "another model"}));
  CHECK(refuses([&] { read_image(ScratchFile(flash.slots[0].substr(0, 200)).path); }, {"no whole"}));
}

}  // namespace
}  // namespace spool::test
