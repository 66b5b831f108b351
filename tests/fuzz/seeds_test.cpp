#include "tests/fuzz/readers.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("each fuzz seed is read, and each of its beginnings is read or refused") {
  const std::map<std::string, void (*)(std::string_view)> readers{{"csv", fuzz::csv},
                                                                  {"idx", fuzz::idx},
                                                                  {"libsvm", fuzz::libsvm},
                                                                  {"npy", fuzz::npy},
                                                                  {"safetensors", fuzz::safetensors}};
  for (const std::string& name : files_in(source_path("tests/fuzz/seeds"))) {
    if (name == "onnx") continue;  // See tests/onnx.
    const std::string folder = source_path("tests/fuzz/seeds/" + name + "/");
    for (const std::string& seed : files_in(folder)) {
      INFO(folder, seed);
      const std::string bytes = read_bytes(folder + seed);
      CHECK_NOTHROW(readers.at(name)(bytes));
      for (size_t size = 0; size < bytes.size(); ++size) {
        try {
          readers.at(name)(std::string_view(bytes).substr(0, size));
        } catch (const Error& error) {
          REQUIRE(std::string_view(error.what()).find(": ") != std::string_view::npos);
        }
      }
    }
  }
}
