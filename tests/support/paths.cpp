#include "tests/support/paths.hpp"

#include <filesystem>
#include <random>

namespace spool::test {

std::string source_path(const std::string& relative) { return SPOOL_SOURCE_DIR "/" + relative; }

ScratchFolder::ScratchFolder() {
  std::random_device random;
  do {
    path_ = (std::filesystem::temp_directory_path() / ("spool-test-" + std::to_string(random())))
                .generic_string();
  } while (!std::filesystem::create_directory(path_));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace spool::test
