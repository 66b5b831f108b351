// The command spool-firmware, used as a person would.
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/spool.hpp>

#include <fstream>
#include <iterator>

#include "tests/support/exported.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

/// A folder with model.onnx, whose head is "2", and samples.npy.
struct Workbench {
  explicit Workbench(bool gives_probabilities) {
    manual_seed(1);
    model = nn::Sequential(nn::Linear(5, 19), nn::ReLU(), nn::Linear(19, 3));
    samples = randn({40, 5});
    io::save_npy(folder / "samples.npy", samples.to(DType::f64));
    io::export_onnx(folder / "model.onnx",
                    [&](const Tensor& x) { return gives_probabilities ? softmax(model(x), 1) : model(x); },
                    {slice(samples, 0, 0, 1)},
                    {.input_names = {"0:x*/"}, .output_names = {"float"}, .state = model.state_dict()});
  }
  Verdict runs(const std::string& flags) const {
    return succeeds_in(folder.path(), "'" SPOOL_FIRMWARE "' model.onnx " + flags);
  }
  bool refuses(const std::string& flags, const std::string& part) const {
    return !runs(flags) && read_bytes(folder / "log").find(part) != std::string::npos;
  }
  /// What the program prints. It has the model's header and a flash of two slots.
  Tensor printed_by(const std::string& body) const {
    std::ofstream(folder / "main.c") << R"(#include <math.h>
#include <stdio.h>
#include <string.h>
#include "out/net.h"
static char slots[2][NET_IMAGE_BYTES];
static int get(void* c, int slot, size_t at, void* to, size_t n) { return !memcpy(to, slots[slot] + at, n); }
static int put(void* c, int slot, size_t at, const void* from, size_t n) { return !memcpy(slots[slot] + at, from, n); }
int main(void) {
  static net_state net;
  const net_flash flash = {.page_bytes = 64, .read = get, .write = put};
  const float x[5] = {0.5, -1, 0.25, 1, 0};
  net_init(&net);
)" << body
                                     << "\n  return net_save(&net, &flash) || !fwrite(slots, sizeof slots, "
                                        "1, fopen(\"flash.bin\", \"wb\"));\n}\n";
    REQUIRE(succeeds_in(folder.path(), c_compiler() + " main.c out/net.c -lm -o main && ./main >printed"));
    std::ifstream printed(folder / "printed");
    return floats({std::istream_iterator<float>(printed), {}});
  }

  ScratchFolder folder;
  nn::Sequential model;
  Tensor samples;
  Tensor x = floats({0.5, -1, 0.25, 1, 0}, {1, 5});
};

TEST_CASE(
    "spool-firmware: a model learns as on the host, whether or not it ends in a softmax, and is read back") {
  for (const bool in_int8 : {false, true}) {
    const Workbench bench(in_int8);
    REQUIRE(bench.runs(std::string("--out out --learn 2 --lr 0.05 --momentum 0.5") +
                       (in_int8 ? " --calibration samples.npy" : "")));
    CHECK(read_bytes(bench.folder / "out/net_report.txt") == read_bytes(bench.folder / "log"));
    const Tensor losses = bench.printed_by(R"(for (int32_t i = 0, label = 2; i < 4; ++i) {
      float loss;
      if (net_learn(&net, x, &label, &loss) != NET_OK) return 1;
      printf("%.9g ", loss);
    })");
    optim::SGD sgd(bench.model[2].parameters(), {.lr = 0.05, .momentum = 0.5});
    const double tolerance = in_int8 ? 0.01 : 1e-5;
    for (int i = 0; i < 4; ++i) {
      sgd.zero_grad();
      const Tensor loss = cross_entropy(bench.model(bench.x), longs({2}));
      CHECK(is_close(losses[i], loss, tolerance));
      loss.backward();
      sgd.step();
    }
    REQUIRE(bench.runs("--read-back flash.bin learned.onnx"));
    for (const auto& [name, weight] : io::load_onnx(bench.folder / "learned.onnx").state_dict())
      CHECK(is_close(weight, bench.model.state_dict().at(name), tolerance / 5));
    REQUIRE(succeeds_in(bench.folder.path(), "mv learned.onnx model.onnx"));
    CHECK(bench.refuses("--read-back flash.bin again.onnx", "another model"));
  }
}

TEST_CASE("spool-firmware: the header says what codes stand for, and manifests replace only its own") {
  const Workbench bench(false);
  const std::string flags =
      "--out out --calibration samples.npy --integer-only --manifest arduino platformio zephyr esp-idf";
  REQUIRE(bench.runs(flags));
  CHECK(is_close(bench.printed_by(R"(int8_t in[5], out[3];
    for (int i = 0; i < 5; ++i) in[i] = lrintf(x[i] / NET_IN_0_X___SCALE) + NET_IN_0_X___ZERO_POINT;
    net_infer(&net, in, out);
    for (int i = 0; i < 3; ++i) printf("%f ", (out[i] - NET_OUT_FLOAT_ZERO_POINT) * NET_OUT_FLOAT_SCALE);)"),
                 bench.model(bench.x)[0], 0.02));
  CHECK(succeeds_in(bench.folder / "out",
                    "ls library.properties library.json zephyr/module.yml idf_component.yml"));
  CHECK(bench.runs(flags));
  std::ofstream(bench.folder / "out/CMakeLists.txt") << "project(mine)";
  CHECK(bench.refuses(flags + " --name other", "would be lost"));
  CHECK(read_bytes(bench.folder / "out/CMakeLists.txt") == "project(mine)");
}

TEST_CASE("spool-firmware: a bad request is refused, and writes nothing") {
  const Workbench bench(false);
  io::save_npy(bench.folder / "wide.npy", zeros({4, 6}));
  io::save_npy(bench.folder / "bytes.npy", zeros({4, 5}, DType::u8));
  const std::pair<const char*, const char*> requests[] = {
      {"--learn head", "head"},
      {"--learn '*' --ram-budget 100", "the least that would do"},
      {"--learn 2 --optimizer adam --momentum 0.9", "for sgd"},
      {"--lr 0.1", "requires --learn"},
      {"--calibration wide.npy", "got f32 [4, 6]"},
      {"--calibration bytes.npy", "got u8"},
      {"--calibration samples.npy samples.npy", "1 inputs"},
      {"--name ../net", "C identifier"}};
  for (const auto& request : requests) {
    INFO(std::string(request.first));
    CHECK(bench.refuses(std::string("--out out ") + request.first, request.second));
  }
  CHECK(succeeds_in(bench.folder.path(), "test ! -e out"));
  CHECK(bench.runs("--list | grep -F 'parameter 2.weight: [3, 19]'"));
}

}  // namespace
}  // namespace spool::test
