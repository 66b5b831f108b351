// Files that cannot be loaded, and data that lies beside a model.
#include <filesystem>
#include <fstream>

#include "tests/fuzz/onnx_reader.hpp"
#include "tests/onnx/graphs.hpp"

namespace spool::test {
namespace {

Verdict is_refused(const onnx::Model& model, const std::vector<std::string>& parts, int64_t opset = 17) {
  return refuses([&] { OnnxFile(model, opset).load(); }, parts);
}

TEST_CASE("onnx: one message lists all that is not supported") {
  const onnx::Model model = model_of({{"GridSample", {"x", "x"}, {"a"}, {}, "warp"},
                                      {"Relu", {"a"}, {"b"}, {{"leak", 0.1}}, "odd"},
                                      {"FusedGelu", {"b"}, {"c"}, {}, "fused", "com.example", 3},
                                      {"GridSample", {"c", "x"}, {"y"}}});
  CHECK(is_refused(model, {"model.onnx", "GridSample of opset 17", "warp", "1 more", "Relu", "leak", "odd",
                           "com.example.FusedGelu of opset 3"}));
  CHECK(is_refused(model_of({{"Relu", {"x"}, {"y"}}}), {"Relu of opset 27", "26"}, 27));
}

TEST_CASE("onnx: a graph that is none is refused") {
  CHECK(is_refused(model_of({{"Add", {"x", "y"}, {"a"}}, {"Neg", {"a"}, {"y"}}}), {"cycle"}));
  CHECK(is_refused(model_of({{"Neg", {"z"}, {"y"}}}), {"z", "nothing defines"}));
  CHECK(is_refused(model_of({{"Neg", {"x"}, {"y"}}, {"Abs", {"x"}, {"y"}}}), {"y", "twice"}));
  CHECK(is_refused(model_of({{"Add", {"x"}, {"y"}}}), {"Add", "lacks its input 1"}));
  const onnx::Node call{"Again", {"x"}, {"y"}, {}, "", "local", 1};
  onnx::Model endless = model_of({call});
  endless.functions[{"local", "Again"}].body = endless.graph;
  CHECK(is_refused(endless, {"calls itself"}));
}

TEST_CASE("onnx: a shape past the limit is refused before it is allocated") {
  const StateDict vast{{"shape", longs({1 << 20, 1 << 20})}};
  CHECK(is_refused(model_of({{"ConstantOfShape", {"shape"}, {"y"}}}, vast), {"max_elements"}));
  const io::OnnxModel model = OnnxFile(model_of({{"Expand", {"x", "shape"}, {"y"}}}, vast)).load();
  CHECK(refuses([&] { model(ones({1})); }, {"Expand", "max_elements"}));
  const OnnxFile file(model_of({{"Add", {"x", "w"}, {"y"}}}, {{"w", ones({9})}}));
  CHECK(refuses([&] { file.load({.max_elements = 8}); }, {"w", "[9]", "max_elements"}));
}

TEST_CASE("onnx: a file that is cut anywhere is refused") {
  const OnnxFile file(model_of({{"Add", {"x", "w"}, {"y"}}}, {{"w", randn({3})}}));
  const std::string bytes = read_bytes(file.path);
  for (size_t size = 0; size < bytes.size(); ++size)
    CHECK(refuses([&] { io::load_onnx(ScratchFile(bytes.substr(0, size)).path); }, {"sample", "cut off"}));
}

TEST_CASE("onnx: each fuzz seed runs, and with any one byte changed it runs or is refused") {
  const std::string folder = source_path("tests/fuzz/seeds/onnx/");
  for (const std::string& seed : files_in(folder)) {
    INFO(seed);
    const std::string bytes = read_bytes(folder + seed);
    CHECK_NOTHROW(fuzz::onnx_model(bytes));
    for (size_t place = 0; place < bytes.size(); ++place) {
      std::string changed = bytes;
      changed[place] = static_cast<char>(changed[place] ^ 1 << place % 3);
      try {
        fuzz::onnx_model(changed);
      } catch (const Error& error) {
        REQUIRE(std::string_view(error.what()).find(": ") != std::string_view::npos);
      }
    }
  }
}

/// A field of a protobuf message, for what the library's own writer never writes.
std::string text_field(int number, const std::string& bytes) {
  std::string field(1, static_cast<char>(number << 3 | 2));
  size_t size = bytes.size();
  for (; size >= 128; size >>= 7) field += static_cast<char>(size | 128);
  return field + static_cast<char>(size) + bytes;
}
std::string number_field(int number, int value) {
  return {static_cast<char>(number << 3), static_cast<char>(value)};
}

TEST_CASE("onnx: external data is read only from the model's folder, and saved beside the new file") {
  const ScratchFolder top;
  const std::string path = top / "in/model.onnx";
  std::filesystem::create_directory(top / "in");
  for (const char* name : {"in/weights", "outside"})
    std::ofstream(top / name, std::ios::binary) << bytes_of<float>({7, 1, 2});
  const std::string without_weight = read_bytes(OnnxFile(model_of({{"Mul", {"x", "w"}, {"y"}}})).path);
  const auto load_with = [&](const std::string& location, const std::string& offset) {
    const auto entry = [](const char* key, const std::string& value) {
      return text_field(13, text_field(1, key) + text_field(2, value));
    };
    const std::string weight = number_field(1, 2) + number_field(2, 1) + text_field(8, "w") +
                               number_field(14, 1) + entry("location", location) + entry("offset", offset);
    // Protobuf merges a second graph into the first.
    std::ofstream(path, std::ios::binary) << without_weight << text_field(7, text_field(5, weight));
    return io::load_onnx(path);
  };
  std::filesystem::create_symlink(top / "outside", top / "in/link");
  for (const std::string& location : std::vector<std::string>{"../outside", top / "outside", "link"})
    CHECK(refuses([&] { load_with(location, "4"); }, {"outside the model's folder"}));
  CHECK(refuses([&] { load_with("absent", "4"); }, {"absent", "no such file"}));
  CHECK(refuses([&] { load_with("weights", "8"); }, {"cut off"}));
  CHECK(refuses([&] { load_with("weights", "-4"); }, {"-4", "offset"}));

  const io::OnnxModel model = load_with("weights", "4");
  std::filesystem::create_directory(top / "out");
  for (int times = 0; times < 2; ++times) io::save_onnx(top / "out/new.onnx", model);
  CHECK(files_in(top / "out") == std::vector<std::string>{"new.onnx", "new.onnx.data"});
  CHECK(has_values(io::load_onnx(top / "out/new.onnx")(floats({3, 3})), {3, 6}));
}

}  // namespace
}  // namespace spool::test
