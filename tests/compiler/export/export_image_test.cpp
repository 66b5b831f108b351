// NAME_save and NAME_load, on a flash that may lose its power.
#include <cstring>

#include "tests/support/classifier.hpp"
#include "tests/support/exported.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

struct FakeFlash {
  FakeFlash(const Exported& model, size_t page) : page_bytes(page) {
    slots[0] = slots[1] = std::string(static_cast<size_t>(model.report.image_bytes), '\xFF');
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
    if (offset % flash.page_bytes != 0 || count != std::min(flash.page_bytes, memory.size() - offset))
      return 1;
    if (flash.erases) memory.replace(offset, count, count, '\xFF');
    const size_t written = std::min(count, flash.bytes_left);
    std::memcpy(&memory[offset], bytes, written);
    flash.bytes_left -= written;
    return written == count || flash.hides_failure ? 0 : 1;
  }

  model_flash callbacks() { return {this, page_bytes, read, write}; }

  size_t page_bytes;
  std::string slots[2];
  size_t bytes_left = SIZE_MAX;
  int64_t reads_left = -1;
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

TEST_CASE("export: a save that is cut at any byte leaves the earlier state loadable") {
  SmallLearner learner;
  Exported& model = learner.model;
  for (const size_t page : {size_t{1}, size_t{24}, size_t{4096}}) {
    FakeFlash flash(model, page);
    flash.erases = page != 1;
    model.init();
    // The first save has nothing before it, and the third overwrites the first.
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
        CHECK((failed && (is_whole ||
                          (status == (save == 0 ? MODEL_NO_IMAGE : MODEL_OK) && model.state() == earlier))));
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
  set_header_word(flash.slots[0], 1, 2);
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
  flash.bytes_left = 50;
  flash.hides_failure = true;
  CHECK(model.save(flash.callbacks()) == MODEL_FLASH_FAILED);

  // The sequence number wraps around.
  set_header_word((flash = saved).slots[0], 4, UINT32_MAX);
  learner.learn();
  CHECK(model.save(flash.callbacks()) == MODEL_OK);
  const std::string newest = model.state();
  model.init();
  CHECK((model.load(flash.callbacks()) == MODEL_OK && model.state() == newest));
}

TEST_CASE("export: an image of format version 1 still loads") {
  SmallLearner learner;
  FakeFlash flash(learner.model, 64);
  flash.slots[1] = read_bytes(source_path("tests/reference/image_v1.bin"));
  REQUIRE(learner.model.load(flash.callbacks()) == MODEL_OK);
  // It was saved after one step, in which Adam moves each weight by the rate.
  CHECK(has_values(learner.model.find("weight"), {0.875, 1.875, 3.125, -0.875, -1.875, -3.125}, 1e-6));
}

}  // namespace
}  // namespace spool::test
