// What makes the folder a package of each build system. All of them take the sources where they are.
#include <filesystem>
#include <fstream>

#include "tools/firmware/firmware.hpp"

namespace firmware {
namespace {

constexpr const char* manifest_mark = "Written by spool-firmware";

/// {0} is the model's name, and {1} the mark.
constexpr struct {
  const char *system, *path, *text;
} manifests[] = {
    {"arduino", "library.properties",
     "name={0}\nversion=1.0.0\nauthor=Unknown\nmaintainer=Unknown\nsentence={1}.\n"
     "paragraph=A neural network in C99.\ncategory=Data Processing\nurl=\narchitectures=*\nincludes={0}.h\n"},
    {"platformio", "library.json",
     R"({{
  "name": "{0}",
  "version": "1.0.0",
  "description": "{1}",
  "keywords": "neural network",
  "frameworks": "*",
  "platforms": "*",
  "headers": "{0}.h",
  "build": {{"srcDir": ".", "includeDir": ".", "srcFilter": "+<{0}.c>"}}
}}
)"},
    {"zephyr", "zephyr/module.yml", "# {1}.\nname: {0}\nbuild:\n  cmake: zephyr\n"},
    {"zephyr", "zephyr/CMakeLists.txt",
     "# "
     "{1}.\nzephyr_library_named(spool_{0})\nzephyr_library_sources(../"
     "{0}.c)\nzephyr_include_directories(..)\n"},
    {"esp-idf", "CMakeLists.txt", "# {1}.\nidf_component_register(SRCS \"{0}.c\" INCLUDE_DIRS \".\")\n"},
    {"esp-idf", "idf_component.yml", "description: {1}\nversion: \"1.0.0\"\n"}};

}  // namespace

std::map<std::string, std::string> manifest_files(const Request& request) {
  std::map<std::string, std::string> files;
  for (const std::string& system : request.manifests) {
    for (const auto& manifest : manifests) {
      if (system != manifest.system) continue;
      const std::filesystem::path path = std::filesystem::path(request.out) / manifest.path;
      std::string old;
      std::getline(std::ifstream(path), old, '\0');
      if (std::filesystem::exists(path) && old.find(manifest_mark) == std::string::npos)
        refuse("{} is not from spool-firmware, and would be lost; give --out a folder of its own",
               path.string());
      files[manifest.path] = fmt::format(fmt::runtime(manifest.text), request.name, manifest_mark);
    }
  }
  return files;
}

}  // namespace firmware
