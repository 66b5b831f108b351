#include "tests/support/paths.hpp"

#include <cstdlib>
#include <filesystem>

namespace spool::test {

std::string source_path(const std::string& relative) { return SPOOL_SOURCE_DIR "/" + relative; }

ScratchFolder::ScratchFolder() : path_(std::filesystem::temp_directory_path() / "spool-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace spool::test
